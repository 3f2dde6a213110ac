#pragma once

#include <cstdint>
#include <optional>

#include "table/change.h"

// Changes a table's schema so that it can hold rows of another.
namespace silt::table {

class NoWiderTypeError : public Error {
 public:
  using Error::Error;
};

// The columns as a new table stores them. One that is known only to be NULL becomes text, until
// values of another type arrive.
schema::Schema Storable(schema::Schema columns);

// Whether a column of type `stored` takes a value of type `incoming` as it is.
bool Holds(const schema::DataType& stored, const schema::DataType& incoming);

// Throws if a column that orders rows has held numbers and now holds text, where 10 comes before 9.
void CheckOrdersAlike(const std::string& name, const schema::DataType& stored,
                      const schema::DataType& incoming);

// Appends the fields of `incoming` that `stored` lacks, at any depth. Returns their names.
std::vector<std::string> AddMissingFields(schema::Schema& stored, const schema::Schema& incoming);

// Widens the table's types as far as is needed for it to take `incoming` without loss. Throws
// NoWiderTypeError if there is no such type. Whole numbers
// become text only if `numbers_may_become_text`.
void WidenToHold(Change& change, const schema::Schema& incoming, bool numbers_may_become_text);

// How `incoming` differs from `stored`, as in "adds the column a". A column known only to be NULL
// may have any type.
std::vector<std::string> SchemaDifferences(const schema::Schema& stored,
                                           const schema::Schema& incoming);

// Gives the table's columns the types that they have in `incoming` and, if `drops`, drops those
// that it lacks. That rewrites the files.
void SyncColumns(Change& change, const schema::Schema& incoming, bool drops);

// Gives the table these types for its fields. It does so by type widening if the table has that
// switched on and it suffices, and else by rewriting the files.
void Retype(Change& change, schema::Schema schema);

}  // namespace silt::table
