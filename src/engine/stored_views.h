#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lake/catalog.h"

namespace silt::engine {

struct ViewDefinition {
  lake::TableName name;
  std::string query;
};

// The views that CREATE VIEW has stored in a warehouse. Names ignore letter case. Any thread may
// call it, and several processes may write at once: the last definition wins.
class StoredViews {
 public:
  StoredViews(storage::Storage& storage, const std::string& warehouse);

  std::optional<ViewDefinition> Find(const lake::TableName& name) const;
  std::vector<lake::TableName> List() const;
  // Readers see the old definition or the new one, also after a power failure.
  void Store(const ViewDefinition& view) const;
  void Drop(const lake::TableName& name) const;

 private:
  std::string FolderOf(const lake::TableName& name) const;
  // The numbers of the definitions in that folder, in rising order.
  std::vector<int64_t> NumbersIn(const std::string& folder) const;

  storage::Storage& storage_;
  std::string folder_;
};

}  // namespace silt::engine
