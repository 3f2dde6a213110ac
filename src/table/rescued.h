#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/session.h"

// Values that are NULL because they did not fit their columns.
namespace silt::table {

// Where a source keeps them.
inline constexpr const char* kRescuedColumn = "_rescued_data";

struct RescuedRows {
  std::string condition;  // SQL over the columns of the rows.
  std::string column;
  std::string remedy;

  // Some values of kRescuedColumn among `rows`, for a message.
  std::string Examples(engine::Session& session, const std::string& rows) const;
};

// Those of `rows` in which one of these values was rescued, by column. There are none if the values
// include kRescuedColumn, since whoever reads that has seen to them.
std::vector<RescuedRows> FindRescued(engine::Session& session, const schema::Schema& columns,
                                     const std::string& rows,
                                     const std::set<engine::SourceValue>& values);

// Throws if one of `keys`, a list of expressions, is made from one, since such rows would be
// merged.
void RefuseRescuedKeys(engine::Session& session, const std::string& keys,
                       const schema::Schema& columns, const std::string& rows);

}  // namespace silt::table
