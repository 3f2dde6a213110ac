#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/records/options.h"

namespace silt::sources::debezium {
class ChangeEnvelope;
}  // namespace silt::sources::debezium

namespace silt::sources::files {

// No file is named as kDmsRows, which is the stand-in for a Parquet file of AWS DMS.
enum class Format : uint8_t {
  kJson,
  kCsv,
  kParquet,
  kAvro,
  kText,
  kWorkbook,
  kXml,
  kArchive,
  kDmsRows
};
enum class OnChange : uint8_t { kReload, kIgnore };
enum class Cleaning : uint8_t { kOff, kArchive, kDelete };

// The options of FILES. What is not set is detected for each file.
struct Options : records::Options {
  std::string path;
  std::optional<Format> format;

  std::optional<int64_t> max_files_per_batch;
  std::optional<int64_t> max_bytes_per_batch;
  std::optional<OnChange> on_change;

  Cleaning cleaning = Cleaning::kOff;
  std::string archive_path;
  int64_t retention_ms = 0;

  std::optional<std::string> encoding;  // As iconv names it.
  std::optional<char> delimiter;
  char quote = '"';  // NUL for none.
  char escape = '"';
  bool states_quoting = false;
  std::optional<bool> has_header;
  std::optional<int64_t> skip_lines;
  std::vector<std::string> null_values;
  bool keeps_empty_rows = false;  // For a seed. In a snapshot they would have no key.
  std::optional<std::string> sheet;
  std::optional<std::string> row_tag;

  // The envelope, if it is that of AWS DMS.
  std::shared_ptr<const debezium::ChangeEnvelope> dms;
  // The names for its CSV files without a header: those that all have, and those that may follow.
  std::vector<std::string> columns;
  std::vector<std::string> added_columns;

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

}  // namespace silt::sources::files
