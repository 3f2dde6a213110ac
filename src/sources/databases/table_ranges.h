#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "sources/databases/client.h"

namespace silt::sources::databases {

// Cuts a table into ranges that are cheap to read. A row leaves its range only by a change that the
// log shows, for as long as the basis stays the same. A bound is null at either end of the table.
class TableRanges {
 public:
  // Null if the table has no such order. `client` must outlive it.
  static std::unique_ptr<TableRanges> Of(Client& client, const Origin& origin);

  virtual ~TableRanges() = default;

  // The server's estimate.
  virtual int64_t bytes() const = 0;
  virtual Json basis() const = 0;
  // The end of a range of about that size.
  virtual Json BoundAfter(const Json& from, int64_t bytes) = 0;
  // SQL for whether a row lies between the two.
  virtual std::string Condition(const Json& from, const Json& to) = 0;
};

}  // namespace silt::sources::databases
