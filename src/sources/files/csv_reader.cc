#include <algorithm>

#include "base/strings.h"
#include "engine/sql/letter_case.h"
#include "sources/files/csv_notes.h"
#include "sources/files/record_reader.h"

namespace silt::sources::files {
namespace {

bool IsBlank(std::string_view cell) {
  return Trim(cell).empty();
}

class CsvParser final : public RecordParser {
 public:
  CsvParser(const CsvDialect& dialect, const ReadContext& context, RowBuilder& builder)
      : dialect_(dialect),
        builder_(builder),
        null_values_(context.options.null_values),
        keeps_empty_rows_(context.options.keeps_empty_rows),
        is_sheet_(context.file.sheet_width > 0) {
    for (const std::string& name : dialect.columns) {
      indexes_.push_back(name.empty() ? std::nullopt
                                      : builder.FieldIndex(builder.shape().root(), name));
      if (indexes_.back()) {
        builder.shape().root().children[*indexes_.back()].last_header = builder.part();
      }
      required_cells_ = name.empty() || is_sheet_ ? required_cells_ : indexes_.size();
    }
    folded_header_ = FoldedNames(dialect.header);
  }

  bool Parse(std::string_view record) override {
    // Files that were joined end to end each bring their mark and their header.
    const bool begins_file = record.starts_with(kByteOrderMark);
    record.remove_prefix(begins_file ? kByteOrderMark.size() : 0);
    const char* fault = dialect_.syntax.SplitCells(record, cells_, unquoted_);
    if ((fault != nullptr || cells_.size() != indexes_.size()) && !is_sheet_ && IsRemark(record)) {
      return false;
    }
    if (fault != nullptr) {
      throw BadRecord("{}", fault);
    }
    if (IsPadding(record) || RepeatsHeader(begins_file)) {
      return false;
    }
    if (cells_.size() != indexes_.size()) {
      CheckWidth();
    }
    for (size_t i = 0; i < std::min(cells_.size(), indexes_.size()); ++i) {
      const std::string_view cell = cells_[i];
      if (cell.empty() ||
          (!null_values_.empty() && std::ranges::count(null_values_, Trim(cell)) > 0)) {
        continue;
      }
      const std::optional<size_t> index = indexes_[i] ? indexes_[i] : IndexOfUnnamed(i);
      const records::Slot slot = index ? builder_.TopSlot(*index) : records::Slot();
      if (!index || !RowBuilder::Claim(*slot.column, builder_.record_object()) ||
          !builder_.PutCell(slot, cell)) {
        builder_.Rescue({NameOf(i)}, ToText(cell), !index);
      }
    }
    return true;
  }

 private:
  template <typename Cells>
  static std::vector<std::string> FoldedNames(const Cells& cells) {
    std::vector<std::string> names;
    names.reserve(cells.size());
    for (const auto& cell : cells) {
      names.push_back(engine::FoldCase(CleanName(cell)));
    }
    return names;
  }

  bool RepeatsHeader(bool begins_file) const {
    const std::vector<std::string>& header = dialect_.header;
    const auto is_first = [&, first = Trim(cells_[0])](const std::string& name) {
      return name.size() == first.size() && EqualsIgnoreCase(name, first);
    };
    if (header.empty() || (!begins_file && (cells_.size() != header.size() || header.size() == 1 ||
                                            std::ranges::none_of(header, is_first)))) {
      return false;
    }
    const std::vector<std::string> names = FoldedNames(cells_);
    if (names == folded_header_) {
      return true;
    }
    const auto is_known = [&](const auto& name) {
      return ContainsIgnoreCase(folded_header_, name);
    };
    if (begins_file ? std::ranges::any_of(names, is_known)
                    : header.size() > 2 && std::ranges::is_permutation(names, folded_header_)) {
      throw Error(
          "{}: here begins another header, with other columns or another order, so the rows below "
          "it would be misread. Deliver the files that were joined one by one.",
          builder_.Place());
    }
    return false;
  }

  // Spreadsheets write rows of empty cells below their data. In a seed, every row is meant.
  bool IsPadding(std::string_view record) const {
    return std::ranges::all_of(cells_, IsBlank) &&
           (!keeps_empty_rows_ || (IsBlank(record) && cells_.size() == 1));
  }

  // A delimiter at the end of each line adds only a blank cell.
  void CheckWidth() const {
    const auto extra = std::span(cells_).subspan(std::min(cells_.size(), indexes_.size()));
    if (cells_.size() < required_cells_ || !std::ranges::all_of(extra, IsBlank)) {
      throw BadRecord(
          "it has {} cells, and the header has {} (if the wrong line was taken for the header, "
          "set skip_lines or delimiter)",
          cells_.size(), indexes_.size());
    }
  }

