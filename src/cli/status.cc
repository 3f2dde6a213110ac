#include "monitor/status.h"

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "monitor/backlog_prober.h"
#include "monitor/monitor.h"
#include "monitor/size_meter.h"
#include "run/planning/logic.h"

namespace silt::cli {
namespace {

std::string Ago(const monitor::ModelStatus& status, int64_t micros) {
  const int64_t millis = (status.now_micros - micros) / 1000;
  if (millis < 0) {
    return monitor::ShowTime(micros);
  }
  return millis < 2000 ? "just now" : FormatDuration(millis) + " ago";
}

std::string PendingText(const monitor::ModelStatus& status) {
  const auto& [pending, fault] = status.backlog.value_or(monitor::Backlog());
  if (fault) {
    return "unknown";
  }
  std::string text = pending.has_work ? pending.summary : "nothing";
  if (pending.bytes > 0) {
    text += " (" + FormatBytes(pending.bytes) + ")";
  }
  if (const double lag = status.lag_seconds().value_or(0); lag >= 2) {
    text += ", for " + FormatDuration(static_cast<int64_t>(lag * 1000));
  }
  if (pending.retained_bytes) {
    text += "; the database retains " + FormatBytes(*pending.retained_bytes) + " of log";
  }
  return text;
}

std::vector<std::string> StatusLine(const monitor::ModelStatus& status) {
  std::string rows = status.step->is_view() ? "-" : "never";
  rows = status.fed_micros ? Ago(status, *status.fed_micros) : rows;
  if (const auto& allowed_ms = status.step->model.freshness_ms) {
    rows += " (limit " + FormatDuration(*allowed_ms) + ")";
  }
  const std::string mark = monitor::ShowMark(status.mark);
  return {status.model,
          Join(status.states(), ", "),
          status.last ? fmt::format("{} {}", run::NameOf(status.last->status),
                                    Ago(status, status.last->started_micros))
                      : "never",
          rows,
          status.size ? FormatBytes(status.size->live_bytes) : "-",
          status.size ? FormatBytes(status.size->total_bytes) : "-",
          mark.empty() ? "-" : mark,
          PendingText(status)};
}

void PrintTroubles(const monitor::ModelStatus& status) {
  const auto print = [&](const std::string& text) { fmt::print("\n{}: {}\n", status.model, text); };
  if (status.blocked_reason) {
    print("it is blocked: " + *status.blocked_reason);
  }
  if (status.failure) {
    print(*status.failure);
  }
  // A failure is often that very fault, after its place in the project.
  if (const auto fault = status.source_error();
      fault && status.failure.value_or("").find(*fault) == std::string::npos) {
    print(*fault);
  }
  if (const auto since = status.mixed_since_version) {
    print(run::DescribeMixedLogic(status.model, *since));
  }
}

}  // namespace

ExitCode Status(const std::vector<std::string>& selectors, bool notifies,
                const CommonOptions& common) {
  if (notifies && common.branch) {
    throw UsageError(
        "a branch sends no alerts and writes no metrics. Leave out --notify or --branch.");
  }
  const auto workspace = OpenWorkspace(common, run::TableLookup::kAsk);
  if (run::RunObserver nobody; notifies) {
    monitor::Monitor(*workspace, nobody).Notify();
  }
  std::vector<monitor::ModelStatus> models = monitor::StatusOf(*workspace, selectors);
  monitor::BacklogProber().AddTo(*workspace, models);
  monitor::SizeMeter().AddTo(*workspace, models);
  if (common.json) {
    PrintJson(models);
  } else {
    std::vector<std::vector<std::string>> lines = {
        {"MODEL", "STATE", "LAST RUN", "NEW ROWS", "LIVE", "TOTAL", "MARK", "PENDING"}};
    std::ranges::transform(models, std::back_inserter(lines), StatusLine);
    PrintColumns(lines);
    std::ranges::for_each(models, PrintTroubles);
  }
  return std::ranges::any_of(models, &monitor::ModelStatus::is_stale) ? ExitCode::kFailed
                                                                      : ExitCode::kDone;
}

}  // namespace silt::cli
