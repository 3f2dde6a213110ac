#pragma once

#include <memory>
#include <string>
#include <vector>

#include "project/options.h"
#include "table/change.h"

// A kind says how the rows of a model's query reach its table.
namespace silt::kinds {

struct Traits {
  bool stores_rows = true;
  // Each run gives all the rows, and the table is emptied for them.
  bool replaces_table = false;
  // It changes rows in place, by key. It applies change rows and does not store their two columns.
  bool is_keyed = false;
};

struct Rows {
  std::string query;
  delta::Schema columns;
  bool are_changes = false;
};

class Kind {
 public:
  virtual ~Kind() = default;

  virtual Traits traits() const = 0;
  // Throws UsageError if an option names a column that the query does not give.
  virtual void CheckColumns(const delta::Schema& /*columns*/) const {}
  // The table already has all of the columns. Says in `operation` what DESCRIBE HISTORY shows.
  virtual table::RowCounts Write(table::Change& change, const Rows& rows,
                                 delta::Operation& operation) const = 0;
  // The columns that compaction keeps files sorted by.
  virtual std::vector<std::string> sort_columns() const { return {}; }
};

// Throws UsageError if the clause is wrong.
std::unique_ptr<Kind> MakeKind(const project::Clause& clause);

std::unique_ptr<Kind> MakeAppend(const project::Clause& clause);
std::unique_ptr<Kind> MakeFull(const project::Clause& clause);
std::unique_ptr<Kind> MakeUniqueKey(const project::Clause& clause);
std::unique_ptr<Kind> MakeView(const project::Clause& clause);

}  // namespace silt::kinds
