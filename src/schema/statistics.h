#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schema/data_file.h"

namespace silt::schema {

// The physical names that lead to a column through structs.
using ColumnPath = std::vector<std::string>;

// A bound exactly as the log spells it, so that no digit passes through a double.
struct Bound {
  std::string text;
  bool quoted = false;
};

// One of `count` shares of all values, by Iceberg's hash of them.
struct Bucket {
  int64_t index = 0;
  int64_t count = 1;

  bool Holds(std::string_view text) const;
  // For an integer, a date's days or a timestamp's microseconds.
  bool Holds(int64_t number) const;
};

struct ColumnStatistics {
  std::optional<Bound> min;
  std::optional<Bound> max;
  std::optional<int64_t> null_count;
  std::optional<Bucket> bucket;
};

// A data file's statistics. They count its deleted rows too.
struct Statistics {
  std::optional<int64_t> row_count;
  bool tight_bounds = true;
  std::map<ColumnPath, ColumnStatistics> columns;

  // Malformed statistics count as none.
  static Statistics Parse(std::string_view json);
  std::string ToJson() const;
};

// The rows of the file that are not deleted, if its statistics tell.
std::optional<int64_t> LiveRowCount(const DataFile& file);

}  // namespace silt::schema
