#include "cli/commands.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <iostream>

#include "base/log.h"
#include "base/strings.h"
#include "storage/path.h"

namespace silt::cli {

const std::shared_ptr<storage::Storage>& AllStorage() {
  static const std::shared_ptr<storage::Storage> kStorage = storage::MakeStorage();
  return kStorage;
}

std::string AbsolutePath(const std::string& path) {
  return storage::Resolve(std::filesystem::current_path().string(), path);
}

run::WorkspaceOptions WorkspaceOptionsOf(const CommonOptions& common, run::TableLookup lookup) {
  run::WorkspaceOptions options{.folder = AbsolutePath(common.project.value_or(".")),
                                .environment = common.environment,
                                .database = common.database};
  if (const auto info =
          storage::IsUrl(options.folder) ? std::nullopt : AllStorage()->Stat(options.folder);
      !info || !info->is_folder) {
    throw UsageError("--project names {}, which is no folder that can be entered", options.folder);
  }
  options.table_lookup = lookup;
  options.branch = common.branch;
  options.database.tracks_progress = isatty(STDERR_FILENO) != 0 && !HasJsonLogs();
  return options;
}

std::unique_ptr<run::Workspace> OpenWorkspace(const CommonOptions& common, run::TableLookup lookup,
                                              bool may_start_branch) {
  run::WorkspaceOptions options = WorkspaceOptionsOf(common, lookup);
  options.may_start_branch = may_start_branch;
  auto workspace = std::make_unique<run::Workspace>(AllStorage(), options);
  if (common.project) {
    workspace->config();
  }
  return workspace;
}

void Confirm(const std::string& action) {
  if (isatty(STDIN_FILENO) == 0) {
    throw UsageError("this would {}. Add --yes to confirm.", action);
  }
  fmt::print(stderr, "{}{}? [y/N] ", Upper(action.substr(0, 1)), action.substr(1));
  std::string answer;
  std::getline(std::cin, answer);
  if (!ContainsIgnoreCase({"y", "yes"}, Trim(answer))) {
    throw Error("nothing was changed");
  }
}

void PrintColumns(const std::vector<std::vector<std::string>>& lines) {
  std::vector<size_t> widths;
  for (const auto& cells : lines) {
    widths.resize(std::max(widths.size(), cells.size()));
    for (size_t i = 0; i + 1 < cells.size(); ++i) {
      widths[i] = std::max(widths[i], cells[i].size());
    }
  }
  for (const auto& cells : lines) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) {
      line += fmt::format("{:<{}}  ", cells[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

ExitCode Report(const std::exception& error) noexcept {
  std::fflush(stdout);
  Log("error", error.what());
  const auto* known = dynamic_cast<const Error*>(&error);
  return known != nullptr ? known->exit_code() : ExitCode::kFailed;
}

}  // namespace silt::cli
