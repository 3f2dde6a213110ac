#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/embedded.h"
#include "cli/replica_project.h"
#include "storage/path.h"

namespace silt::cli {
namespace {

std::string ShellWord(const std::string& word) {
  return storage::PercentEncode(word, "-_./") == word
             ? word
             : "'" + ReplaceAll(word, "'", R"('\'')") + "'";
}

// Returns their names.
template <typename Files>
std::vector<std::string> WriteProject(const std::string& folder, const Files& files) {
  const std::string root = AbsolutePath(folder);
  std::vector<std::string> names;
  for (const auto& [name, text] : files) {
    if (AllStorage()->Stat(storage::JoinPath(root, name))) {
      throw UsageError("{} exists already, and silt init overwrites nothing. Name a new folder.",
                       storage::JoinPath(folder, name));
    }
    names.emplace_back(name);
  }
  for (const auto& [name, text] : files) {
    AllStorage()->WriteNew(storage::JoinPath(root, name), text);
  }
  return names;
}

std::string ChangeOfFolder(const std::string& folder) {
  return AbsolutePath(folder) == AbsolutePath(".") ? ""
                                                   : fmt::format("  cd {}\n", ShellWord(folder));
}

}  // namespace

ExitCode InitFrom(const std::string& url, const std::string& folder, const CommonOptions& common) {
  const ReplicaProject made = ReplicaProject::For(url);
  const std::vector<std::string> names = WriteProject(folder, made.files);
  if (common.json) {
    Json lacks = Json::array();
    for (const auto& [what, statements, is_required] : made.readiness.lacks) {
      lacks.push_back({{"what", what}, {"statements", statements}, {"required", is_required}});
    }
    fmt::print("{}\n", ToText({{"project", AbsolutePath(folder)},
                               {"files", names},
                               {"tables", made.readiness.table_count},
                               {"variables", made.variables},
                               {"lacks", lacks}}));
    return ExitCode::kDone;
  }
  fmt::print("Wrote a project to {} that replicates {}.\n", AbsolutePath(folder),
             Counted(made.readiness.table_count, "table"));
  for (const auto& [what, statements, is_required] : made.readiness.lacks) {
    fmt::print("\n{}{}\n", what, statements.empty() ? "" : ". Have an administrator run:");
    for (const std::string& statement : statements) {
      fmt::print("  {};\n", statement);
    }
  }
  fmt::print("\nNext:\n\n{}", ChangeOfFolder(folder));
  for (const std::string& variable : made.variables) {
    fmt::print("  export {}=...    # silt keeps no secret in a file\n", variable);
  }
  fmt::print("  silt run\n");
  return ExitCode::kDone;
}

ExitCode Init(const std::string& folder, const CommonOptions& common) {
  const std::string root = AbsolutePath(folder);
  const std::vector<std::string> names = WriteProject(folder, EmbeddedFiles());
  if (common.json) {
    fmt::print("{}\n", ToText({{"project", root}, {"files", names}}));
    return ExitCode::kDone;
  }
  fmt::print(
      "Wrote an example project to {}. Next:\n\n{}"
      "  silt run                                      # loads landing/ into three tables\n"
      "  silt sql \"SELECT * FROM gold.daily_revenue\"\n"
      "  cp later/* landing/ && silt run               # loads only what is new\n",
      root, ChangeOfFolder(folder));
  return ExitCode::kDone;
}

}  // namespace silt::cli
