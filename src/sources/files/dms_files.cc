#include "sources/files/dms_files.h"

#include <charconv>

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "sources/debezium/envelope.h"
#include "sources/debezium/json_members.h"
#include "sources/files/csv_syntax.h"
#include "sources/files/parquet_columns.h"

namespace silt::sources::files {
namespace {

using debezium::Event;
using Content = DmsFileName::Content;

constexpr std::string_view kDmsOperation = "Op";

// LOAD0000000A counts in hexadecimal. All such positions lie before those of changes.
std::optional<int64_t> PositionOfLoad(std::string_view digits) {
  constexpr uint32_t kMostFiles = 1U << 24U;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, 16);
  return error == std::errc() && end == digits.end() && number < kMostFiles
             ? std::optional(int64_t{number} << 32U)
             : std::nullopt;
}

// The time in a name such as 20240115-093000123, in nanoseconds. No file has as many lines as
// there are of those until the next one is written.
std::optional<int64_t> PositionOfChanges(std::string_view stamp) {
  const std::string digits = ReplaceAll(stamp, "-", "");
  if (digits.size() < 14 || digits.size() > 20 || !std::ranges::all_of(digits, IsDigit) ||
      !digits.starts_with("20")) {
    return std::nullopt;
  }
  const auto time = ParseIsoTime(fmt::format(
      "{}-{}-{}T{}:{}:{}.{:0<6}", digits.substr(0, 4), digits.substr(4, 2), digits.substr(6, 2),
      digits.substr(8, 2), digits.substr(10, 2), digits.substr(12, 2), digits.substr(14)));
  return time ? std::optional(time->micros * 1000) : std::nullopt;
}

// Below a table's folder there may be others, for dates or for the partitions of a parallel load.
std::vector<std::string> TableOfFolders(std::vector<std::string> folders,
                                        const std::vector<std::string>& wanted) {
  const auto named = std::ranges::find_end(folders, wanted, EqualsIgnoreCase);
  folders.erase(named.end(), folders.end());
  while (named.empty() && !folders.empty() &&
         folders.back().find_first_not_of("0123456789-_") == std::string::npos) {
    folders.pop_back();
  }
  folders.erase(folders.begin(), folders.end() - std::min<int64_t>(std::ssize(folders), 2));
  return folders;
}

DmsFileName RequireDmsName(const Landing& landing, const InputFile& file, const Options& options) {
  auto name = DmsFileName::Read(landing.Locate(file.path), options);
  if (!name) {
    throw FileError(
        "its name does not tell where its rows belong among the others. DMS names its files as in "
        "LOAD00000001, 20240115-093000123 or CDC_TXN-20240115093000123");
  }
  if (options.dms->settings().has_partial_updates == true) {
    throw FileError(
        "it cannot tell a column that an update has left out from NULL, so partial_updates does "
        "not apply. Have the source database log all columns");
  }
  return std::move(*name);
}

// Writes each row as an object. Its values are text, which the stated types turn back.
class DmsRowWriter final : public engine::ResultSink {
 public:
  DmsRowWriter(const schema::Schema& columns, ScratchFile& file) : columns_(columns), file_(file) {}

  bool wants_json() const override { return true; }
  void Begin(const std::vector<engine::ResultColumn>& /*columns*/) override {
    for (const schema::Field& column : columns_) {
      labels_.push_back((labels_.empty() ? "{" : ",") + ToText(column.name) + ":");
    }
  }
  void Add(const std::vector<std::optional<std::string_view>>& row) override {
    line_.clear();
    for (size_t i = 0; i < row.size(); ++i) {
      const std::optional<std::string_view>& value = row[i];
      line_.append(labels_[i]).append(value ? Written(columns_[i].type, *value) : "null");
    }
    file_.Append(line_.append("}\n"));
  }
  void End() override {}

 private:
  static std::string Written(const schema::DataType& type, std::string_view value) {
    if (type.IsFloating() && (value.ends_with("nan") || value.ends_with("inf"))) {
      return value.ends_with("nan") ? "NaN" : ReplaceAll(value, "inf", "Infinity");
    }
    return type.IsNested() ? std::string(value) : ToText(value);
  }

  const schema::Schema& columns_;
  ScratchFile& file_;
  std::vector<std::string> labels_;
  std::string line_;
};

// What the two formats share.
class DmsReader : public TextReader {
 public:
  explicit DmsReader(const ReadContext& context)
      : TextReader(context),
        name_(RequireDmsName(context.landing, context.file, context.options)) {}

 protected:
  const DmsFileName& name() const { return name_; }

