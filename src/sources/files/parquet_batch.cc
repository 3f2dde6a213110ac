// A batch of Parquet files, which DuckDB scans where they lie. Only a file with a column that the
// schema cannot take as it is gets converted first, into a scratch file that stands in for it.

#include <list>

#include "base/strings.h"
#include "engine/sql/letter_case.h"
#include "engine/sql/quote.h"
#include "engine/sql/tokens.h"
#include "sources/files/batch.h"
#include "sources/files/parquet_columns.h"
#include "sources/records/row_builder.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

using records::Conventions;
using records::kRescuedColumn;
using records::RowBuilder;
using schema::DataType;
using schema::TypeId;

// Whether every value of type `from` is one of type `to`.
bool Converts(const DataType& from, const DataType& to, bool may_drop_fields) {
  if (from.IsNested() && from.id == to.id) {
    return std::ranges::all_of(from.children, [&](const schema::Field& field) {
      const schema::Field* kept = schema::FindField(to.children, field.name);
      return kept != nullptr ? Converts(field.type, kept->type, may_drop_fields) : may_drop_fields;
    });
  }
  const auto decimal = schema::CommonDecimal(from, to);
  return from.id == TypeId::kVoid || schema::SameType(from, to) || schema::IsWidening(from, to) ||
         (decimal && schema::SameType(*decimal, to)) ||
         (to.IsTimestamp() && (from.IsTimestamp() || from.id == TypeId::kDate));
}

// to_json would pass a decimal through a double.
DataType WithDecimalsAsText(DataType type) {
  for (schema::Field& field : type.children) {
    field.type = WithDecimalsAsText(std::move(field.type));
  }
  return type.id == TypeId::kDecimal ? DataType{TypeId::kString} : type;
}

class ParquetBatch final : public Batch {
 public:
  explicit ParquetBatch(BatchInput input)
      : input_(std::move(input)),
        session_(input_.session),
        outcome_{{.shape = input_.shape, .rejects = std::make_shared<records::Rejects>(session_)},
                 std::vector<FileOutcome>(input_.files.size())},
        columns_(input_.files.size()) {
    NamesByFile names;
    for (size_t i = 0; i < input_.files.size(); ++i) {
      input_.Attempt(i, set_aside_, [&] {
        columns_[i] = ParquetColumns::Read(session_, input_.landing, input_.files[i]);
        for (const schema::Field& column : columns_[i].schema) {
          names[i].push_back(NameKey(column.name));
        }
      });
    }
    input_.SetStrangersAside(std::move(names), set_aside_);
    LearnShape();
  }

  // DuckDB's errors do not always say which file it was reading.
  bool LeaveOutDamage() override {
    const size_t before = set_aside_.size();
    for (size_t i = 0; i < input_.files.size() && !has_decoded_all_; ++i) {
      if (!set_aside_.contains(i)) {
        input_.Attempt(i, set_aside_, [&] { Decode(i); });
      }
    }
    has_decoded_all_ = true;
    LearnShape();
    return set_aside_.size() > before;
  }

  std::optional<engine::Relation> Rows() override {
    const schema::Schema schema = outcome_.shape.ToSchema();
    if (schema.empty()) {
      return std::nullopt;
    }
    engine::ScanSpec spec{.table = session_.warehouse().TableNamed({"delta", input_.landing.root}),
                          .schema = schema};
    spec.schema.push_back({kRescuedColumn, {TypeId::kString}});
    outcome_.rescued_rows = 0;
    stand_ins_.clear();
    for (size_t i = 0; i < input_.files.size(); ++i) {
      if (!set_aside_.contains(i)) {
        AddFile(i, schema, spec);
      }
    }
    const engine::Relation rows = session_.Scan(std::move(spec), "source");
    outcome_.rows = session_.QueryInteger("SELECT count(*) FROM " + rows.sql());
    return rows;
  }

