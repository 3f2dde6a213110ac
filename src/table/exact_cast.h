#pragma once

#include <string>

#include "schema/types.h"

namespace silt::table {

enum class Rounding : uint8_t {
  kNone,
  // SQL's assignment rounds to a column's scale, and takes a long fraction as a floating-point
  // number. Whole numbers and amounts must still keep their digits.
  kAsInSql,
};

// SQL for `value`, of type `from`, that fails where the cast to the column's type would change it.
std::string UnlessChangedByCast(const std::string& value, const schema::DataType& from,
                                const schema::Field& column, Rounding rounding);

}  // namespace silt::table
