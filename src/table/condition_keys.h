#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/index/locate.h"

// Finds the keys that a user's condition asks for, so that an index can serve the statement. Only
// plain forms are recognized, and any other condition scans the table.
namespace silt::table {

// The table's columns that these expressions may read. Nothing if they take whole rows.
std::optional<std::vector<std::string>> ColumnsReadBy(const schema::Schema& schema,
                                                      const std::string& alias,
                                                      const std::vector<std::string>& expressions);

// Pairs of a column of the target and one of the source that MERGE's condition requires to be
// equal.
std::vector<std::pair<std::string, std::string>> JoinKeys(const std::string& condition,
                                                          const schema::Schema& target,
                                                          const std::string& target_alias,
                                                          const schema::Schema& source,
                                                          const std::string& source_alias);

struct KeyedCondition {
  // The same, but for a subquery that gives the keys, which has been run into `keys`.
  std::string condition;
  engine::Lookup lookup;  // Without keys if there are none.
  engine::Relation keys;
};

// For a condition that requires `column IN (...)`, or columns that equal constants.
KeyedCondition FindKeys(engine::Session& session, const schema::Schema& schema,
                        const std::string& alias, const std::string& condition);

}  // namespace silt::table