  std::string NameOf(size_t cell) const {
    return dialect_.columns[cell].empty() ? fmt::format("_c{}", cell) : dialect_.columns[cell];
  }

  // A column without a name exists only once it has a value.
  std::optional<size_t> IndexOfUnnamed(size_t cell) {
    if (dialect_.columns[cell].empty()) {
      indexes_[cell] = builder_.FieldIndex(builder_.shape().root(), NameOf(cell));
    }
    return indexes_[cell];
  }

  const CsvDialect& dialect_;
  RowBuilder& builder_;
  const std::vector<std::string>& null_values_;
  bool keeps_empty_rows_;
  bool is_sheet_;
  std::vector<std::string> folded_header_;
  std::vector<std::optional<size_t>> indexes_;
  size_t required_cells_ = 0;
  std::vector<std::string_view> cells_;
  std::string unquoted_;
};

class CsvReader final : public TextReader {
 public:
  using TextReader::TextReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return std::make_unique<CsvParser>(dialect_, context(), builder);
  }

 private:
  size_t Begin(std::string_view text, bool is_all) override {
    dialect_ = CsvDialect::Detect(text, is_all, context().options, context().known_columns,
                                  context().file.sheet_width);
    CountLines(LineBreaks(text.substr(0, dialect_.data_offset)));
    return dialect_.data_offset;
  }

  // Carriage returns count only in text that ends with one.
  static int64_t LineBreaks(std::string_view text) {
    return std::ranges::count(text, text.ends_with('\r') ? '\r' : '\n');
  }

  size_t Cut(std::string_view text, size_t start, bool is_last,
             std::vector<Record>& records) override {
    CsvSyntax syntax = dialect_.syntax;
    syntax.has_lone_returns = CsvSyntax::HasLoneReturn(text);
    if (!syntax.has_lone_returns && text.find(syntax.quote, start) == std::string_view::npos) {
      return LeaveFooter(text, TextReader::Cut(text, start, is_last, records), is_last, records);
    }
    while (start < text.size()) {
      const size_t end = syntax.FindEnd(text, start, is_last);
      if (end == std::string_view::npos) {
        break;
      }
      const std::string_view record = text.substr(start, end - start);
      const char line_break = end < text.size() ? text[end] : '\n';
      const bool is_one_line =
          record.find(line_break) == std::string_view::npos || context().file.sheet_width > 0;
      AddRecord(text, start, end, is_one_line ? 1 : 1 + std::ranges::count(record, line_break),
                records);
      start = std::min(end + 1, text.size());
    }
    return LeaveFooter(text, start, is_last, records);
  }

  // Takes back the last records of a block, until it is known whether they end the file, and those
  // that are its footer. They do not count as lines read, since the file may grow.
  size_t LeaveFooter(std::string_view text, size_t rest, bool is_last,
                     std::vector<Record>& records) {
    constexpr size_t kMostFooterLines = 200;
    size_t count = std::min(kMostFooterLines, is_last ? records.size() : records.size() / 4);
    if (is_last) {
      std::vector<std::string_view> last;
      for (const Record& record : std::span(records).last(rest == text.size() ? count : 0)) {
        last.push_back(text.substr(record.offset, record.size));
      }
      count = CountFooter(last, dialect_);
    }
    if (count == 0) {
      return rest;
    }
    const Record first = records[records.size() - count];
    records.resize(records.size() - count);
    CountLines(first.line - 1 - lines());
    return first.offset;
  }

  // A quote may yet be closed, and a footer may begin with a line that is no full row.
  bool IsSettled(const Block& last) const override {
    CsvSyntax syntax = dialect_.syntax;
    syntax.has_lone_returns = CsvSyntax::HasLoneReturn(last.text);
    const auto is_open = [&](const Record& record) {
      return syntax.FindEnd(last.text, record.offset, false) == std::string_view::npos;
    };
    std::vector<std::string_view> cells;
    std::string unquoted;
    return !last.records.empty() && std::ranges::none_of(last.records, is_open) &&
           syntax.SplitCells(last.TextOf(last.records.back()), cells, unquoted) == nullptr &&
           cells.size() == dialect_.columns.size() &&
           std::ranges::count_if(cells, std::not_fn(IsBlank)) > 1;
  }

  char delimiter() const override { return dialect_.syntax.delimiter; }

  void VisitValues(std::string_view record, const Conventions::Visitor& visit) const override {
    thread_local std::vector<std::string_view> cells;
    thread_local std::string unquoted;
    dialect_.syntax.SplitCells(record, cells, unquoted);
    std::ranges::for_each(cells, std::cref(visit));
  }

  CsvDialect dialect_;
};

}  // namespace

std::unique_ptr<RecordReader> OpenCsv(const ReadContext& context) {
  return std::make_unique<CsvReader>(context);
}

}  // namespace silt::sources::files
