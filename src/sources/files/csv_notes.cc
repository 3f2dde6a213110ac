#include "sources/files/csv_notes.h"

#include <algorithm>

#include "base/strings.h"

namespace silt::sources::files {
namespace {

bool IsRowCount(std::string_view record) {
  const std::string_view line = Trim(record);
  const size_t first = line.starts_with('(') ? 1 : 0;
  const size_t end = std::min(line.find_first_not_of("0123456789", first), line.size());
  return end > first && ContainsIgnoreCase({" row)", " rows)", " row affected)", " rows affected)",
                                            " row(s) affected)", " row selected.",
                                            " rows selected.", " rows selected"},
                                           line.substr(end));
}

bool IsSentence(std::string_view cell) {
  return std::ranges::count(cell, ' ') >= 3 || cell.find(": ") != std::string_view::npos ||
         cell.ends_with(':') || cell.find_first_of("(*[#") == 0 || cell.starts_with("\u00A9");
}

bool NamesSource(const std::string& cell) {
  return cell.find(':') != std::string::npos &&
         ContainsIgnoreCase({"source", "sources", "note", "notes"}, cell.substr(0, cell.find(':')));
}

}  // namespace

bool IsRemark(std::string_view record) {
  return record == "#" || record.starts_with("# ") || record.starts_with("##") ||
         IsRowCount(record);
}

size_t CountFooter(std::span<const std::string_view> records, const CsvDialect& dialect) {
  const size_t width = dialect.columns.size();
  std::vector<std::string_view> cells;
  std::string unquoted;
  size_t footer = 0;
  bool has_sentence = false;
  for (size_t count = 1; count <= records.size(); ++count) {
    const std::string_view record = records[records.size() - count];
    if (dialect.syntax.SplitCells(record, cells, unquoted) != nullptr) {
      break;
    }
    const bool has_width = cells.size() == width;
    std::erase_if(cells, [](std::string_view cell) { return Trim(cell).empty(); });
    const bool is_gap = cells.empty() || IsRule(record);
    const std::string first = is_gap ? "" : CleanName(cells[0]);
    const bool is_row = width == 1 ? !IsRowCount(record) && !first.starts_with("Completion time: ")
                                   : has_width && (cells.size() > 1 || IsValue(first));
    if (!is_gap && is_row) {
      break;
    }
    has_sentence = has_sentence || IsRowCount(record) || IsSentence(first) ||
                   (cells.size() == 2 && IsSentence(Trim(cells[1])));
    if (has_sentence && (is_gap || IsRowCount(record) || NamesSource(first))) {
      footer = count;
    }
  }
  return footer;
}

}  // namespace silt::sources::files
