#pragma once

#include <memory>
#include <optional>
#include <string>

#include "run/runner.h"

namespace silt::cli {

struct CommonOptions {
  std::optional<std::string> project;
  std::optional<std::string> environment;
  engine::EngineOptions engine;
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
ExitCode Import(const ImportOptions& options, const CommonOptions& common);
ExitCode Run(const run::RunRequest& request, const CommonOptions& common);
ExitCode RunContinuously(const run::RunRequest& request, int64_t pause_ms,
                         const CommonOptions& common);
ExitCode Plan(const run::RunRequest& request, const CommonOptions& common);
ExitCode Rewind(const std::string& model, int64_t version, const CommonOptions& common);
ExitCode Drop(const std::string& model, bool is_confirmed, const CommonOptions& common);
ExitCode Verify(const std::vector<std::string>& selectors, bool is_strict,
                const CommonOptions& common);
ExitCode Check(const std::vector<std::string>& selectors, bool is_strict,
               const CommonOptions& common);
ExitCode Sql(const SqlOptions& options, const CommonOptions& common);

storage::Storage& AllStorage();
// From the current folder.
std::string AbsolutePath(const std::string& path);
// Makes the project's folder the current one, since DuckDB starts relative paths there.
std::unique_ptr<run::Workspace> OpenWorkspace(const CommonOptions& common);
// As an array of what their ToJson gives.
template <typename T>
void PrintJson(const std::vector<T>& items) {
  Json rows = Json::array();
  for (const T& item : items) {
    rows.push_back(item.ToJson());
  }
  fmt::print("{}\n", ToText(rows));
}
// Prints the error, and gives its exit code.
ExitCode Report(const std::exception& error) noexcept;

}  // namespace silt::cli
