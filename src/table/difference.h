#pragma once

#include <functional>
#include <string>

#include "table/change.h"

// Changes a table as a bag of rows, with no key, writing only what differs.
namespace silt::table {

// The table lacks rows that a difference takes away.
class RowsNotThere : public Error {
 public:
  using Error::Error;
};

// For each row of `removed`, as many equal ones of `stored` as its weight is below 0. Both are SQL
// to follow FROM, and the first has a __silt_id for each row. Throws RowsNotThere.
RowsByFile FindCopies(engine::Session& session, const std::vector<std::string>& columns,
                      const std::string& stored, const std::string& removed);

// Rows to add to a table and to take from it. Queries give the table's columns by name and type.
class Difference {
 public:
  // `weighted` also gives kWeightColumn. Equal rows are summed up if there may be removals.
  Difference(Change& change, const std::string& weighted, bool has_removals);
  // What turns `old_rows`, which are among the table's, into `new_rows`.
  static Difference Between(Change& change, const std::string& new_rows,
                            const std::string& old_rows);

  // Adds only the rows that `admit` gives of them, and takes away only those that meet the
  // condition.
  void Screen(const std::function<std::string(const std::string&)>& admit,
              const std::string& condition);
  // Throws RowsNotThere, having changed nothing.
  RowCounts Apply();

 private:
  RowsByFile FindRemoved() const;

  Change* change_;
  std::vector<std::string> names_;
  engine::Relation rows_;
  int64_t count_ = 0;
  bool has_removals_;
  std::string added_;
  std::string is_removed_;
};

// Makes the table's rows those of the query.
RowCounts MakeEqual(Change& change, const std::string& query);

}  // namespace silt::table
