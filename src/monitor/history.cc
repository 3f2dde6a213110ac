#include "monitor/history.h"

#include "base/strings.h"
#include "base/units.h"

namespace silt::monitor {
namespace {

// The end of a day, if `is_end` and only the day is given.
int64_t ReadTime(const char* option, const std::string& text, int64_t now_micros, bool is_end) {
  if (const auto time = ParseIsoTime(text)) {
    return time->micros + (!is_end ? 0 : time->has_time ? 1 : kMicrosPerDay);
  }
  if (const auto span_ms = ParseDurationMillis(text); span_ms && *span_ms < INT64_MAX / 2000) {
    return now_micros - (*span_ms * 1000);
  }
  throw UsageError("{} is {}, and must be a time such as 2024-01-15, or a span such as '30 days'",
                   option, text);
}

// In lower case. The log also knows models that the project no longer has.
std::set<std::string> ModelsMeant(run::Workspace& workspace, const run::LoggedRuns& runs,
                                  std::vector<std::string> selectors) {
  std::set<std::string> names;
  std::erase_if(selectors, [&](const std::string& selector) {
    const auto is_it = [&](const auto* row) { return EqualsIgnoreCase(row->model, selector); };
    return std::ranges::any_of(runs.ended, is_it) && (names.insert(Lower(selector)), true);
  });
  if (!selectors.empty()) {
    for (const size_t index : workspace.CheckedGraph().Select(selectors)) {
      names.insert(Lower(workspace.pipeline().steps()[index].model.DisplayName()));
    }
  }
  return names;
}

}  // namespace

History HistoryOf(run::Workspace& workspace, const HistoryRequest& request) {
  constexpr size_t kUsualLimit = 30;
  workspace.config();
  const int64_t now = workspace.NowMicros();
  const int64_t since = request.since ? ReadTime("--since", *request.since, now, false) : INT64_MIN;
  int64_t until = request.until ? ReadTime("--until", *request.until, now, false) : INT64_MAX;
  until = request.at ? ReadTime("--at", *request.at, now, true) : until;

  run::LoggedRuns runs = workspace.run_log().Read();
  const std::set<std::string> names = ModelsMeant(workspace, runs, request.selectors);
  std::erase_if(runs.ended, [&](const run::ModelResult* row) {
    return row->started_micros < since || row->started_micros >= until ||
           (!request.selectors.empty() && !names.contains(Lower(row->model))) ||
           (request.at && !row->version);
  });
  std::ranges::stable_sort(runs.ended, {}, &run::ModelResult::started_micros);

  History history;
  std::map<std::pair<int64_t, std::string>, run::ModelResult> groups;
  for (const run::ModelResult* row : runs.ended) {
    if (request.at) {
      groups[{0, row->model}] = *row;
    } else if (request.by) {
      const int64_t day = request.by == "day" ? FloorDivide(row->started_micros, kMicrosPerDay) : 0;
      groups.try_emplace({day, row->model}, run::ModelResult{.runs = 0}).first->second.Absorb(*row);
    } else {
      history.rows.push_back(*row);
    }
  }
  std::ranges::move(std::views::values(groups), std::back_inserter(history.rows));
  const bool shows_all = request.since || request.at || request.by;
  const size_t limit = request.limit.value_or(shows_all ? SIZE_MAX : kUsualLimit);
  history.left_out = history.rows.size() - std::min(limit, history.rows.size());
  history.rows.erase(history.rows.begin(),
                     history.rows.begin() + static_cast<ptrdiff_t>(history.left_out));
  return history;
}

}  // namespace silt::monitor
