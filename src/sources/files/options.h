#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/records/options.h"

namespace silt::sources::files {

enum class Format : uint8_t { kJson, kCsv, kParquet, kAvro, kText };
enum class OnChange : uint8_t { kReload, kIgnore };
enum class Cleaning : uint8_t { kOff, kArchive, kDelete };
enum class Encoding : uint8_t { kUtf8, kUtf16Le, kUtf16Be, kWindows1252 };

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

  std::optional<Encoding> encoding;
  std::optional<char> delimiter;
  char quote = '"';  // NUL for none.
  char escape = '"';
  std::optional<bool> has_header;
  std::optional<int64_t> skip_lines;
  std::vector<std::string> null_values;
  bool keeps_empty_rows = false;  // For a seed. In a snapshot they would have no key.

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

// By the name's ending, before any .gz or .zst.
std::optional<Format> FormatOfName(std::string_view name);

}  // namespace silt::sources::files
