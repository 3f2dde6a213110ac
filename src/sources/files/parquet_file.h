#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/files/scratch_file.h"
#include "sources/files/thrift.h"

namespace silt::sources::files {

// What DuckDB does not do with a Parquet file. Its calls throw FileError.
class ParquetFile {
 public:
  // A column that holds values, and no other columns.
  struct Leaf {
    // If it is a decimal of over 38 digits, which the copy holds as plain bytes.
    std::optional<int16_t> wide_scale;
    // Whether its statistics show that a double holds each of its 64-bit integers.
    bool fits_double = false;
    int64_t fixed_bytes = 0;  // The size of each value, if it is a fixed array of bytes.
    bool is_repeated = false;
    bool is_optional = false;
  };

  explicit ParquetFile(std::unique_ptr<storage::ReadableFile> file);
  ParquetFile(const ParquetFile&) = delete;
  ParquetFile& operator=(const ParquetFile&) = delete;
  ~ParquetFile() = default;

  // In the order of the schema.
  const std::vector<Leaf>& leaves() const { return leaves_; }
  // If its pages have checksums.
  void CheckPages() const;
  // Whether DuckDB would refuse or misread it, as it does wide decimals, maps without values, and
  // byte arrays in the encoding BYTE_STREAM_SPLIT.
  bool needs_copy() const { return needs_copy_; }
  void WriteCopy(ScratchFile& copy);

 private:
  size_t ReadElement(size_t index, Leaf above, int depth);
  void ReadChunks();
  std::string ReadChunk(const Thrift& chunk, int64_t most_bytes = INT64_MAX) const;
  std::string Unsplit(const Thrift& chunk, const Leaf& leaf) const;

  std::unique_ptr<storage::ReadableFile> file_;
  int64_t data_bytes_ = 0;
  std::string footer_bytes_;
  Thrift footer_;
  std::vector<Leaf> leaves_;
  bool needs_copy_ = false;
};

}  // namespace silt::sources::files
