#include "engine/stored_views.h"

#include "base/strings.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

std::string DefinitionPath(const std::string& folder, int64_t number) {
  return fmt::format("{}/{:020}", folder, number);
}

}  // namespace

StoredViews::StoredViews(storage::Storage& storage, const std::string& warehouse)
    : storage_(storage), folder_(storage::JoinPath(warehouse, "_silt/definitions")) {}

std::string StoredViews::FolderOf(const lake::TableName& name) const {
  return storage::JoinPath(folder_, Lower(Join(name, ".")));
}

std::vector<int64_t> StoredViews::NumbersIn(const std::string& folder) const {
  std::vector<int64_t> numbers;
  for (const std::string& file : storage_.List(folder, "")) {
    if (const auto number = ParseInteger(file)) {
      numbers.push_back(*number);
    }
  }
  return numbers;
}

std::optional<ViewDefinition> StoredViews::Find(const lake::TableName& name) const {
  const std::string folder = FolderOf(name);
  for (auto numbers = NumbersIn(folder); !numbers.empty();) {
    const std::string path = DefinitionPath(folder, numbers.back());
    if (const auto text = storage_.ReadIfPresent(path)) {
      try {
        const Json stored = Json::parse(*text);
        return ViewDefinition{stored.at("name"), stored.at("query")};
      } catch (const Json::exception&) {
        throw Error("{} is damaged. Delete its folder, and create the view again.", path);
      }
    }
    // Another writer has just replaced or dropped it.
    if (const auto earlier = std::exchange(numbers, NumbersIn(folder)); earlier == numbers) {
      throw Error("{} is listed, and cannot be read", path);
    }
  }
  return std::nullopt;
}

std::vector<lake::TableName> StoredViews::List() const {
  std::vector<lake::TableName> names;
  for (const std::string& folder : storage_.List(folder_, "")) {
    if (const auto view = Find({folder})) {
      names.push_back(view->name);
    }
  }
  return names;
}

void StoredViews::Store(const ViewDefinition& view) const {
  const std::string folder = FolderOf(view.name);
  const std::string text = ToText({{"name", view.name}, {"query", view.query}});
  const std::vector<int64_t> earlier = NumbersIn(folder);
  for (int64_t number = earlier.empty() ? 0 : earlier.back() + 1;
       !storage_.PutIfAbsent(DefinitionPath(folder, number), text); ++number) {
  }
  for (const int64_t number : earlier) {
    storage_.Remove(DefinitionPath(folder, number));
  }
}

// The oldest goes first, so that a crash brings no earlier definition back.
void StoredViews::Drop(const lake::TableName& name) const {
  const std::string folder = FolderOf(name);
  for (const int64_t number : NumbersIn(folder)) {
    storage_.Remove(DefinitionPath(folder, number));
  }
  storage_.RemoveFolder(folder);
}

}  // namespace silt::engine