  BatchOutcome Finish() override {
    for (size_t i = 0; i < input_.files.size(); ++i) {
      const InputFile& file = input_.files[i];
      if (set_aside_.contains(i)) {
        continue;
      }
      outcome_.files[i].digest = file.stand_in ? Digest() : input_.landing.HashUnchanged(file);
      schema::Schema present = columns_[i].schema;
      for (const auto& [name, value] : FolderValues(i)) {
        present.push_back({name});
      }
      NoteAbsences(outcome_.shape.ToSchema(), present, {}, input_.landing.Show(file.path));
    }
    input_.Record(set_aside_, outcome_);
    return outcome_;
  }

 private:
  std::string ReadSql(size_t index) const {
    return engine::Session::ReadParquet(columns_[index].location);
  }

  void NoteAbsences(const schema::Schema& known, const schema::Schema& present,
                    std::vector<std::string> path, const std::string& file) {
    path.emplace_back();
    for (const schema::Field& field : known) {
      path.back() = Lower(field.name);
      const auto found = std::ranges::find_if(present, [&](const schema::Field& each) {
        return engine::EqualsFolded(Trim(each.name), field.name);
      });
      if (found == present.end()) {
        outcome_.absences.push_back({path, file, true});
      } else if (found->type.id == TypeId::kStruct) {
        NoteAbsences(field.type.children, found->type.children, path, file);
      }
    }
  }

  void Decode(size_t index) {
    try {
      session_.Query(fmt::format("SELECT max(hash(*COLUMNS(*))) FROM {}", ReadSql(index)));
    } catch (const engine::SqlError& error) {
      throw FileError("its Parquet data cannot be decoded ({})", error.what());
    }
  }

  void LearnShape() {
    outcome_.shape = input_.shape;
    for (size_t i = 0; i < input_.files.size(); ++i) {
      if (!set_aside_.contains(i)) {
        outcome_.shape.Declare(columns_[i].schema, i, input_.landing.Show(input_.files[i].path));
      }
    }
    LearnFolderValues();
  }

  void LearnFolderValues() {
    const Conventions conventions(input_.options, '\0',
                                  [](const Conventions::Visitor& /*visit*/) {});
    RowBuilder builder(outcome_.shape, true);
    for (size_t i = 0; i < input_.files.size(); ++i) {
      builder.BeginPart(i, input_.landing.Show(input_.files[i].path) + ":", "", conventions);
      builder.BeginRecord(1, {}, 0);
      for (const auto& [name, value] : FolderValues(i)) {
        builder.PutFolderValue(name, value);
      }
      builder.AbandonRecord();
    }
    outcome_.shape.Merge(builder.shape());
    outcome_.shape.SettleWeakValues();
  }

  // Those that the file has no column for.
  std::vector<std::pair<std::string, std::optional<std::string>>> FolderValues(size_t index) const {
    auto values = input_.files[index].FolderValues();
    std::erase_if(values, [&](const auto& value) {
      return set_aside_.contains(index) ||
             schema::FindField(columns_[index].schema, value.first) != nullptr;
    });
    return values;
  }

  // SQL for a file's values as the schema has them, and for those that it cannot take.
  struct Conversion {
    std::vector<std::string> outputs;
    std::vector<std::string> rescued;

    void Keep(const std::string& value, const schema::Field& column) {
      outputs.push_back(value + " AS " + engine::QuoteName(column.name));
    }
    void Rescue(const std::string& name, const std::string& value, const DataType& type,
                const std::string& condition) {
      rescued.push_back(fmt::format(
          "{}, CASE WHEN {} THEN to_json({}) END", engine::QuoteText(name), condition,
          type.Contains(TypeId::kDecimal) ? engine::Cast(value, WithDecimalsAsText(type)) : value));
    }
  };

  // A value fits if it comes back from the column's type unchanged.
  void Convert(const std::string& name, const std::string& value, const DataType& type,
               const std::string& own_type, const schema::Schema& schema,
               Conversion& conversion) const {
    const schema::Field* column = engine::FindFolded(schema, name);
    const bool may_drop = input_.options.evolution == records::Evolution::kNone;
    const bool has_nanoseconds = own_type.find("TIMESTAMP_NS") != std::string::npos;
    if (column == nullptr) {
      if (!may_drop) {
        conversion.Rescue(name, value, type, "true");
      }
    } else if (Converts(type, column->type, may_drop) && !has_nanoseconds) {
      conversion.Keep(value, *column);
    } else {
      const std::string cast =
          fmt::format("TRY_CAST({} AS {})", value, engine::SqlType(column->type));
      const std::string differs =
          fmt::format("TRY_CAST({} AS {}) IS DISTINCT FROM {}", cast, own_type, value);
      const bool keeps_most = has_nanoseconds || Converts(type, column->type, true);
      conversion.Keep(
          keeps_most ? cast : fmt::format("CASE WHEN NOT ({}) THEN {} END", differs, cast),
          *column);
      conversion.Rescue(name, value, type, differs);
    }
  }

