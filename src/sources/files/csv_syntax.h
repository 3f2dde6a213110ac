#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sources/files/options.h"

namespace silt::sources::files {

struct CsvSyntax {
  char delimiter = ',';
  char quote = '"';
  char escape = '"';
  bool skips_spaces = false;  // After each delimiter.

  // Where the record at `start` ends: at its line break, at the end of the last text, or nowhere
  // yet. One whose quotes are broken ends with its first line, so that it swallows no other.
  size_t FindEnd(std::string_view text, size_t start, bool is_last) const;
  // Gives the record's cells, which point into it or into `unquoted`. Returns what is wrong with
  // the record, or null.
  const char* SplitCells(std::string_view record, std::vector<std::string_view>& cells,
                         std::string& unquoted) const;

 private:
  size_t SkipPadding(std::string_view text, size_t at) const;
  size_t FindClosingQuote(std::string_view text, size_t opening) const;
};

// How one file is written.
struct CsvDialect {
  CsvSyntax syntax;
  std::vector<std::string>
      columns;         // An empty name stands for a cell that the header leaves blank.
  std::string header;  // As written.
  size_t data_offset = 0;

  // From the start of the file's text. Throws FileError if the header cannot be told.
  static CsvDialect Detect(std::string_view text, bool is_all, const Options& options,
                           const delta::Schema& known_columns);
};

}  // namespace silt::sources::files
