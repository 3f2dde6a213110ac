#pragma once

#include <string>
#include <string_view>

#include "schema/types.h"

// Letter case in all of Unicode, in which the names in files match. DuckDB's own know only ASCII.
namespace silt::engine {

// As SQL's lower() gives it. Text that is no UTF-8 changes only in its ASCII letters.
std::string FoldCase(std::string_view text);
bool EqualsFolded(std::string_view a, std::string_view b);
// It prefers a field whose name differs only in ASCII letters.
const schema::Field* FindFolded(const schema::Schema& fields, std::string_view name);

}  // namespace silt::engine
