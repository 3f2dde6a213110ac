#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"

namespace silt::cli {
namespace {

std::string Describe(const run::ModelResult& result) {
  std::vector<std::string> counts;
  for (const auto& [count, word] : {std::pair(result.rows.inserted, "inserted"),
                                    {result.rows.updated, "updated"},
                                    {result.rows.deleted, "deleted"},
                                    {result.source.rejected, "rejected"},
                                    {result.source.rescued, "with rescued values"}}) {
    if (count > 0) {
      counts.push_back(FormatCount(count) + " " + word);
    }
  }
  for (const auto& [name, count] : result.violations) {
    if (count > 0) {
      counts.push_back(fmt::format("{} against {}", FormatCount(count), name));
    }
  }
  if (counts.empty()) {
    return result.status == run::Status::kFailed ? "" : result.reason;
  }
  return Join(counts, ", ") + (result.reason.empty() ? "" : " (" + result.reason + ")");
}

// A line for each model.
class RunPrinter final : public run::RunObserver {
 public:
  RunPrinter(const engine::Engine& engine, bool json) : engine_(engine), json_(json) {}

  void Planned(const std::vector<std::string>& models) override {
    if (models.empty()) {
      Warn(
          "the project has no models. Add one as models/NAME.sql, or see the example of silt "
          "init.");
    }
    for (const std::string& model : models) {
      name_width_ = std::max(name_width_, model.size());
    }
  }

  void Started(const std::string& model) override { bar_.emplace(engine_, model); }

  void Finished(const run::ModelResult& result) override {
    bar_.reset();
    if (!json_) {
      const std::string line =
          fmt::format("{:<{}}  {:<9} {:6.2f} s  {}", result.model, name_width_,
                      run::NameOf(result.status), result.seconds, Describe(result));
      fmt::print("{}\n", Trim(line));
      std::fflush(stdout);
    }
    if (result.exit_code != ExitCode::kDone) {
      fmt::print(stderr, "error: {}: {}\n", result.model,
                 result.error.empty() ? result.reason : result.error);
    }
  }

 private:
  const engine::Engine& engine_;
  bool json_;
  size_t name_width_ = 0;
  std::optional<ProgressBar> bar_;
};

}  // namespace

ExitCode Run(const run::RunRequest& request, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  RunPrinter printer(workspace->engine(), common.json);
  const std::vector<run::ModelResult> results = run::RunModels(*workspace, request, printer);
  if (common.json) {
    PrintJson(results);
  }
  return run::ExitCodeOf(results);
}

}  // namespace silt::cli
