#pragma once

#include <cstdint>
#include <optional>

#include "table/change.h"

// Changes a table's schema so that it can hold rows of another.
namespace silt::table {

// The columns as a new table stores them. One that is known only to be NULL becomes text, until
// values of another type arrive.
delta::Schema Storable(delta::Schema columns);

// Appends the fields of `incoming` that `stored` lacks, at any depth. Returns their names.
std::vector<std::string> AddMissingFields(delta::Schema& stored, const delta::Schema& incoming);

// Widens the table's types as far as is needed for it to take `incoming` without loss, in a commit
// of its own that changes no row. Throws if there is no such type. Whole numbers become text only
// if `numbers_may_become_text`.
void WidenToHold(engine::Engine& engine, const delta::Log& log, const delta::Schema& incoming,
                 bool numbers_may_become_text);

// Gives the table these types for its fields. It does so by type widening if the table has that
// switched on and it suffices, and else by rewriting the files.
void Retype(Change& change, delta::Schema schema);

}  // namespace silt::table
