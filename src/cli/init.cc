#include "base/strings.h"
#include "cli/commands.h"
#include "cli/embedded.h"
#include "storage/path.h"

namespace silt::cli {
namespace {

std::string ShellWord(const std::string& word) {
  return storage::PercentEncode(word, "-_./") == word
             ? word
             : "'" + ReplaceAll(word, "'", R"('\'')") + "'";
}

}  // namespace

ExitCode Init(const std::string& folder, const CommonOptions& common) {
  const std::string root = AbsolutePath(folder);
  std::vector<std::string> names;
  for (const auto& [name, text] : EmbeddedFiles()) {
    if (AllStorage()->Stat(storage::JoinPath(root, name))) {
      throw UsageError("{} exists already, and silt init overwrites nothing. Name a new folder.",
                       storage::JoinPath(folder, name));
    }
    names.emplace_back(name);
  }
  for (const auto& [name, text] : EmbeddedFiles()) {
    AllStorage()->WriteNew(storage::JoinPath(root, name), text);
  }
  if (common.json) {
    fmt::print("{}\n", ToText({{"project", root}, {"files", names}}));
    return ExitCode::kDone;
  }
  fmt::print(
      "Wrote an example project to {}. Next:\n\n{}"
      "  silt run                                      # loads landing/ into three tables\n"
      "  silt sql \"SELECT * FROM gold.daily_revenue\"\n"
      "  cp later/* landing/ && silt run               # loads only what is new\n",
      root, root == AbsolutePath(".") ? "" : fmt::format("  cd {}\n", ShellWord(folder)));
  return ExitCode::kDone;
}

}  // namespace silt::cli
