#pragma once

#include <memory>
#include <optional>
#include <string>

#include "monitor/history.h"
#include "run/executing/runner.h"
#include "run/testing/test_writer.h"
#include "web/server.h"

namespace silt::cli {

struct CommonOptions {
  std::optional<std::string> project;
  std::optional<std::string> environment;
  std::optional<std::string> branch;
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
  std::string tool;  // dbt, sqlmesh or lakeflow
  std::string folder;
  std::optional<std::string> dialect;
  std::optional<std::string> python;
  bool copies_sources = true;
};

struct DiffOptions {
  std::string format = "text";  // Or markdown.
  int sample_count = 5;
};

struct LineageOptions {
  std::string name;  // Of a table, or of one of its columns.
  bool is_downstream = false;
  bool with_conditions = false;
};

inline constexpr const char* kNothingDiffers =
    "The branch has nothing to build: none of the selected models has been edited.";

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
ExitCode Vacuum(const std::vector<std::string>& selectors, bool is_dry_run,
                const CommonOptions& common);
ExitCode Purge(const std::vector<std::string>& selectors, bool is_dry_run, bool is_confirmed,
               const CommonOptions& common);
ExitCode Accept(const std::vector<std::string>& selectors, const CommonOptions& common);
ExitCode ListBranches(const CommonOptions& common);
ExitCode DropBranch(const std::string& branch, bool is_confirmed, const CommonOptions& common);
ExitCode Promote(const std::string& branch, bool undoes, bool is_confirmed,
                 const CommonOptions& common);
ExitCode Diff(const std::vector<std::string>& selectors, const DiffOptions& options,
              const CommonOptions& common);
ExitCode ShowLineage(const LineageOptions& options, const CommonOptions& common);
ExitCode Test(const std::vector<std::string>& names, const CommonOptions& common);
ExitCode CreateTest(const run::TestRequest& request, const CommonOptions& common);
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
    const CommonOptions& common, run::TableLookup lookup = run::TableLookup::kLastKnown,
    bool may_start_branch = false);
// Asks on the terminal whether to do this, as in "delete a.b", and throws unless the answer is yes.
void Confirm(const std::string& action);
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
