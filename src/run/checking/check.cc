#include "run/checking/check.h"

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "lake/history.h"
#include "lake/properties.h"
#include "run/executing/batch_writer.h"
#include "spark/job.h"

namespace silt::run {
namespace {

// The checks that need the types of a model's inputs, or its tables' history. Models must come each
// after those that it reads.
class ProjectCheck {
 public:
  ProjectCheck(Workspace& workspace, std::vector<Finding>& findings)
      : workspace_(workspace), session_(workspace.session()), findings_(findings) {}

  void Visit(const Step& step, bool is_selected) {
    std::vector<Finding> found = CheckText(step);
    step_ = &step;
    found_ = &found;
    CheckDateMacros();
    CheckZone();
    CheckParents();
    CheckRetention();
    if (is_selected && step.model.runs_on_spark) {
      CheckForSpark();
    }
    // A trap is often why the query does not bind, and says more.
    Bind(found.empty());
    if (is_selected) {
      findings_.insert(findings_.end(), found.begin(), found.end());
    }
  }

 private:
  void Add(bool is_error, int line, std::string_view message) {
    found_->push_back({is_error, step_->model.DisplayName(),
                       Redact(fmt::format("{}:{}: {}", step_->model.place.file, line, message))});
  }

  void CheckForSpark() {
    try {
      spark::CheckTranslation(workspace_.spark(), session_, step_->model);
    } catch (const UsageError& error) {
      found_->push_back({true, step_->model.DisplayName(), error.what()});
    } catch (const Error& error) {
      Add(false, step_->model.place.line, error.what());
    }
  }

