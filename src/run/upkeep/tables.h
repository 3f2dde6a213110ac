#pragma once

#include <set>
#include <string>
#include <vector>

#include "run/workspace.h"

namespace silt::run {

// A table of the warehouse that exists.
struct ProjectTable {
  engine::TableName name;
  lake::TablePtr table;
  // The model that writes it, or whose quarantine it is. Null for a table that statements write.
  const Step* step = nullptr;
  bool is_quarantine = false;

  bool is_model() const { return step != nullptr && !is_quarantine; }
};

struct TableSelection {
  std::vector<ProjectTable> tables;  // Each after those that it is made from.
  std::set<std::string> models;      // Also those without a table.
  // All tables of the warehouse that no model of the project writes.
  std::vector<engine::TableName> others;
};

// What the selectors name, or all if there are none. A model brings its quarantine table. A table
// that a model outside the project has written must be named in full, and one outside the warehouse
// by its path. Throws UsageError.
TableSelection SelectTables(Workspace& workspace, const std::vector<std::string>& selectors);

// The stored tables that the model reads, also through views.
std::vector<engine::TableName> TablesReadBy(Workspace& workspace, const Step& step);

}  // namespace silt::run
