#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "table/change.h"

// UPDATE and DELETE. Conditions and values are the user's SQL, over the table under `alias`.
namespace silt::table {

struct Assignment {
  std::vector<std::string> path;     // A column, then fields within it. May start with the alias.
  std::optional<std::string> value;  // Nothing stands for DEFAULT.
};

// The table's column of that name. Throws if there is none.
const schema::Field& RequireColumn(const schema::Schema& schema, std::string_view name);

// SQL for the columns of a row after the assignments, as CompleteRows takes it. With `keeps_others`
// the columns not assigned keep the value that they have under `alias`.
std::map<std::string, std::string> AssignedValues(const schema::Schema& schema,
                                                  const std::string& alias,
                                                  const std::vector<Assignment>& assignments,
                                                  bool keeps_others);

// Each returns the number of rows that met the condition.
int64_t UpdateWhere(Change& change, const std::string& alias,
                    const std::vector<Assignment>& assignments,
                    const std::optional<std::string>& condition);
int64_t DeleteWhere(Change& change, const std::string& alias,
                    const std::optional<std::string>& condition);

// The positions of the rows of `rows`, a relation of Change, that meet the condition.
RowsByFile FindRows(engine::Session& session, const engine::Relation& rows,
                    const std::string& alias, const std::optional<std::string>& condition);

}  // namespace silt::table
