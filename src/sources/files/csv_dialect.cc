// Finds a CSV file's delimiter and header. Taking a row for a title or a header would lose it in
// silence, so lines are passed over only on good evidence, and doubt is left to fail loudly.

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/letter_case.h"
#include "sources/files/csv_syntax.h"
#include "sources/files/input_file.h"
#include "sources/files/text_stream.h"
#include "sources/records/spelling.h"

namespace silt::sources::files {
namespace {

struct SampleRow {
  std::string_view text;
  size_t end = 0;  // Past its line break.
  std::vector<std::string> cells;
  size_t filled = 0;
};

// Years and days head the columns of a table that has one for each.
bool IsPeriod(const std::string& cell) {
  const int64_t year = ParseInteger(cell).value_or(0);
  return (year >= 1500 && year < 2200) || records::ReadMoment(cell, nullptr);
}

// The start of a file, read with one delimiter.
class Reading {
 public:
  Reading(std::string_view text, size_t start, bool is_all, CsvSyntax syntax,
          const Options& options, const schema::Schema& known, size_t least_width)
      : syntax_(syntax), known_(known) {
    constexpr size_t kSampleRows = 100;
    std::vector<std::string_view> cells;
    std::string unquoted;
    while (start < text.size() && rows_.size() < kSampleRows) {
      const size_t end = syntax.FindEnd(text, start, is_all);
      if (end == std::string_view::npos) {
        break;
      }
      SampleRow& row =
          rows_.emplace_back(text.substr(start, end - start), std::min(end + 1, text.size()));
      row.text = row.text.substr(0, row.text.find_last_not_of('\r') + 1);
      if (syntax.SplitCells(row.text, cells, unquoted) != nullptr) {
        cells = {row.text};
      }
      std::ranges::transform(cells, std::back_inserter(row.cells), CleanName);
      row.cells.resize(std::max(row.cells.size(), least_width));
      row.filled = IsRule(row.text) ? 0 : row.cells.size() - std::ranges::count(row.cells, "");
      start = row.end;
    }
    header_ = NextFilled(0);
    if (!options.skip_lines && options.has_header != false) {
      SkipTitles();
    }
  }

  const CsvSyntax& syntax() const { return syntax_; }
  const SampleRow* header() const { return header_ < rows_.size() ? &rows_[header_] : nullptr; }

  // Past the header, and the line that SQL clients draw below it.
  size_t DataOffset() const {
    const bool is_ruled = header_ + 1 < rows_.size() && IsRule(rows_[header_ + 1].text);
    return rows_[header_ + (is_ruled ? 1 : 0)].end;
  }

  // Greater for the likelier delimiter.
  std::tuple<size_t, int, size_t> Score() const {
    if (header() == nullptr) {
      return {};
    }
    const size_t width = header()->cells.size();
    int agreement = 0;
    for (size_t i = header_; i < rows_.size(); i = NextFilled(i + 1)) {
      agreement += rows_[i].cells.size() == width ? 2 : -1;
    }
    return {KnownNames(*header()), width > 1 ? std::max(agreement, 1) : 0, width};
  }

  // Whether the first row has values where the second has.
  bool LacksHeader() const {
    const size_t next = NextFilled(header_ + 1);
    const auto& cells = header()->cells;
    for (size_t i = 0; i < cells.size() && KnownNames(*header()) == 0; ++i) {
      const bool next_agrees =
          next == rows_.size() || (i < rows_[next].cells.size() && IsValue(rows_[next].cells[i]));
      if (IsValue(cells[i]) && (i == 0 || !IsPeriod(cells[i])) && next_agrees) {
        return true;
      }
    }
    return false;
  }

 private:
  size_t NextFilled(size_t index) const {
    while (index < rows_.size() && rows_[index].filled == 0) {
      ++index;
    }
    return index;
  }

  size_t KnownNames(const SampleRow& row) const {
    return std::ranges::count_if(
        row.cells, [&](const auto& cell) { return engine::FindFolded(known_, cell) != nullptr; });
  }

  bool HasKnownNames(const SampleRow& row) const {
    return row.filled > 0 && 2 * KnownNames(row) > row.filled;
  }

