#include "web/run_views.h"

#include <span>

#include "base/clock.h"
#include "monitor/violations.h"
#include "web/paging.h"

namespace silt::web {
namespace {

bool HasMovedRows(const run::ModelResult& run) {
  return run.rows.total() > 0 || run.source.read > 0 || run.source.rejected > 0;
}

bool HasWorked(const run::ModelResult& run) {
  return run.status == run::Status::kChanged || HasMovedRows(run);
}

// Whether the later run tells nothing new: both were idle, or failed or were skipped alike.
bool Repeats(const run::ModelResult& earlier, const run::ModelResult& later) {
  return earlier.status == later.status && !HasWorked(earlier) && !HasWorked(later) &&
         earlier.error == later.error &&
         (later.status != run::Status::kSkipped || earlier.reason == later.reason);
}

// Stretches of runs that repeat each other, oldest first.
std::vector<std::span<const run::ModelResult* const>> FoldRepeats(const Runs& runs) {
  std::vector<std::span<const run::ModelResult* const>> stretches;
  for (size_t begin = 0, end = 1; begin < runs.size(); begin = end++) {
    while (end < runs.size() && Repeats(*runs[end - 1], *runs[end])) {
      ++end;
    }
    stretches.push_back(std::span(runs).subspan(begin, end - begin));
  }
  return stretches;
}

Json StretchView(std::span<const run::ModelResult* const> stretch) {
  run::ModelResult sum{.runs = 0};
  for (const run::ModelResult* run : stretch) {
    sum.Absorb(*run);
  }
  Json view = sum.ToJson();
  view["first_started_ms"] = stretch.front()->started_micros / 1000;
  view["has_worked"] = HasWorked(sum);
  return view;
}

// The first pages are the newest, but each has its rows oldest first, as the log does.
void AddRunList(const Runs& runs, int64_t page_number, Json& view) {
  constexpr int64_t kRunsPerPage = 20;
  constexpr size_t kRunsCharted = 100;
  const auto stretches = FoldRepeats(runs);
  const Page page(page_number, kRunsPerPage, std::ssize(stretches));
  view["runs_page"] = page.ToJson();
  view["runs"] = Json::array();
  for (int64_t i = page.total - page.end(); i < page.total - page.begin(); ++i) {
    view["runs"].push_back(StretchView(stretches[i]));
  }
  Runs charted;
  for (const auto& stretch : stretches) {
    if (HasWorked(*stretch.back()) || stretch.back()->status == run::Status::kFailed) {
      charted.push_back(stretch.back());
    }
  }
  view["charted_runs"] = Json::array();
  for (size_t i = charted.size() - std::min(charted.size(), kRunsCharted); i < charted.size();
       ++i) {
    view["charted_runs"].push_back(charted[i]->ToJson());
  }
}

Json DaysView(const Runs& runs) {
  constexpr int64_t kDaysCharted = 90;
  std::map<int64_t, run::ModelResult> days;
  for (const run::ModelResult* run : runs) {
    days.try_emplace(FloorDivide(run->started_micros, kMicrosPerDay), run::ModelResult{.runs = 0})
        .first->second.Absorb(*run);
  }
  if (!days.empty()) {
    days.erase(days.begin(), days.upper_bound(days.rbegin()->first - kDaysCharted));
  }
  return ToJsonArray(std::views::values(days));
}

// Null if no run passes the test.
template <typename Test>
const run::ModelResult* LastRun(const Runs& runs, Test test) {
  const auto found =
      std::find_if(runs.rbegin(), runs.rend(), [&](const auto* run) { return test(*run); });
  return found == runs.rend() ? nullptr : *found;
}

Json RulesView(const run::Step& step, const Runs& runs) {
  std::map<std::string, int64_t> rules = monitor::CountViolations(step, runs);
  for (const project::RowRule& rule : step.model.row_rules) {
    rules.try_emplace(rule.name, 0);
  }
  for (const project::Audit& audit : step.model.audits) {
    rules.try_emplace(audit.name, 0);
  }
  return rules;
}

}  // namespace

std::map<std::string, Runs> RunsByModel(const run::LoggedRuns& log) {
  std::map<std::string, Runs> runs;
  for (const run::ModelResult* run : log.ended) {
    runs[run->model].push_back(run);
  }
  return runs;
}

Json RejectedRowsView(const Runs& runs) {
  const run::ModelResult* last =
      LastRun(runs, [](const run::ModelResult& run) { return run.source.rejected > 0; });
  if (last == nullptr) {
    return {};
  }
  int64_t rows = 0;
  for (const run::ModelResult* run : runs) {
    rows += run->source.rejected;
  }
  return {{"rows", rows},
          {"last_ms", last->started_micros / 1000},
          {"in_last_load", LastRun(runs, HasMovedRows)->source.rejected}};
}

Json RunsView(const run::Step& step, const Runs& runs, int64_t page_number) {
  Json view = {{"days", DaysView(runs)},
               {"rules", RulesView(step, runs)},
               {"schema_changes", Json::array()}};
  AddRunList(runs, page_number, view);
  if (const run::ModelResult* load = LastRun(runs, HasMovedRows)) {
    view["last_load"] = {{"time_ms", load->started_micros / 1000}, {"text", run::Describe(*load)}};
  }
  if (const run::ModelResult* full = LastRun(runs, [](const run::ModelResult& run) {
        return run.is_full && run.status != run::Status::kFailed && HasWorked(run);
      })) {
    view["last_recomputation"] = {{"time_ms", full->started_micros / 1000}, {"text", full->reason}};
  }
  for (const run::ModelResult* run : runs) {
    if (!run->schema_change.empty()) {
      view["schema_changes"].push_back(run->ToJson());
    }
  }
  return view;
}

}  // namespace silt::web
