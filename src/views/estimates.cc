#include "views/estimates.h"

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "schema/statistics.h"

namespace silt::views {
namespace {

constexpr size_t kSampledFiles = 128;
constexpr double kFilterShare = 0.3;

double RowsIn(const engine::ScanFile& file) {
  constexpr int64_t kAssumedRowBytes = 40;
  return static_cast<double>(file.only_rows
                                 ? file.only_rows->size()
                                 : schema::LiveRowCount(*file.action)
                                       .value_or(file.action->size_bytes / kAssumedRowBytes));
}

size_t StepFor(const engine::ScanSpec& spec) {
  return 1 + (spec.files.size() / kSampledFiles);
}

bool IsCode(const engine::ScanSpec& spec, const std::string& column) {
  constexpr size_t kMostCharacters = 9;
  const schema::Field& field = *schema::FindField(spec.schema, column);
  auto statistics =
      schema::Statistics::Parse(spec.files.empty() ? "" : spec.files[0].action->stats);
  const schema::ColumnStatistics& found =
      statistics.columns[{schema::PhysicalName(field, spec.mapping)}];
  const auto is_word = [](const std::optional<schema::Bound>& bound) {
    return bound && bound->text.size() <= kMostCharacters &&
           std::ranges::count_if(bound->text, IsDigit) < 2;
  };
  return is_word(found.min) && is_word(found.max);
}

// A whole number or a date can have no more values than its range holds. Text whose least and
// greatest are short is taken for a code, and any other column for a key.
double CountValues(const Inputs& inputs, const Node& node, const Columns& key, double rows) {
  double values = 1;
  for (ColumnId column : key) {
    const Node* scan = ScanBehind(node, column);
    if (scan == nullptr) {
      constexpr double kComputedValues = 1000;
      values *= std::min(rows, kComputedValues);
      continue;
    }
    const engine::ScanSpec spec = inputs.Latest(*scan);
    const auto spans = SpansOf(spec, scan->fields.at(column));
    const double own_rows = std::max(CountRows(spec), 1.0);
    values *= spans && !spans->empty()
                  ? std::min(own_rows, std::ranges::max(*spans, {}, &FileSpan::greatest).greatest -
                                           std::ranges::min(*spans, {}, &FileSpan::least).least + 1)
                  : (IsCode(spec, scan->fields.at(column)) ? std::min(own_rows, 10.0) : own_rows);
  }
  return std::clamp(values, 1.0, std::max(rows, 1.0));
}

}  // namespace

double CountRows(const engine::ScanSpec& spec) {
  double rows = 0;
  for (size_t i = 0; i < spec.files.size(); i += StepFor(spec)) {
    rows +=
        RowsIn(spec.files[i]) * static_cast<double>(std::min(StepFor(spec), spec.files.size() - i));
  }
  return rows;
}

std::optional<std::vector<FileSpan>> SpansOf(const engine::ScanSpec& spec,
                                             const std::string& column) {
  const schema::Field& field = *schema::FindField(spec.schema, column);
  std::vector<FileSpan> spans;
  for (size_t i = 0; i < spec.files.size(); i += StepFor(spec)) {
    auto statistics = schema::Statistics::Parse(spec.files[i].action->stats);
    const schema::ColumnStatistics& found =
        statistics.columns[{schema::PhysicalName(field, spec.mapping)}];
    const auto number = [&](const std::optional<schema::Bound>& bound) -> std::optional<int64_t> {
      if (const auto day = bound && field.type.id == schema::TypeId::kDate
                               ? ParseIsoTime(bound->text)
                               : std::nullopt) {
        return day->micros / kMicrosPerDay;
      }
      return bound && field.type.IsInteger() ? ParseInteger(bound->text) : std::nullopt;
    };
    const auto least = number(found.min);
    const auto greatest = number(found.max);
    if (!least || !greatest) {
      return std::nullopt;
    }
    spans.push_back(
        {static_cast<double>(*least), static_cast<double>(*greatest), RowsIn(spec.files[i])});
  }
  return spans;
}

const Node* ScanBehind(const Node& node, ColumnId& column) {
  if (node.kind == Node::Kind::kScan) {
    return node.fields.contains(column) ? &node : nullptr;
  }
  if (node.kind == Node::Kind::kAggregate) {
    const auto key = std::ranges::find(node.keys, column, &KeyPair::right);
    column = key == node.keys.end() ? column : key->left;
  }
  for (const Node* input : node.inputs) {
    if (std::ranges::count(input->outputs, column) > 0) {
      return ScanBehind(*input, column);
    }
  }
  return nullptr;
}

Estimate EstimateRows(const Inputs& inputs, const Node& node, const Columns& key) {
  using enum Node::Kind;
  if (node.kind == kScan) {
    const double rows = std::max(CountRows(inputs.Latest(node)), 1.0);
    return {rows, rows / CountValues(inputs, node, key, rows)};
  }
  if (node.kind == kConstant || (node.kind == kAggregate && node.keys.empty())) {
    return {};
  }
  if (node.kind == kTop) {
    return {static_cast<double>(node.limit), 1};
  }
  if (node.kind == kAggregate) {
    Columns below;
    std::ranges::transform(node.keys, std::back_inserter(below), &KeyPair::left);
    const Estimate input = EstimateRows(inputs, *node.inputs[0], below);
    const double groups = std::max(input.rows / std::max(input.rows_per_key, 1.0), 1.0);
    return {groups, key.empty() ? groups : 1};
  }
  // Each row of a join's largest input is taken to meet one of each other.
  Estimate all{0, 0};
  for (size_t i = 0; i < (node.kind == kSideJoin ? 1 : node.inputs.size()); ++i) {
    const Estimate input = EstimateRows(inputs, *node.inputs[i], {});
    all.rows =
        node.kind == kUnion ? all.rows + input.rows : std::max(all.rows, input.rows / input.kept);
    all.kept *= node.kind == kUnion ? 1 : input.kept;
  }
  if (node.kind == kFilter) {
    const auto sampled = inputs.filter_shares.find(&node);
    const double assumed = node.inputs[0]->kind == kFilter ? 1 : kFilterShare;
    all.kept *= sampled != inputs.filter_shares.end() ? sampled->second : assumed;
  }
  return {all.rows * all.kept, all.rows * all.kept / CountValues(inputs, node, key, all.rows),
          all.kept};
}

void SampleFilters(engine::Session& session, const Plan& plan, Inputs& inputs) {
  constexpr int kSampledRows = 8192;
  for (const Node* scan : plan.order) {
    std::vector<const Node*> filters;
    std::string condition = "true";
    std::string counts = "count(*)";
    ColumnSet columns;
    for (const Node* node : plan.order) {
      if (scan->kind == Node::Kind::kScan && node->kind == Node::Kind::kFilter &&
          !node->predicates[0].reads_clock &&
          node->inputs[0] == (filters.empty() ? scan : filters.back())) {
        filters.push_back(node);
        condition += " AND " + node->predicates[0].sql;
        counts += ", count(*) FILTER (" + condition + ")";
        columns.insert(node->predicates[0].columns.begin(), node->predicates[0].columns.end());
      }
    }
    if (columns.empty()) {
      continue;
    }
    std::vector<std::string> outputs;
    for (const ColumnId column : columns) {
      outputs.push_back(engine::QuoteName(scan->fields.at(column)) + " AS " + NameOf(column));
    }
    engine::ScanSpec spec = inputs.Latest(*scan);
    spec.files.erase(spec.files.begin(), spec.files.end() - (spec.files.empty() ? 0 : 1));
    const engine::Relation rows = session.Scan(std::move(spec));
    try {
      const engine::Row row =
          session.Query(fmt::format("SELECT {} FROM (SELECT {} FROM {} LIMIT {})", counts,
                                    Join(outputs, ", "), rows.sql(), kSampledRows))[0];
      for (size_t i = 0; i < filters.size(); ++i) {
        inputs.filter_shares[filters[i]] =
            (std::stod(*row[i + 1]) + 0.5) / (std::stod(*row[i]) + 0.5);
      }
    } catch (const engine::SqlError&) {
      continue;  // The refresh meets that row too, or has no need to.
    }
  }
}

}  // namespace silt::views
