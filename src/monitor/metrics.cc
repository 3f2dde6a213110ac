#include "monitor/metrics.h"

#include "base/strings.h"
#include "base/version.h"
#include "monitor/violations.h"

namespace silt::monitor {
namespace {

std::string Label(std::string_view name, const std::string& value) {
  // Through JSON, which leaves only valid UTF-8.
  const std::string text = Json::parse(ToText(value));
  return fmt::format(
      "{}=\"{}\"", name,
      ReplaceAll(ReplaceAll(ReplaceAll(text, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n"));
}

// The samples of each metric must stand together.
class Exposition {
 public:
  // A metric is a counter if its name ends in _total.
  template <typename T>
  void Add(const std::string& name, std::string_view help, const std::string& labels, T value) {
    std::string& text = families_[name];
    if (text.empty()) {
      text = fmt::format("# HELP silt_{0} {1}\n# TYPE silt_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    }
    text += fmt::format("silt_{}{{{}}} {}\n", name, labels, +value);
  }

  template <typename T>
  void Add(const std::string& name, std::string_view help, const std::string& labels,
           const std::optional<T>& value) {
    if (value) {
      Add(name, help, labels, *value);
    }
  }

  std::string Text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += family;
    }
    return text;
  }

 private:
  std::map<std::string, std::string> families_;
};

std::optional<double> Seconds(const std::optional<int64_t>& count, double per_second) {
  return count ? std::optional(static_cast<double>(*count) / per_second) : std::nullopt;
}

void AddState(Exposition& out, const std::string& labels, const ModelStatus& status) {
  out.Add("model_failed", "Whether the model's last run failed.", labels,
          status.failure.has_value());
  out.Add("model_stale", "Whether it has had no new rows for longer than its freshness.", labels,
          status.is_stale);
  out.Add("model_blocked", "Whether a model upstream, or another run, holds it up.", labels,
          status.blocked_reason.has_value());
  out.Add("model_running", "Whether a run is at work on it.", labels, status.is_running);
  out.Add("model_version", "The newest version of its table.", labels, status.version);
  out.Add("model_freshness_seconds", "How long it may go without new rows.", labels,
          Seconds(status.step->model.freshness_ms, 1e3));
  out.Add("model_last_rows_timestamp_seconds", "When its rows last changed.", labels,
          Seconds(status.fed_micros, 1e6));
  if (status.last) {
    out.Add("model_last_run_timestamp_seconds", "When its last logged run began.", labels,
            Seconds(status.last->started_micros, 1e6));
    out.Add("model_last_run_duration_seconds", "How long that run took.", labels,
            status.last->seconds);
  }
  if (status.backlog || status.missing_source) {
    out.Add("model_source_up", "Whether its input could be looked at.", labels,
            !status.source_error());
  }
  if (!status.backlog) {
    return;
  }
  const auto& [pending, fault] = *status.backlog;
  out.Add("model_lag_seconds", "How long its oldest pending input has waited.", labels,
          status.lag_seconds());
  out.Add("model_pending_items", "The files, versions, messages or intervals that are pending.",
          labels, pending.items);
  out.Add("model_pending_bytes", "The size of its pending input, where that is known.", labels,
          fault ? std::nullopt : std::optional(pending.bytes));
  out.Add("model_retained_log_bytes", "The log that Postgres keeps for its replication slot.",
          labels, pending.retained_bytes);
}

struct Totals {
  run::ModelResult sum{.runs = 0};
  std::map<run::Status, int64_t> runs;
  std::vector<const run::ModelResult*> rows;
};

void AddTotals(Exposition& out, const std::string& labels, const run::Step& step, Totals& totals) {
  using enum run::Status;
  const run::ModelResult& sum = totals.sum;
  for (const run::Status status : {kChanged, kUnchanged, kFailed, kSkipped}) {
    out.Add("runs_total", "Logged runs, by status.",
            labels + "," + Label("status", run::NameOf(status)), totals.runs[status]);
  }
  out.Add("run_duration_seconds_total", "The time that they took.", labels, sum.seconds);
  out.Add("rows_read_total", "The rows that its source gave.", labels, sum.source.read);
  out.Add("rows_rejected_total", "The records and rows that were dropped or quarantined.", labels,
          sum.source.rejected);
  for (const auto& [operation, count] : {std::pair("insert", sum.rows.inserted),
                                         {"update", sum.rows.updated},
                                         {"delete", sum.rows.deleted}}) {
    out.Add("rows_changed_total", "The changes to its table's rows, by operation.",
            labels + "," + Label("operation", operation), count);
  }
  for (const auto& [rule, count] : CountViolations(step, totals.rows)) {
    out.Add("rule_violations_total", "The rows that broke a constraint or an audit.",
            labels + "," + Label("rule", rule), count);
  }
}

Exposition ProjectMetrics(run::Workspace& workspace, bool is_valid) {
  const std::string project = Label("project", workspace.config().name);
  Exposition out;
  out.Add("build_info", "The version of silt.", project + "," + Label("version", kVersion), 1);
  out.Add("project_valid", "Whether the project is free of mistakes.", project, is_valid);
  out.Add("report_timestamp_seconds", "When these figures were taken.", project,
          Seconds(workspace.NowMicros(), 1e6));
  return out;
}

}  // namespace

std::string MetricsOfMistake(run::Workspace& workspace) {
  return ProjectMetrics(workspace, false).Text();
}

std::string MetricsOf(run::Workspace& workspace, const std::vector<ModelStatus>& models) {
  std::map<std::string, Totals> totals;
  const run::LoggedRuns runs = workspace.run_log().Read();
  for (const run::ModelResult* row : runs.ended) {
    Totals& own = totals[row->model];
    own.sum.Add(*row);
    own.sum.seconds += row->seconds;
    own.runs[row->status] += row->runs;
    own.rows.push_back(row);
  }
  const std::string project = Label("project", workspace.config().name);
  Exposition out = ProjectMetrics(workspace, true);
  for (const ModelStatus& status : models) {
    const std::string labels = project + "," + Label("model", status.model);
    AddState(out, labels, status);
    AddTotals(out, labels, *status.step, totals[status.model]);
  }
  return out.Text();
}

}  // namespace silt::monitor
