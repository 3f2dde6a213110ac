#include "views/estimates.h"

#include "base/strings.h"
#include "delta/statistics.h"

namespace silt::views {
namespace {

constexpr size_t kSampledFiles = 128;
constexpr double kFilterShare = 0.3;

double RowsIn(const engine::ScanFile& file) {
  constexpr int64_t kAssumedRowBytes = 40;
  return static_cast<double>(
      file.only_rows
          ? file.only_rows->size()
          : delta::LiveRowCount(*file.action).value_or(file.action->size_bytes / kAssumedRowBytes));
}

size_t StepFor(const engine::ScanSpec& spec) {
  return 1 + (spec.files.size() / kSampledFiles);
}

// A whole number can have no more values than its range holds. Any other column is taken for a key.
Estimate EstimateScan(const Inputs& inputs, const Node& scan, const Columns& key) {
  const engine::ScanSpec spec = inputs.Latest(scan);
  const double rows = std::max(CountRows(spec), 1.0);
  double values = 1;
  for (const ColumnId column : key) {
    const auto spans =
        scan.fields.contains(column) ? SpansOf(spec, scan.fields.at(column)) : std::nullopt;
    values *= spans && !spans->empty()
                  ? std::ranges::max(*spans, {}, &FileSpan::greatest).greatest -
                        std::ranges::min(*spans, {}, &FileSpan::least).least + 1
                  : rows;
  }
  return {rows, std::max(rows / values, 1.0)};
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
  const delta::Field& field = *delta::FindField(spec.schema, column);
  std::vector<FileSpan> spans;
  for (size_t i = 0; i < spec.files.size(); i += StepFor(spec)) {
    auto statistics = delta::Statistics::Parse(spec.files[i].action->stats);
    const delta::ColumnStatistics& found =
        statistics.columns[{delta::PhysicalName(field, spec.mapping)}];
    const auto least = found.min ? ParseInteger(found.min->text) : std::nullopt;
    const auto greatest = found.max ? ParseInteger(found.max->text) : std::nullopt;
    if (!field.type.IsInteger() || !least || !greatest) {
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
    return EstimateScan(inputs, node, key);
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
  Estimate most{0, 0};
  for (size_t i = 0; i < (node.kind == kSideJoin ? 1 : node.inputs.size()); ++i) {
    const Estimate input = EstimateRows(inputs, *node.inputs[i], key);
    most = {std::max(most.rows, input.rows), std::max(most.rows_per_key, input.rows_per_key)};
  }
  const double share = node.kind == kFilter && node.inputs[0]->kind != kFilter ? kFilterShare : 1;
  return {most.rows * share, most.rows_per_key * share};
}

}  // namespace silt::views
