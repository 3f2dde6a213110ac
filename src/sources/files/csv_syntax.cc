#include "sources/files/csv_syntax.h"

#include <algorithm>

namespace silt::sources::files {

size_t CsvSyntax::SkipPadding(std::string_view text, size_t at) const {
  while (at < text.size() && text[at] == ' ' && delimiter != ' ') {
    ++at;
  }
  return at;
}

size_t CsvSyntax::FindClosingQuote(std::string_view text, size_t opening) const {
  for (size_t at = opening + 1; at < text.size(); ++at) {
    if (text[at] == escape && at + 1 < text.size() &&
        (text[at + 1] == quote || text[at + 1] == escape)) {
      ++at;
    } else if (text[at] == quote) {
      return at;
    }
  }
  return std::string_view::npos;
}

size_t CsvSyntax::FindEnd(std::string_view text, size_t start, bool is_last) const {
  constexpr size_t kNowhere = std::string_view::npos;
  const auto end_of_line = [&](size_t from) {
    return std::min(text.find('\n', from), is_last ? text.size() : kNowhere);
  };
  const size_t first_end = end_of_line(start);
  size_t end = first_end;
  for (size_t at = start; quote != '\0' && end != kNowhere;) {
    const size_t opening = text.substr(0, end).find(quote, at);
    if (opening == kNowhere) {
      break;
    }
    // A quote counts only at the start of a cell.
    size_t before = opening;
    while (before > start && text[before - 1] == ' ' && delimiter != ' ') {
      --before;
    }
    if (before > start && text[before - 1] != delimiter) {
      at = opening + 1;
      continue;
    }
    const size_t closing = FindClosingQuote(text, opening);
    if (closing == kNowhere) {
      return is_last ? first_end : kNowhere;
    }
    at = SkipPadding(text, closing + 1);
    if (at < text.size() && text[at] != delimiter && text[at] != '\n' && text[at] != '\r') {
      return first_end;
    }
    end = closing < end ? end : end_of_line(closing);
  }
  return end;
}

const char* CsvSyntax::SplitCells(std::string_view record, std::vector<std::string_view>& cells,
                                  std::string& unquoted) const {
  cells.clear();
  unquoted.clear();
  // Cells point into it, so it must not move.
  unquoted.reserve(record.size());
  for (size_t at = 0; at <= record.size(); ++at) {
    const size_t first = SkipPadding(record, at);
    if (first == record.size() || record[first] != quote || quote == '\0') {
      const size_t start = skips_spaces ? first : at;
      at = std::min(record.find(delimiter, first), record.size());
      cells.emplace_back(record.begin() + start, at - start);
      continue;
    }
    const size_t closing = FindClosingQuote(record, first);
    if (closing == std::string_view::npos) {
      return "a quote is opened and never closed";
    }
    std::string_view cell = record.substr(first + 1, closing - first - 1);
    if (cell.find(escape) != std::string_view::npos || cell.find('\r') != std::string_view::npos) {
      const size_t start = unquoted.size();
      for (size_t i = 0; i < cell.size(); ++i) {
        const char next = i + 1 < cell.size() ? cell[i + 1] : '\0';
        // A line break inside a cell reads the same whichever system saved the file.
        i += (cell[i] == escape && (next == quote || next == escape)) ||
                     (cell[i] == '\r' && next == '\n')
                 ? 1
                 : 0;
        unquoted += cell[i];
      }
      cell = std::string_view(unquoted).substr(start);
    }
    cells.push_back(cell);
    at = SkipPadding(record, closing + 1);
    if (at < record.size() && record[at] != delimiter) {
      return "there is text after a closing quote (if a backslash escapes quotes, set escape '\\')";
    }
  }
  return nullptr;
}

}  // namespace silt::sources::files
