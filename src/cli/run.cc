#include <algorithm>
#include <csignal>
#include <cstdio>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/progress_lines.h"
#include "cli/stop_signals.h"
#include "monitor/monitor.h"
#include "run/executing/continuous.h"

namespace silt::cli {
namespace {

// A line for each model.
class RunPrinter final : public run::RunObserver {
 public:
  explicit RunPrinter(const CommonOptions& common, bool is_continuous = false)
      : json_(common.json), has_branch_(common.branch.has_value()), is_continuous_(is_continuous) {
    // The run goes on if its reader goes away. Unlike ignoring it, a handler is not inherited.
    std::signal(SIGPIPE, [](int /*signal*/) {});
  }

  void Planned(const std::vector<std::string>& models) override {
    if (models.empty() && has_branch_) {
      Log("info", kNothingDiffers);
    } else if (models.empty()) {
      Warn(
          "the project has no models. Add one as models/NAME.sql, or see the example of silt "
          "init.");
    }
    for (const std::string& model : models) {
      name_width_ = std::max(name_width_, model.size());
    }
  }

  void Started(const std::string& model, const engine::Session& session) override {
    progress_.Add(model, session);
  }

  void Finished(const run::ModelResult& result, bool is_news) override {
    progress_.Remove(result.model);
    if (!is_news) {
      return;
    }
    const auto hidden = progress_.Hide();
    if (json_ && is_continuous_) {
      std::puts(ToText(result.ToJson()).c_str());
    } else if (!json_) {
      const std::string line =
          fmt::format("{:<{}}  {:<9} {:6.2f} s  {}", result.model, name_width_,
                      run::NameOf(result.status), result.seconds, Describe(result));
      const std::string time = FormatIsoTime(result.started_micros).substr(0, 19) + "Z  ";
      std::puts(fmt::format("{}{}", is_continuous_ ? time : "", Trim(line)).c_str());
    }
    std::fflush(stdout);
    if (result.exit_code != ExitCode::kDone) {
      Log("error",
          fmt::format("{}: {}", result.model, result.error.empty() ? result.reason : result.error),
          result.ToJson());
    } else if (HasJsonLogs()) {
      Log("info", fmt::format("{}: {}", result.model, run::NameOf(result.status)), result.ToJson());
    }
  }

 private:
  bool json_;
  bool has_branch_;
  bool is_continuous_;
  size_t name_width_ = 0;
  ProgressLines progress_;
};

}  // namespace

ExitCode Run(const run::RunRequest& request, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common, run::TableLookup::kAskAndKeep, !request.is_backfill);
  RunPrinter printer(common);
  const std::vector<run::ModelResult> results = monitor::RunWatched(*workspace, request, printer);
  if (common.json) {
    std::signal(SIGPIPE, SIG_DFL);
    PrintJson(results);
  }
  return run::ExitCodeOf(results);
}

ExitCode RunContinuously(const run::RunRequest& request, int64_t pause_ms,
                         const std::optional<web::Listener>& listener,
                         const CommonOptions& common) {
  StopSignals::Block();
  RunPrinter printer(common, true);
  const auto make_monitor = [&](run::Workspace& workspace) {
    return std::make_unique<monitor::Monitor>(workspace, printer);
  };
  run::ContinuousRun run(AllStorage(), WorkspaceOptionsOf(common, run::TableLookup::kAskAndKeep),
                         make_monitor, request, std::chrono::milliseconds(pause_ms));
  std::optional<web::Server> server;
  if (listener) {
    server.emplace(AllStorage(), WorkspaceOptionsOf(common), *listener);
    Log("info", "serving " + server->url());
  }
  const StopSignals signals([&] { run.Stop(); }, [&] { run.Cancel(); });
  run.Run();
  return ExitCode::kDone;
}

}  // namespace silt::cli
