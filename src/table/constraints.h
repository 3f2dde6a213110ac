#pragma once

#include <string>

#include "table/change.h"

namespace silt::table {

// `query`, which gives the table's columns, made to fail on the first row that breaks a NOT NULL,
// an invariant, a CHECK constraint, a length limit or a generated column's expression.
std::string Checked(engine::Session& session, const lake::Metadata& metadata,
                    const std::string& query);

// Rows from `from`, which is SQL to follow FROM, as the table's columns. `values` holds SQL for
// some of them, by the table's spelling of their names. The others are generated, get their
// default, or are NULL.
std::string CompleteRows(engine::Session& session, const schema::Schema& schema,
                         const std::map<std::string, std::string>& values, const std::string& from);

// The rows of `query` as the table's columns, matched by name. It fails on a value that its column
// would round.
std::string RowsByName(engine::Session& session, const schema::Schema& schema,
                       const schema::Schema& query_columns, const std::string& query);

// SQL for `value` as it would be read back: an empty text in a partition column is NULL.
std::string AsStored(const lake::Metadata& metadata, const schema::Field& column,
                     const std::string& value);

// RowsByName with such values, for rows that are to be compared with those of the change's table.
std::string RowsAsStored(const Change& change, const schema::Schema& schema,
                         const schema::Schema& query_columns, const std::string& query);

// Throws if `query`, which gives one value, has a struct field that the column lacks. DuckDB's cast
// would drop it.
void CheckFieldsFit(engine::Session& session, const schema::Field& column,
                    const std::string& query);

bool IsGenerated(const schema::Field& column);

}  // namespace silt::table
