#include "sources/files/csv_syntax.h"

#include <algorithm>

namespace silt::sources::files {

namespace {

// Text that was translated for Windows twice has two carriage returns before each line feed.
size_t ReturnsBeforeFeed(std::string_view text) {
  const size_t count = text.starts_with("\r\r") ? 2 : 1;
  return text.substr(count).starts_with('\n') ? count : 0;
}

}  // namespace

bool CsvSyntax::HasLoneReturn(std::string_view text) {
  for (size_t at = text.find('\r'); at != std::string_view::npos; at = text.find('\r', at + 1)) {
    if (ReturnsBeforeFeed(text.substr(at)) == 0) {
      return true;
    }
  }
  return false;
}

size_t CsvSyntax::FindLineEnd(std::string_view text, size_t start, bool is_last) const {
  const size_t nowhere = is_last ? text.size() : std::string_view::npos;
  if (!has_lone_returns) {
    return std::min(text.find('\n', start), nowhere);
  }
  const size_t end = std::min(text.find_first_of("\r\n", start), nowhere);
  if (end >= text.size() || text[end] == '\n') {
    return end;
  }
  const size_t returns = ReturnsBeforeFeed(text.substr(end));
  return returns == 0 && !is_last && end + 2 >= text.size() ? nowhere : end + returns;
}

bool CsvSyntax::IsWholeRow(std::string_view line) const {
  return bare_tabs > 0 && std::cmp_equal(std::ranges::count(line, '\t'), bare_tabs);
}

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
  const auto end_of_line = [&](size_t from) { return FindLineEnd(text, from, is_last); };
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
    // The next line of a cell would not have the tabs of a row.
    if (IsWholeRow(text.substr(start, first_end - start)) && first_end < text.size()) {
      const size_t next_end = end_of_line(first_end + 1);
      if (next_end == kNowhere) {
        return kNowhere;
      }
      if (IsWholeRow(text.substr(first_end + 1, next_end - first_end - 1))) {
        return first_end;
      }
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
  const char* fault = SplitQuoted(record, cells, unquoted);
  if (bare_tabs > 0 && (fault != nullptr || cells.size() <= bare_tabs) && IsWholeRow(record)) {
    return CsvSyntax{.delimiter = '\t', .quote = '\0'}.SplitQuoted(record, cells, unquoted);
  }
  return fault;
}

const char* CsvSyntax::SplitQuoted(std::string_view record, std::vector<std::string_view>& cells,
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
    if (cell.find(escape) != std::string_view::npos) {
      const size_t start = unquoted.size();
      for (size_t i = 0; i < cell.size(); ++i) {
        const char next = i + 1 < cell.size() ? cell[i + 1] : '\0';
        i += cell[i] == escape && (next == quote || next == escape) ? 1 : 0;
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