  // Whether the row could head those below it, with only titles above.
  bool FollowsTitles(size_t index) const {
    const SampleRow& row = rows_[index];
    const size_t next = NextFilled(index + 1);
    const bool heads_rows = next < rows_.size() && rows_[next].cells.size() == row.cells.size();
    const auto is_name = [](const std::string& cell) { return !IsValue(cell) || IsPeriod(cell); };
    if ((!heads_rows && next < rows_.size()) || IsValue(row.cells[0]) ||
        !std::ranges::all_of(row.cells, is_name)) {
      return false;
    }
    const bool heads_values = heads_rows && std::ranges::any_of(rows_[next].cells, IsValue);
    const bool is_set_apart = rows_[index - 1].filled == 0;
    // With no rows below it, it may be the last value of a file with one column.
    if (!heads_rows && (!is_set_apart || row.filled <= 2)) {
      return false;
    }
    return std::all_of(
        rows_.begin(), rows_.begin() + static_cast<ptrdiff_t>(index),
        [&](const SampleRow& above) { return IsTitle(above, row, is_set_apart, heads_values); });
  }

  // `is_set_apart` is whether a blank line comes before `row`.
  bool IsTitle(const SampleRow& above, const SampleRow& row, bool is_set_apart,
               bool heads_values) const {
    // "#id,name" is a header, where "# made on Monday" is a comment.
    const bool is_comment = above.text.starts_with("# ") ||
                            (above.text.starts_with('#') && above.filled != row.cells.size());
    if (above.filled == 0 || is_comment) {
      return true;
    }
    // A header may leave its first columns, of row labels, without names.
    const auto labels = std::span(above.cells).first(above.cells.size() - above.filled);
    if (!is_set_apart && above.cells.size() == row.cells.size() && !labels.empty() &&
        std::ranges::all_of(labels, &std::string::empty)) {
      return false;
    }
    if (above.filled == 1) {
      return row.filled > 1 && !IsValue(above.cells[0]) &&
             (is_set_apart || heads_values || row.filled > 2);
    }
    const bool is_narrower = above.filled < row.filled && above.cells.size() < row.cells.size();
    if (is_set_apart && is_narrower) {
      return true;
    }
    // As in "Sales, January" and "Date,2024-01-31".
    const std::string spaced = {syntax_.delimiter, ' '};
    const bool is_prose = above.text.find(spaced) != std::string_view::npos &&
                          row.text.find(spaced) == std::string_view::npos;
    const bool is_setting = above.filled == 2 && IsValue(above.cells[1]);
    return heads_values &&
           (is_narrower ||
            (is_set_apart && (above.filled < row.filled || is_prose || is_setting)) ||
            (2 * above.filled <= row.filled && std::ranges::none_of(above.cells, IsValue)));
  }

  void SkipTitles() {
    constexpr size_t kMostTitleLines = 30;
    const size_t limit = std::min(rows_.size(), header_ + kMostTitleLines);
    for (size_t i = header_; i < limit; ++i) {
      if (HasKnownNames(rows_[i])) {
        header_ = i;
        return;
      }
    }
    for (size_t i = NextFilled(header_ + 1); i < limit; i = NextFilled(i + 1)) {
      if (FollowsTitles(i)) {
        header_ = i;
        return;
      }
    }
  }

  CsvSyntax syntax_;
  const schema::Schema& known_;
  std::vector<SampleRow> rows_;
  size_t header_ = 0;
};

std::vector<std::string> UniqueNames(const std::vector<std::string>& cells) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const std::string& cell : cells) {
    if (!IsUtf8(cell) || cell.find('\0') != std::string::npos) {
      throw FileError(
          "its header is no text in UTF-8: {}. If it has another encoding, set encoding",
          ReplaceAll(EscapeInvalidUtf8(Excerpt(cell)), {"\0", 1}, "\\x00"));
    }
    std::string name = cell;
    for (int copy = 2; !name.empty() && !taken.insert(engine::FoldCase(name)).second; ++copy) {
      name = fmt::format("{}_{}", cell, copy);
    }
    names.push_back(std::move(name));
  }
  return names;
}

