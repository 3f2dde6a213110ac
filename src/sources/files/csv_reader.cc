#include <algorithm>

#include "base/strings.h"
#include "sources/files/csv_syntax.h"
#include "sources/files/record_reader.h"

namespace silt::sources::files {
namespace {

bool IsBlank(std::string_view cell) {
  return Trim(cell).empty();
}

class CsvParser final : public RecordParser {
 public:
  CsvParser(const CsvDialect& dialect, const Options& options, RowBuilder& builder)
      : dialect_(dialect),
        builder_(builder),
        null_values_(options.null_values),
        keeps_empty_rows_(options.keeps_empty_rows) {
    for (const std::string& name : dialect.columns) {
      indexes_.push_back(name.empty() ? std::nullopt
                                      : builder.FieldIndex(builder.shape().root(), name));
      if (indexes_.back()) {
        builder.shape().root().children[*indexes_.back()].last_header = builder.part();
      }
      required_cells_ = name.empty() ? required_cells_ : indexes_.size();
    }
  }

  bool Parse(std::string_view record) override {
    if (const char* fault = dialect_.syntax.SplitCells(record, cells_, unquoted_)) {
      throw BadRecord("{}", fault);
    }
    // Files that were joined end to end repeat their header.
    if (IsPadding(record) || (record == dialect_.header && cells_.size() > 1)) {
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
  std::vector<std::optional<size_t>> indexes_;
  size_t required_cells_ = 0;
  std::vector<std::string_view> cells_;
  std::string unquoted_;
};

class CsvReader final : public TextReader {
 public:
  using TextReader::TextReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return std::make_unique<CsvParser>(dialect_, context().options, builder);
  }

 private:
  size_t Begin(std::string_view text, bool is_all) override {
    dialect_ = CsvDialect::Detect(text, is_all, context().options, context().known_columns);
    CountLines(std::ranges::count(text.substr(0, dialect_.data_offset), '\n'));
    return dialect_.data_offset;
  }

  size_t Cut(std::string_view text, size_t start, bool is_last,
             std::vector<Record>& records) override {
    if (text.find(dialect_.syntax.quote, start) == std::string_view::npos) {
      return TextReader::Cut(text, start, is_last, records);
    }
    while (start < text.size()) {
      const size_t end = dialect_.syntax.FindEnd(text, start, is_last);
      if (end == std::string_view::npos) {
        break;
      }
      const std::string_view record = text.substr(start, end - start);
      const bool is_one_line = record.find('\n') == std::string_view::npos;
      AddRecord(text, start, end, is_one_line ? 1 : 1 + std::ranges::count(record, '\n'), records);
      start = std::min(end + 1, text.size());
    }
    return start;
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
