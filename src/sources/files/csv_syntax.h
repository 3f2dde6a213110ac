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

  bool has_lone_returns = true;  // False promises that each line ends with a line feed.
  // If not 0, how many tabs each line has in a file whose quotes may be only text.
  size_t bare_tabs = 0;

  // Whether a carriage return in the text may end a line by itself.
  static bool HasLoneReturn(std::string_view text);
  // Where the line ends, as FindEnd says for a record.
  size_t FindLineEnd(std::string_view text, size_t start, bool is_last) const;
  // Where the record at `start` ends: at its line break, at the end of the last text, or nowhere
  // yet. One whose quotes are broken ends with its first line, so that it swallows no other.
  size_t FindEnd(std::string_view text, size_t start, bool is_last) const;
  // Gives the record's cells, which point into it or into `unquoted`. Returns what is wrong with
  // the record, or null.
  const char* SplitCells(std::string_view record, std::vector<std::string_view>& cells,
                         std::string& unquoted) const;

 private:
  bool IsWholeRow(std::string_view line) const;
  const char* SplitQuoted(std::string_view record, std::vector<std::string_view>& cells,
                          std::string& unquoted) const;
  size_t SkipPadding(std::string_view text, size_t at) const;
  size_t FindClosingQuote(std::string_view text, size_t opening) const;
};

// How one file is written.
struct CsvDialect {
  CsvSyntax syntax;
  std::vector<std::string>
      columns;                      // An empty name stands for a cell that the header leaves blank.
  std::vector<std::string> header;  // Its cells, as CleanName gives them.
  size_t data_offset = 0;

  // From the start of the file's text. Throws FileError if the header cannot be told.
  static CsvDialect Detect(std::string_view text, bool is_all, const Options& options,
                           const schema::Schema& known_columns, size_t sheet_width = 0);
};

// Without stray spaces and byte-order marks.
std::string CleanName(std::string_view cell);
// Whether the cell is a number or a date.
bool IsValue(const std::string& cell);
// Whether the line is only drawn, as ---,----- is.
bool IsRule(std::string_view line);

}  // namespace silt::sources::files
