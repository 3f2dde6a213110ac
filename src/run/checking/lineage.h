#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/workspace.h"

namespace silt::run {

// A column of a model or table, or of what a source outside the warehouse gives.
struct ColumnRef {
  std::string table;  // For such a source, as in FILES 'landing'.
  std::string column;
  bool is_outside = false;

  // As in bronze.orders.amount.
  std::string ToString() const;
  auto operator<=>(const ColumnRef&) const = default;
};

// What one model makes of the columns that it reads directly.
struct ModelLineage {
  schema::Schema columns;  // Those of its table.
  // Whether their types rest on no guess about its inputs.
  bool has_known_types = false;
  std::map<std::string, std::set<ColumnRef>> feeds;  // By the column's name in lower case.
  std::set<ColumnRef> conditions;                    // Those that decide which rows it has.
  std::optional<std::string>
      fault;  // Why none of that can be told. The columns may still be known.
};

struct LineageEdge {
  ColumnRef from;
  ColumnRef to;
  bool is_condition = false;  // Whether it only decides which rows there are.
};

// Traces columns through the bound queries of a project. It needs no built table, but the columns
// of an outside source are known only from the model's last run, or from the names in its query.
class Lineage {
 public:
  // Columns in lower case, by the name of their stored table.
  using ColumnsByTable = std::map<std::string, std::set<std::string>>;

  explicit Lineage(Workspace& workspace) : workspace_(workspace) {}

  const ModelLineage& Of(const Step& step);
  // Those that lead to the model's columns, in the order of these.
  std::vector<LineageEdge> EdgesInto(const Step& step, bool with_conditions);
  // Of a model or another table. Empty if they are unknown.
  schema::Schema ColumnsOf(const engine::TableName& table);
  // All that the model's rows depend on, through views. Nothing if that cannot be told.
  std::optional<ColumnsByTable> ColumnsRead(const Step& step);

 private:
  Workspace& workspace_;
  std::map<const Step*, ModelLineage> known_;
};

// `known` with the fewest further names from the query with which `binds` holds, as columns of
// NULL. Nothing if there are none such. `others` are the columns of its other tables.
std::optional<schema::Schema> WithNeededColumns(
    schema::Schema known, const std::string& query, const schema::Schema& others,
    const std::function<bool(const schema::Schema&)>& binds);

}  // namespace silt::run