  // `operation` is empty for a row of a full load that has none.
  Event MakeEvent(std::string_view operation, std::string row, int64_t line) const {
    Event event;
    event.connector = "dms";
    event.table = name_.table;
    event.position = name_.position + line;
    if (name_.content == Content::kFullLoad) {
      event.operation = operation.empty() || operation == "I" ? "r" : "";
    } else if (operation == "I") {
      event.operation = "c";
    } else if (operation == "U" || operation == "D") {
      event.operation = Lower(operation);
    }
    if (event.operation.empty()) {
      event.fault = fmt::format("its Op is '{}', and must be {}", Excerpt(operation),
                                name_.content == Content::kFullLoad ? "I" : "I, U or D");
    }
    (operation == "D" ? event.before : event.after) = event.Hold(std::move(row));
    return event;
  }

 private:
  DmsFileName name_;
};

class DmsParquetReader final : public DmsReader {
 public:
  using DmsReader::DmsReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    schema::Schema columns = context().file.stated;
    const bool has_operation = !columns.empty() && columns[0].name == kDmsOperation;
    columns.erase(columns.begin(), columns.begin() + (has_operation ? 1 : 0));
    return context().options.dms->NewRowParser(
        builder, columns, [this, has_operation, &builder](std::string_view record) {
          debezium::JsonMembers row = debezium::MembersOf(record);
          const std::string operation = debezium::Unquoted(
              has_operation ? debezium::ValueOf(row, kDmsOperation) : std::string_view());
          row.erase(row.begin(), row.begin() + (has_operation ? 1 : 0));
          return MakeEvent(operation, debezium::ToObject(row), builder.line());
        });
  }
};

class DmsCsvReader final : public DmsReader {
 public:
  using DmsReader::DmsReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return context().options.dms->NewRowParser(builder, {}, [this, &builder](auto record) {
      return name().is_wanted && !record.empty() ? ReadRow(record, builder.line()) : Event();
    });
  }

 private:
  size_t Begin(std::string_view text, bool is_all) override {
    const Options& options = context().options;
    syntax_ = {options.delimiter.value_or(','), options.quote, options.escape};
    syntax_.has_lone_returns = false;
    std::vector<std::string> names = options.columns;
    size_t start = 0;
    if (options.has_header == true && name().content != Content::kTransactions) {
      start = ReadHeader(text, is_all, names);
    } else if (names.empty() && name().is_wanted) {
      throw FileError(
          "DMS writes no names into a CSV file by default. List them in the option columns or, if "
          "the endpoint has AddColumnName, set header true");
    }
    const bool names_operation = !names.empty() && names[0] == kDmsOperation;
    names.erase(names.begin(), names.begin() + (names_operation ? 1 : 0));
    if (name().content == Content::kTransactions) {
      leading_cells_ = 3;
    } else {
      leading_cells_ = names_operation || name().content == Content::kChanges ? 1 : 0;
    }
    least_cells_ = leading_cells_ + names.size();
    std::ranges::copy(options.added_columns, std::back_inserter(names));
    for (const std::string& column : names) {
      labels_.push_back((labels_.empty() ? "" : ",") + ToText(column) + ":");
    }
    return start;
  }

  // Returns where the rows begin.
  size_t ReadHeader(std::string_view text, bool is_all, std::vector<std::string>& names) {
    const size_t end = std::min(syntax_.FindEnd(text, 0, is_all), text.size());
    std::vector<std::string_view> cells;
    std::string unquoted;
    const char* fault = syntax_.SplitCells(Trim(text.substr(0, end)), cells, unquoted);
    std::ranges::transform(cells, std::back_inserter(names), CleanName);
    const bool lacks_operation =
        name().content == Content::kChanges && (names.empty() || names[0] != kDmsOperation);
    if (name().is_wanted &&
        (fault != nullptr || lacks_operation || std::ranges::any_of(names, IsValue))) {
      throw FileError(
          "its first line is no header as DMS writes it, with Op first in a file of changes. If "
          "the endpoint lacks AddColumnName, list the names in the option columns instead");
    }
    CountLines(1);
    return std::min(end + 1, text.size());
  }

  size_t Cut(std::string_view text, size_t start, bool is_last,
             std::vector<Record>& records) override {
    while (start < text.size()) {
      const size_t end = syntax_.FindEnd(text, start, is_last);
      if (end == std::string_view::npos) {
        break;
      }
      AddRecord(text, start, end, 1 + std::ranges::count(text.substr(start, end - start), '\n'),
                records);
      start = std::min(end + 1, text.size());
    }
    return start;
  }

  bool can_resume() const override { return false; }
  char delimiter() const override { return syntax_.delimiter; }
  void VisitValues(std::string_view record, const Conventions::Visitor& visit) const override {
    std::vector<std::string_view> cells;
    std::string unquoted;
    syntax_.SplitCells(record, cells, unquoted);
    std::ranges::for_each(cells, std::cref(visit));
  }

  Event ReadRow(std::string_view record, int64_t line) const {
    thread_local std::vector<std::string_view> cells;
    thread_local std::string unquoted;
    if (const char* fault = syntax_.SplitCells(record, cells, unquoted)) {
      throw BadRecord("{}", fault);
    }
    if (cells.size() < leading_cells_) {
      throw BadRecord("it does not begin with an Op, a table and a schema");
    }
    const std::vector<std::string>& null_values = context().options.null_values;
    std::string row = "{";
    for (size_t i = 0; i < std::min(labels_.size(), cells.size() - leading_cells_); ++i) {
      const std::string_view cell = cells[leading_cells_ + i];
      const bool is_null = cell.empty() || std::ranges::count(null_values, cell) > 0;
      row.append(labels_[i]).append(is_null ? "null" : ToText(cell));
    }
    Event event = MakeEvent(leading_cells_ > 0 ? cells[0] : "", row + '}', line);
    if (name().content == Content::kTransactions) {
      event.table = {std::string(cells[2]), std::string(cells[1])};
    }
    if (cells.size() < least_cells_ || cells.size() > leading_cells_ + labels_.size()) {
      event.fault = fmt::format(
          "it has {} cells where {} are expected (columns must name a timestamp column too, and "
          "Op first if the full load has it; added_columns names those that only later files have)",
          cells.size(), std::clamp(cells.size(), least_cells_, leading_cells_ + labels_.size()));
    }
    return event;
  }

  CsvSyntax syntax_;
  size_t leading_cells_ = 0;  // Op, and in a file of transactions the table and its schema.
  size_t least_cells_ = 0;
  std::vector<std::string> labels_;  // What stands before each value in a row's JSON.
};

}  // namespace

