#pragma once

#include <string>
#include <vector>

#include "engine/scan/scan_spec.h"

// What an index holds for each row, and how SQL works that out.
namespace silt::engine {

// hash(bytes BLOB, seed BIGINT, is_upper BOOLEAN) gives one half of HashBytes as a BIGINT.
inline constexpr const char* kHashFunction = "__silt_hash";

// A copy of one column, or a digest of several.
struct IndexValue {
  std::vector<std::string> columns;
  bool is_digest = false;

  bool operator==(const IndexValue&) const = default;
  // Its name and type in a result.
  schema::Field FieldIn(const ScanSpec& spec) const;
  // Over the table's columns.
  std::string Sql() const;
  // Equal wherever the same data file gives the same value. Empty if the table lacks a column.
  std::string IdIn(const ScanSpec& spec) const;
};

struct IndexShape {
  // In the order of their names. With none, rows are found by their position.
  std::vector<std::string> keys;
  std::vector<IndexValue> values;

  // What the names of all indexes with these keys begin with. Empty if the table lacks one of them.
  std::string KeyIdIn(const ScanSpec& spec) const;
  // SQL for the rank and the check of the key, which `columns` give in the table's types. A single
  // integer is its own rank, so neighbours share blocks. Any other key is 96 bits of a hash.
  static std::string RankAndCheckSql(const schema::Schema& columns, int64_t seed);
};

// The rank of a row in an index without keys. `file` counts within that index.
inline constexpr int64_t kRanksPerFile = int64_t{1} << 40;

bool CanBeCopied(const schema::DataType& type);
// Floats cannot, since 0.0 and -0.0 are one key and two values.
bool CanBeKey(const schema::DataType& type);

// Equal for the same bytes with the same partition values, whichever rows are deleted.
std::string FileIdOf(const schema::DataFile& file);

}  // namespace silt::engine