  void AddFile(size_t index, const schema::Schema& schema, engine::ScanSpec& spec) {
    const InputFile& file = input_.files[index];
    schema::DataFile action{.path = storage::PercentEncode(file.path, "/"),
                            .size_bytes = file.info.size_bytes,
                            .timestamp_ms = file.info.modified_ms()};
    Conversion conversion;
    const ParquetColumns& columns = columns_[index];
    for (size_t i = 0; i < columns.schema.size(); ++i) {
      const schema::Field& column = columns.schema[i];
      Convert(std::string(Trim(column.name)), "f." + engine::QuoteName(column.name), column.type,
              columns.own_types[i], schema, conversion);
      const schema::Field* kept = schema::FindField(schema, column.name);
      spec.has_foreign_types |=
          kept != nullptr && engine::SqlType(kept->type) != columns.own_types[i];
    }
    bool needs_stand_in =
        !conversion.rescued.empty() || std::ranges::any_of(columns.schema, [&](const auto& column) {
          return schema::FindField(schema, column.name) !=
                 engine::FindFolded(schema, Trim(column.name));
        });
    for (const auto& [name, value] : FolderValues(index)) {
      const schema::Field* column = schema::FindField(schema, name);
      if (column != nullptr && (!value || Takes(*column, *value))) {
        action.partition_values[column->name] = value;
      } else if (value) {
        Convert(name, engine::QuoteText(*value), {TypeId::kString}, "VARCHAR", schema, conversion);
        needs_stand_in = true;
      }
    }
    const std::string copy = columns.copy ? columns.location : "";
    spec.Add(std::move(action)).stand_in = needs_stand_in ? WriteStandIn(index, conversion) : copy;
  }

  static bool Takes(const schema::Field& column, const std::string& value) {
    const auto time = ParseIsoTime(value);
    switch (column.type.id) {
      case TypeId::kString:
        return true;
      case TypeId::kLong:
        return ParseInteger(value).has_value();
      case TypeId::kDate:
        return time && !time->has_time;
      default:
        return column.type.IsTimestamp() && time;
    }
  }

  std::string WriteStandIn(size_t index, Conversion conversion) {
    const std::string path = stand_ins_.emplace_back(session_).path();
    // Patching drops the names whose value is NULL.
    const std::string rescued =
        fmt::format("json_merge_patch('{{}}', json_object({}))", Join(conversion.rescued, ", "));
    conversion.outputs.push_back(
        fmt::format("CASE WHEN {0}::VARCHAR <> '{{}}' THEN json_merge_patch({0}, "
                    "json_object('_file_path', {1}))::VARCHAR END AS {2}",
                    rescued, engine::QuoteText(input_.landing.Locate(input_.files[index].path)),
                    kRescuedColumn));
    session_.WriteParquet(
        fmt::format("SELECT {} FROM {} f", Join(conversion.outputs, ", "), ReadSql(index)), path);
    outcome_.rescued_rows += session_.QueryInteger(fmt::format(
        "SELECT count({}) FROM {}", kRescuedColumn, engine::Session::ReadParquet(path)));
    return path;
  }

  BatchInput input_;
  engine::Session& session_;
  BatchOutcome outcome_;
  std::vector<ParquetColumns> columns_;
  std::list<ScratchFile> stand_ins_;
  bool has_decoded_all_ = false;
  SetAside set_aside_;
};

}  // namespace

std::unique_ptr<Batch> MakeParquetBatch(BatchInput input) {
  return std::make_unique<ParquetBatch>(std::move(input));
}

}  // namespace silt::sources::files
