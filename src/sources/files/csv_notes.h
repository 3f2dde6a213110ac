#pragma once

#include <span>
#include <string_view>

#include "sources/files/csv_syntax.h"

// Lines below a CSV file's header that are no rows. As with titles, taking a row for one would lose
// it in silence, so a line that has the cells of a row is always one.
namespace silt::sources::files {

// A comment, or an SQL client's count such as "(2 rows)".
bool IsRemark(std::string_view record);

// How many of a file's last `records` are notes on it, with the blank line that sets them apart.
size_t CountFooter(std::span<const std::string_view> records, const CsvDialect& dialect);

}  // namespace silt::sources::files
