#pragma once

#include <memory>
#include <optional>
#include <string>

#include "monitor/history.h"
#include "run/executing/runner.h"
#include "web/server.h"

namespace silt::cli {

struct CommonOptions {
  std::optional<std::string> project;
  std::optional<std::string> environment;
  engine::DatabaseOptions database;
  bool json = false;
};

struct SqlOptions {
  std::optional<std::string> statements;
  std::optional<std::string> file;
  std::optional<std::string> format;
  std::optional<std::string> output;
};

struct ImportOptions {
  std::string tool;  // dbt or sqlmesh
  std::string folder;
};

ExitCode Init(const std::string& folder, const CommonOptions& common);
ExitCode InitFrom(const std::string& url, const std::string& folder, const CommonOptions& common);
ExitCode Import(const ImportOptions& options, const CommonOptions& common);
ExitCode Run(const run::RunRequest& request, const CommonOptions& common);
ExitCode RunContinuously(const run::RunRequest& request, int64_t pause_ms,
                         const std::optional<web::Listener>& listener, const CommonOptions& common);
ExitCode Plan(const run::RunRequest& request, const CommonOptions& common);
ExitCode Rewind(const std::string& model, int64_t version, const CommonOptions& common);
// For the completion script.
ExitCode ListModels(const CommonOptions& common);
ExitCode Drop(const std::string& model, bool is_confirmed, const CommonOptions& common);
ExitCode Verify(const std::vector<std::string>& selectors, bool is_strict,
                const CommonOptions& common);
ExitCode Check(const std::vector<std::string>& selectors, bool is_strict,
               const CommonOptions& common);
ExitCode Status(const std::vector<std::string>& selectors, bool notifies,
                const CommonOptions& common);
ExitCode ShowHistory(const monitor::HistoryRequest& request, const CommonOptions& common);
ExitCode Serve(const web::Listener& listener, const CommonOptions& common);
ExitCode Sql(const SqlOptions& options, const CommonOptions& common);

const std::shared_ptr<storage::Storage>& AllStorage();
// From the current folder.
std::string AbsolutePath(const std::string& path);
run::WorkspaceOptions WorkspaceOptionsOf(const CommonOptions& common,
                                         run::TableLookup lookup = run::TableLookup::kLastKnown);
std::unique_ptr<run::Workspace> OpenWorkspace(
    const CommonOptions& common, run::TableLookup lookup = run::TableLookup::kLastKnown);
// As an array of what their ToJson gives.
template <typename T>
void PrintJson(const std::vector<T>& items) {
  fmt::print("{}\n", ToText(ToJsonArray(items)));
}
// In columns, of which the last is not padded.
void PrintColumns(const std::vector<std::vector<std::string>>& lines);
// Prints the error, and gives its exit code.
ExitCode Report(const std::exception& error) noexcept;

}  // namespace silt::cli
