#pragma once

#include <string>
#include <vector>

#include "base/hash.h"
#include "sources/databases/lines.h"
#include "table/progress.h"

namespace silt::sources::databases {

// Digests of the rows above a cursor's floor that have been loaded, so that reading them again
// repeats none. Equal rows are counted.
class SeenRows {
 public:
  // `identity` names the columns that tell rows apart from now on. If `must_recognize`, it throws
  // where earlier rows cannot be told any more.
  SeenRows(const lake::TablePtr& table, const Json& marks, const Columns& columns,
           std::vector<std::string> identity, bool must_recognize);

  // The columns by which the rows in these marks were told apart.
  static std::vector<std::string> ColumnsIn(const Json& marks);

  bool empty() const { return before_.empty(); }
  // Whether this copy of the row has been loaded before.
  bool Take(const std::vector<std::string_view>& fields);
  void Remember(const std::vector<std::string_view>& fields);
  // Writes what was remembered, and gives the name of that state file if there is one.
  std::optional<std::string> Save(table::Change& change, Json& marks);

 private:
  Digest DigestOf(const std::vector<std::string_view>& fields, const std::vector<size_t>& indexes);

  std::vector<std::string> identity_;
  std::vector<size_t> old_indexes_;
  std::vector<size_t> new_indexes_;
  std::vector<Digest> before_;   // Sorted.
  std::vector<uint32_t> taken_;  // At the first of equal digests, how many of them.
  std::vector<Digest> after_;
  std::string buffer_;
};

}  // namespace silt::sources::databases