// The names of a stock quote's columns may look like tags too: <DATE>,<OPEN>.
void RefuseOtherFormat(std::string_view text) {
  text = Trim(text);
  const std::string start = Lower(text.substr(0, 5));
  if (text.starts_with('<') && (text.find("</") != std::string_view::npos || start == "<?xml" ||
                                start == "<!doc" || start == "<html")) {
    throw FileError("it is XML or a web page, and no CSV: {}", EscapeInvalidUtf8(Excerpt(text)));
  }
  if ((text.starts_with('{') || text.starts_with('[')) &&
      Trim(text.substr(1)).find_first_of("{\"") == 0) {
    throw FileError("it is JSON, and no CSV: {}", EscapeInvalidUtf8(Excerpt(text)));
  }
}

}  // namespace

std::string CleanName(std::string_view cell) {
  return std::string(Trim(ReplaceAll(ReplaceAll(cell, "\xC2\xA0", " "), "\xEF\xBB\xBF", "")));
}

bool IsValue(const std::string& cell) {
  return records::ReadNumber(ReplaceAll(cell, ",", "."), nullptr) ||
         records::ReadMoment(cell, nullptr);
}

bool IsRule(std::string_view line) {
  return line.find_first_not_of("-_=+ \t\r,;|") == std::string_view::npos &&
         (line.find("---") != std::string_view::npos ||
          line.find("___") != std::string_view::npos || line.find("===") != std::string_view::npos);
}

CsvDialect CsvDialect::Detect(std::string_view text, bool is_all, const Options& options,
                              const schema::Schema& known_columns, size_t sheet_width) {
  const bool is_sheet = sheet_width > 0;
  if (!is_sheet && !options.skip_lines && !options.has_header) {
    RefuseOtherFormat(text);
  }
  const CsvSyntax usual = is_sheet ? CsvSyntax() : CsvSyntax{',', options.quote, options.escape};
  size_t start = 0;
  const auto line_end = [&] {
    return is_sheet ? usual.FindEnd(text, start, true) : usual.FindLineEnd(text, start, true);
  };
  const auto skip_line = [&] { start = std::min(line_end() + 1, text.size()); };
  for (int64_t line = 0; line < options.skip_lines.value_or(0) && start < text.size(); ++line) {
    skip_line();
  }
  std::string candidates = ",;\t|";
  // Excel's way of naming the delimiter.
  if (const std::string_view line = Trim(text.substr(start, line_end() - start));
      line.size() <= 5 && Lower(line).starts_with("sep=")) {
    candidates = text.substr(text.find('=', start) + 1, 1);
    skip_line();
  }
  std::optional<Reading> best;
  candidates = options.delimiter ? std::string(1, *options.delimiter) : candidates;
  for (const char delimiter : is_sheet ? std::string(",") : candidates) {
    Reading reading(text, start, is_all, {delimiter, usual.quote, usual.escape}, options,
                    known_columns, sheet_width);
    if (!best || reading.Score() > best->Score()) {
      best.emplace(std::move(reading));
    }
  }
  const SampleRow* header = best ? best->header() : nullptr;
  if (header == nullptr) {
    if (!is_all) {
      throw FileError(
          "no header ends within its first 512 KiB. If it has another encoding, set encoding");
    }
    return {.data_offset = text.size()};
  }
  CsvDialect dialect{.syntax = best->syntax(), .data_offset = start};
  const std::string padded = {dialect.syntax.delimiter, ' '};
  dialect.syntax.bare_tabs =
      padded[0] == '\t' && !options.states_quoting ? header->cells.size() - 1 : 0;
  dialect.syntax.skips_spaces =
      header->cells.size() > 1 && !is_sheet &&
      ReplaceAll(header->text, padded, "").find(padded[0]) == std::string::npos;
  if (options.has_header == false) {
    for (size_t i = 0; i < header->cells.size(); ++i) {
      dialect.columns.push_back(fmt::format("_c{}", i));
    }
    return dialect;
  }
  if (!options.has_header && best->LacksHeader()) {
    throw FileError(
        "its first row looks like values and not like a header: {}. Set header to false or "
        "true, or skip_lines to the number of lines above the header",
        EscapeInvalidUtf8(Excerpt(header->text)));
  }
  dialect.columns = UniqueNames(header->cells);
  dialect.header = header->cells;
  dialect.data_offset = best->DataOffset();
  return dialect;
}

}  // namespace silt::sources::files
