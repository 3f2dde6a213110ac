#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/source.h"

namespace silt::sources::files {

enum class Format : uint8_t { kJson, kCsv, kParquet, kAvro, kText };
enum class Evolution : uint8_t { kAddNewColumns, kRescue, kFail, kNone };
enum class OnChange : uint8_t { kReload, kIgnore };
enum class Cleaning : uint8_t { kOff, kArchive, kDelete };
enum class Encoding : uint8_t { kUtf8, kUtf16Le, kUtf16Be, kWindows1252 };
enum class DateOrder : uint8_t { kDayFirst, kMonthFirst };

struct Hint {
  std::vector<std::string> path;  // Through fields, "element", "key" and "value".
  delta::DataType type;
};

// The options of FILES. What is not set is detected for each file.
struct Options {
  std::string path;
  std::optional<Format> format;

  std::vector<Hint> hints;
  bool infers_types = true;
  Evolution evolution = Evolution::kAddNewColumns;

  std::optional<int64_t> max_files_per_batch;
  std::optional<int64_t> max_bytes_per_batch;
  bool quarantines = false;
  std::optional<OnChange> on_change;

  Cleaning cleaning = Cleaning::kOff;
  std::string archive_path;
  int64_t retention_ms = 0;

  std::optional<Encoding> encoding;
  std::optional<DateOrder> date_order;
  std::optional<char> delimiter;
  char quote = '"';  // NUL for none.
  char escape = '"';
  std::optional<bool> has_header;
  std::optional<int64_t> skip_lines;
  std::optional<bool> decimal_comma;
  std::vector<std::string> null_values;

  static Options Read(const project::Clause& clause, const Consumer& consumer);
};

// By the name's ending, before any .gz or .zst.
std::optional<Format> FormatOfName(std::string_view name);

}  // namespace silt::sources::files
