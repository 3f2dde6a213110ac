#pragma once

#include <string>
#include <string_view>

namespace silt::sources::files {

// What a cell's number format says of its number. A workbook stores dates and times as days.
struct CellFormat {
  bool has_date = false;
  bool has_time = false;
  size_t least_digits = 0;  // As 00000 asks for a postal code.

  // One of those that ECMA-376 numbers below 164.
  static CellFormat BuiltIn(int64_t id);
  static CellFormat Read(std::string_view code);

  // The stored number as text: in ISO 8601 if it is a time, and never rounded for show.
  std::string Spell(std::string_view stored, bool counts_from_1904) const;
};

}  // namespace silt::sources::files
