#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/records/options.h"

namespace silt::sources::files {

enum class Format : uint8_t { kJson, kCsv, kParquet, kAvro, kText, kWorkbook, kXml, kArchive };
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

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

}  // namespace silt::sources::files
