#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "monitor/status.h"

namespace silt::cli {
namespace {

std::vector<std::string> CountCells(const run::ModelResult& row) {
  return {FormatCount(row.source.read),      FormatCount(row.rows.inserted),
          FormatCount(row.rows.updated),     FormatCount(row.rows.deleted),
          FormatCount(row.rows.passed_over), FormatCount(row.source.rejected),
          fmt::format("{:.2f}", row.seconds)};
}

void PrintHistory(const monitor::History& history, const monitor::HistoryRequest& request) {
  std::vector<std::vector<std::string>> lines = {{request.by == "day" ? "DAY (UTC)"
                                                  : request.by        ? "LAST RUN (UTC)"
                                                                      : "STARTED (UTC)",
                                                  "MODEL", request.by ? "RUNS" : "STATUS", "READ",
                                                  "INSERTED", "UPDATED", "DELETED", "UNCHANGED",
                                                  "REJECTED", "SECONDS", "VERSION", "MARK"}};
  run::ModelResult total{.runs = 0};
  for (const run::ModelResult& row : history.rows) {
    total.Absorb(row);
    const std::string time = monitor::ShowTime(row.started_micros);
    const std::string status =
        run::NameOf(row.status) + (row.runs > 1 ? fmt::format(" ({} runs)", row.runs) : "");
    auto& cells = lines.emplace_back(
        std::vector<std::string>{request.by == "day" ? time.substr(0, time.find(' ')) : time,
                                 row.model, request.by ? FormatCount(row.runs) : status});
    std::ranges::move(CountCells(row), std::back_inserter(cells));
    cells.push_back(row.version ? std::to_string(*row.version) : "-");
    cells.push_back(row.error.empty() || request.by || request.at
                        ? monitor::ShowMark(row.progress)
                        : row.error.substr(0, row.error.find('\n')));
  }
  if (history.rows.size() > 1 && !request.at) {
    auto& cells =
        lines.emplace_back(std::vector<std::string>{"total", "", Counted(total.runs, "run")});
    std::ranges::move(CountCells(total), std::back_inserter(cells));
    cells.emplace_back();
  }
  PrintColumns(lines);
  if (history.left_out > 0) {
    fmt::print("{} left out. --since or --limit shows more.\n",
               Counted(static_cast<int64_t>(history.left_out), "older line"));
  }
}

}  // namespace

ExitCode ShowHistory(const monitor::HistoryRequest& request, const CommonOptions& common) {
  const monitor::History history = monitor::HistoryOf(*OpenWorkspace(common), request);
  if (common.json) {
    PrintJson(history.rows);
  } else if (history.rows.empty()) {
    fmt::print("No such run is logged.\n");
  } else {
    PrintHistory(history, request);
  }
  return ExitCode::kDone;
}

}  // namespace silt::cli
