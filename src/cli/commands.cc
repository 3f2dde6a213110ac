#include "cli/commands.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "storage/path.h"

namespace silt::cli {

storage::Storage& AllStorage() {
  static const auto kStorage = storage::MakeStorage();
  return *kStorage;
}

std::string AbsolutePath(const std::string& path) {
  return storage::Resolve(std::filesystem::current_path().string(), path);
}

std::unique_ptr<run::Workspace> OpenWorkspace(const CommonOptions& common) {
  run::WorkspaceOptions options{AbsolutePath(common.project.value_or(".")), common.environment,
                                common.engine};
  if (chdir(options.folder.c_str()) != 0) {
    throw UsageError("--project names {}, which is no folder that can be entered", options.folder);
  }
  options.engine.tracks_progress = isatty(STDERR_FILENO) != 0;
  auto workspace = std::make_unique<run::Workspace>(AllStorage(), options);
  if (common.project) {
    workspace->config();
  }
  return workspace;
}

ExitCode Report(const std::exception& error) noexcept {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", error.what());
  const auto* known = dynamic_cast<const Error*>(&error);
  return known != nullptr ? known->exit_code() : ExitCode::kFailed;
}

}  // namespace silt::cli
