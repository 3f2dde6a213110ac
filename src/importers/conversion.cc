#include "importers/conversion.h"

#include <algorithm>

#include "base/strings.h"
#include "storage/path.h"

namespace silt::importers {

bool ProjectFolder::Has(std::string_view file) const {
  const auto info = storage_.Stat(storage::Resolve(folder_, file));
  return info && !info->is_folder;
}

std::string ProjectFolder::Bytes(std::string_view file) const {
  return storage_.ReadAll(storage::Resolve(folder_, file));
}

std::string ProjectFolder::Text(std::string_view file) const {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string text = ReplaceAll(Bytes(file), "\r\n", "\n");
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::vector<std::string> ProjectFolder::Files(std::string_view folder,
                                              const std::vector<std::string>& endings) const {
  const std::string root = storage::Resolve(folder_, folder);
  const auto wants = [&](std::string_view path, bool is_folder) {
    const auto ends = [&](const std::string& ending) { return Lower(path).ends_with(ending); };
    return !storage::NameOf(path).starts_with('.') &&
           (is_folder || std::ranges::any_of(endings, ends));
  };
  std::vector<std::string> files;
  const auto visit = [&](std::string_view path, const storage::FileInfo& /*info*/) {
    files.push_back(storage::Relative(folder_, storage::JoinPath(root, path)));
  };
  storage_.Walk(root, {.wants = wants, .visit = visit});
  std::ranges::sort(files);
  return files;
}

void Conversion::List(const Place& place, std::string problem, std::string remedy) {
  notes.push_back({place, std::move(problem), std::move(remedy)});
}

void Conversion::ListOnce(const Place& place, std::string problem, std::string remedy) {
  if (said_once.insert(problem).second) {
    List(place, std::move(problem), std::move(remedy));
  }
}

project::Scope Conversion::TrialScope() const {
  project::Scope scope;
  for (const auto& [key, variable] : variables) {
    scope.variables[key] = {ReplaceAll(variable.value, "${", "{"), variable.is_text};
  }
  return scope;
}

void Conversion::Add(ConvertedModel model) {
  const std::string stem = model.file.substr(0, model.file.rfind('.'));
  for (int number = 2; std::ranges::count(models, model.file, &ConvertedModel::file) > 0;
       ++number) {
    model.file = fmt::format("{}_{}.sql", stem, number);
  }
  models.push_back(std::move(model));
}

}  // namespace silt::importers