std::optional<DmsFileName> DmsFileName::Read(std::string_view location, const Options& options) {
  constexpr std::string_view kLoad = "LOAD";
  constexpr std::string_view kTransactions = "CDC_TXN-";
  std::vector<std::string> folders = Split(location, '/');
  const std::string stem = folders.back().substr(0, folders.back().find('.'));
  folders.pop_back();
  DmsFileName name;
  std::optional<int64_t> position;
  if (stem.starts_with(kLoad)) {
    position = PositionOfLoad(std::string_view(stem).substr(kLoad.size()));
  } else if (stem.starts_with(kTransactions)) {
    name.content = Content::kTransactions;
    position = PositionOfChanges(std::string_view(stem).substr(kTransactions.size()));
  } else {
    name.content = Content::kChanges;
    position = PositionOfChanges(stem);
  }
  if (!position) {
    return std::nullopt;
  }
  name.position = *position;
  if (name.content != Content::kTransactions) {
    const debezium::Settings& settings = options.dms->settings();
    name.table = TableOfFolders(std::move(folders), settings.table);
    name.is_wanted = settings.Wants(name.table);
  }
  return name;
}

void ConvertDmsParquet(engine::Session& session, const Landing& landing, const Options& options,
                       InputFile& file) {
  const auto lines = std::make_shared<ScratchFile>(session);
  if (RequireDmsName(landing, file, options).is_wanted) {
    const ParquetColumns columns = ParquetColumns::Read(session, landing, file);
    std::vector<std::string> outputs;
    for (const schema::Field& column : columns.schema) {
      const std::string value = engine::QuoteName(column.name);
      outputs.push_back(column.type.id == schema::TypeId::kBinary ? "to_base64(" + value + ")"
                                                                  : value);
    }
    DmsRowWriter writer(columns.schema, *lines);
    try {
      session.Stream(fmt::format("SELECT {} FROM {} ORDER BY file_row_number", Join(outputs, ", "),
                                 engine::Session::ReadParquet(columns.location)),
                     writer);
    } catch (const engine::SqlError& error) {
      throw FileError("its Parquet data cannot be decoded ({})", error.what());
    }
    file.stated = columns.schema;
  }
  lines->Close();
  file.stand_in = lines;
  file.format = Format::kDmsRows;
}

std::unique_ptr<RecordReader> OpenDmsFile(const ReadContext& context) {
  if (context.file.format == Format::kCsv) {
    return std::make_unique<DmsCsvReader>(context);
  }
  return std::make_unique<DmsParquetReader>(context);
}

}  // namespace silt::sources::files
