#pragma once

#include <string>

#include "lake/metadata.h"

// Columns whose values the table generates by counting.
namespace silt::table {

bool IsIdentity(const schema::Field& column);

// `query`, which gives the table's columns, with the next values in place of NULL in those columns.
// It fails on a given value that the column does not allow.
std::string WithNewIdentities(const schema::Schema& schema, const std::string& query);
// For the new versions of rows, which must bring their values along.
std::string WithKeptIdentities(const schema::Schema& schema, const std::string& query);
// Notes that so many rows have been given values.
void AdvanceIdentities(schema::Schema& schema, int64_t row_count);
// Keeps an earlier schema from giving out values again that `current` has given out.
void KeepIdentityMarks(schema::Schema& earlier, const schema::Schema& current);

}  // namespace silt::table