  std::optional<schema::Schema> ColumnsOf(const std::string& from) const {
    try {
      return session_.Describe("FROM " + from);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // Nothing if it cannot be told.
  std::optional<bool> IsTimestamp(const engine::Operand& operand, bool heeds_aliases = true) const {
    const engine::QueryFacts& facts = step_->model.facts;
    if (!operand.cast.empty()) {
      return operand.cast.starts_with("TIMESTAMP") || operand.cast == "DATETIME";
    }
    std::vector<std::string> inputs;
    for (const engine::TableUse& use : facts.tables) {
      inputs.push_back(engine::QuoteTable(use.name));
    }
    std::ranges::transform(facts.files, std::back_inserter(inputs), engine::QuoteText);
    std::optional<bool> is_timestamp;
    for (const engine::NamedOutput& output : facts.outputs) {
      if (EqualsIgnoreCase(output.name, operand.column) && output.value.cast == "DATE" &&
          heeds_aliases) {
        return false;
      }
      if (EqualsIgnoreCase(output.name, operand.column) && !output.value.cast.empty() &&
          heeds_aliases) {
        is_timestamp = IsTimestamp(output.value);
      }
    }
    for (const std::string& input : inputs) {
      const schema::Schema columns = ColumnsOf(input).value_or(schema::Schema());
      if (const schema::Field* column = schema::FindField(columns, operand.column)) {
        is_timestamp = is_timestamp.value_or(false) || column->type.IsTimestamp();
      }
    }
    return is_timestamp;
  }

  void CheckDateMacros() {
    for (const engine::Comparison& test : step_->model.facts.comparisons) {
      const std::string& column = test.left.column;
      const std::string macro = ReplaceAll(test.right.column, project::kMacroPrefix, "@");
      const bool is_upper_bound =
          macro == "@end_ds" || macro == "@end_date" ||
          (!test.allows_less && (macro == "@start_ds" || macro == "@start_date"));
      if (!is_upper_bound || !test.allows_equal || (column.empty() && test.left.cast.empty())) {
        continue;
      }
      const std::optional<bool> is_timestamp = IsTimestamp(test.left);
      const std::string name = Lower(column);
      const bool sounds_so = name.ends_with("_at") || name.ends_with("ts") ||
                             name.ends_with("time") || name.ends_with("timestamp");
      if (is_timestamp.value_or(sounds_so)) {
        Add(is_timestamp.has_value(), test.line,
            fmt::format(
                "{0} {1} a timestamp, and {2} stands for midnight, so the rest of that day is "
                "lost. Write {0} >= @interval_start AND {0} < @interval_end, or use "
                "@start_ts and @end_ts.",
                column.empty() ? "the value" : column, is_timestamp ? "is" : "seems to be", macro));
      }
    }
  }

  // Timestamps are in UTC and days are the zone's, so neither may stand in for the other.
  void CheckZone() {
    const project::Model& model = step_->model;
    const std::string zone = model.schedule.zone.name();
    if (zone == "UTC" || !step_->uses_intervals()) {
      return;
    }
    const auto check_cast = [&](const engine::Operand& value, int line) {
      if (value.cast == "DATE" && !value.column.empty() &&
          IsTimestamp({.column = value.column}, false)
              .value_or(value.column.starts_with(project::kMacroPrefix))) {
        Add(true, line,
            fmt::format(
                "the date of a timestamp is its day in UTC, and the intervals are days in {0}, "
                "so rows are lost between them. Write ({1}::TIMESTAMPTZ AT TIME ZONE {2})::DATE.",
                zone, ReplaceAll(value.column, project::kMacroPrefix, "@"),
                engine::QuoteText(zone)));
      }
    };
    const project::Option* time = step_->kind->time_option();
    for (const engine::NamedOutput& output : model.facts.outputs) {
      if (time != nullptr && EqualsIgnoreCase(output.name, time->Names()[0])) {
        check_cast(output.value, output.line);
      }
    }
    for (const engine::Comparison& test : model.facts.comparisons) {
      const std::string macro = ReplaceAll(test.right.column, project::kMacroPrefix, "@");
      if (macro == "@end_ds" || macro == "@end_date") {
        check_cast(test.left, test.line);
      } else if ((macro == "@interval_end" || macro == "@end_ts" || macro == "@end_dt") &&
                 IsTimestamp(test.left) == false) {
        Add(true, test.line,
            fmt::format("{} is a date, and {} is an instant in UTC, which is not midnight in {}. "
                        "Write BETWEEN @start_ds AND @end_ds.",
                        test.left.column, macro, zone));
      }
    }
  }

  void CheckParents() {
    const project::Model& model = step_->model;
    for (const engine::TableUse& input : step_->Inputs()) {
      const Step* parent = workspace_.pipeline().Find(input.name);
      if (parent == nullptr) {
        continue;
      }
      const project::KindTraits traits = parent->kind->traits();
      const bool rewrites = traits.lookback > 0 || parent->model.schedule.allows_partials;
      const bool is_streamed =
          step_->source_traits().stops_at_changes && input.name == step_->source->inputs()[0].name;
      if (is_streamed && rewrites) {
        Add(false, input.line,
            fmt::format("{} writes intervals again, at which STREAM stops. Use source CHANGES.",
                        parent->model.DisplayName()));
      } else if (rewrites && step_->uses_intervals() && step_->kind->traits().only_appends()) {
        Add(false, input.line,
            fmt::format("{} writes intervals again, and each time this model is rebuilt. Use kind "
                        "INCREMENTAL_BY_TIME_RANGE.",
                        parent->model.DisplayName()));
      }
      const auto& cron = parent->model.schedule.cron;
      const int64_t interval_micros =
          model.schedule.Widen({0, 1}).end_micros - model.schedule.Floor(0);
      if (cron && step_->uses_intervals() && !parent->uses_intervals() &&
          cron->longest_gap_micros() >
              std::max(interval_micros * (1 + step_->kind->traits().lookback),
                       model.schedule.cron ? model.schedule.cron->shortest_gap_micros() : 0)) {
        Add(false, input.line,
            fmt::format("{} runs less often than this model's intervals end, so they are written "
                        "before their rows are there. Give both the same cron, or add a lookback.",
                        parent->model.DisplayName()));
      }
    }
  }

  // The time since the oldest commit that the model has not read.
  int64_t LagMillis(const lake::SnapshotPtr& snapshot) const {
    const auto read = sources::VersionRead(workspace_.ProgressOf(*step_));
    const auto time_ms =
        snapshot && read ? lake::TimeOfCommitAfter(*snapshot, *read) : std::nullopt;
    return time_ms ? (workspace_.NowMicros() / 1000) - *time_ms : 0;
  }

  void CheckRetention() {
    const auto& cron = step_->model.schedule.cron;
    for (const engine::TableUse& input :
         step_->source ? step_->source->inputs() : std::vector<engine::TableUse>()) {
      const lake::SnapshotPtr snapshot =
          session_.warehouse().Pinned(session_.warehouse().TableNamed(input.name));
      lake::Metadata metadata = snapshot ? snapshot->metadata() : lake::Metadata();
      if (const Step* writer = workspace_.pipeline().Find(input.name)) {
        for (const auto& [name, value] : writer->model.properties) {
          metadata.configuration[name] = value;
        }
      }
      const int64_t lag_ms =
          std::max(LagMillis(snapshot), cron ? cron->longest_gap_micros() / 1000 : 0);
      for (const char* property : {lake::property::kFileRetention, lake::property::kLogRetention}) {
        if (const int64_t kept_ms = lake::Number(metadata, property); kept_ms < lag_ms) {
          Add(false, input.line,
              fmt::format("the retention of {} is {} ({}), and this model's lag reaches {}. A "
                          "VACUUM or clean-up from outside the project would take changes that it "
                          "has not read. Run it more often, or raise that property.",
                          engine::DisplayName(input.name), FormatDuration(kept_ms), property,
                          FormatDuration(lag_ms)));
          break;
        }
      }
    }
  }

  // Binds the query where all that it reads is known. For the models after it, its table then has
  // the columns that the query gives.
  void Bind(bool reports) {
    const project::Model& model = step_->model;
    const bool is_known = std::ranges::all_of(model.facts.tables, [&](const engine::TableUse& use) {
      return !unknown_.contains(workspace_.pipeline().Find(use.name));
    });
    unknown_.insert(step_);
    try {
      const table::Progress progress = workspace_.ProgressOf(*step_);
      const auto source = step_->Sample(session_, progress);
      if (!source) {
        return;
      }
      project::Bindings bindings = model.Bind(workspace_.NowMicros());
      bindings.interval = TimeRange{0, kMicrosPerDay};
      const lake::TablePtr table = session_.warehouse().TableNamed(model.name);
      const BatchWriter writer(workspace_, *step_, table, true, true);
      const kinds::Rows rows = writer.Bind(bindings, *source);
      const schema::Schema columns = writer.TableColumns(rows);
      unknown_.erase(step_);
      if (!step_->is_view()) {
        CheckTypesStoredAsText(rows.query);
        stand_ins_.push_back(session_.Scan({.table = table, .schema = columns}));
      }
    } catch (const engine::SqlError& error) {
      // A source or a file may yet bring a column that is missing, but no function.
      const bool may_change =
          step_->source || !model.facts.files.empty() || model.facts.has_hidden_input;
      if (reports && is_known &&
          (!may_change ||
           std::string_view(error.what()).find("Function with name") != std::string_view::npos)) {
        Add(true, model.query_line + error.LineIn(model.query, "@").value_or(1) - 1, error.what());
      }
    } catch (const UsageError& error) {
      if (reports && is_known && !step_->source) {
        found_->push_back({true, model.DisplayName(), error.what()});
      }
    } catch (const Error&) {
      return;  // An input is not there yet.
    }
    if (!unknown_.contains(step_) && !step_->is_view()) {
      shadows_.push_back(
          session_.warehouse().Shadow(model.name, "FROM " + stand_ins_.back().sql()));
    }
    if (!unknown_.contains(step_) && !step_->source) {
      BindRules();
    }
  }

  // Other types that Delta lacks, such as UUID and TIME, have the order of their text.
  void CheckTypesStoredAsText(const std::string& query) {
    std::vector<std::string> types;
    const schema::Schema columns = session_.Describe(query, &types);
    for (size_t i = 0; i < columns.size(); ++i) {
      if (types[i] == "INTERVAL" || types[i].starts_with("ENUM")) {
        Add(false, step_->model.query_line,
            fmt::format("the {0} column {1} is stored as text, so its readers sort and compare it "
                        "as text. Store a number instead, or confirm that with {1}::VARCHAR.",
                        types[i] == "INTERVAL" ? "INTERVAL" : "ENUM", columns[i].name));
      }
    }
  }

  void BindRules() {
    project::Bindings bindings = step_->model.Bind(0);
    bindings.interval = TimeRange{0, kMicrosPerDay};
    const auto bind = [&](const std::string& query, const project::Place& place,
                          const std::string& name) {
      try {
        session_.Describe(project::ExpandBatchMacros(query, bindings));
      } catch (const engine::SqlError& error) {
        Add(true, place.line, fmt::format("in {}: {}", name, error.what()));
      } catch (const Error&) {
        return;  // A table that it reads is not there yet.
      }
    };
    for (const project::Audit& audit : step_->model.audits) {
      bind(audit.query, audit.place, audit.name);
    }
    for (const project::RowRule& rule : step_->model.row_rules) {
      bind("FROM @this_model WHERE " + engine::Enclose(rule.condition), rule.place, rule.name);
    }
  }

  Workspace& workspace_;
  engine::Session& session_;
  std::vector<Finding>& findings_;
  const Step* step_ = nullptr;
  std::vector<Finding>* found_ = nullptr;
  // Models whose columns cannot be told.
  std::set<const Step*> unknown_;
  std::vector<engine::Relation> stand_ins_;
  std::vector<std::shared_ptr<void>> shadows_;
};

}  // namespace

std::vector<Finding> CheckProject(Workspace& workspace, const std::vector<std::string>& selectors) {
  workspace.config();
  const Pipeline& pipeline = workspace.pipeline();
  std::vector<Finding> findings;
  for (const std::string& mistake : pipeline.mistakes()) {
    findings.push_back({true, "", mistake});
  }
  if (!findings.empty()) {
    for (const Step& step : pipeline.steps()) {
      std::ranges::move(CheckText(step), std::back_inserter(findings));
    }
    return findings;
  }
  const project::Graph graph = workspace.CheckedGraph();
  const std::vector<size_t> selected = graph.Select(selectors);
  ProjectCheck check(workspace, findings);
  for (const size_t index : graph.Select({})) {
    check.Visit(pipeline.steps()[index], std::ranges::count(selected, index) > 0);
  }
  return findings;
}

}  // namespace silt::run
