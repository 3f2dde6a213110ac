// A scan of Delta files is DuckDB's Parquet scan with our own list of files and our own way of
// fitting each file to the table.

#include "base/strings.h"
#include "duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp"
#include "duckdb/common/multi_file/multi_file_reader.hpp"
#include "duckdb/parser/expression/constant_expression.hpp"
#include "duckdb/parser/tableref/table_function_ref.hpp"
#include "duckdb/planner/expression/bound_reference_expression.hpp"
#include "duckdb/planner/filter/expression_filter.hpp"
#include "engine/file_system.h"
#include "engine/scan/column_fit.h"
#include "engine/scan/file_filter.h"
#include "engine/scan/table_entry.h"
#include "engine/types.h"
#include "lake/table.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

using duckdb::ClientContext;
using duckdb::idx_t;
using duckdb::LogicalType;
using duckdb::MultiFileList;
using duckdb::MultiFileReader;
using duckdb::Value;
using schema::TypeId;

constexpr duckdb::column_t kMetadataColumnId = MultiFileReader::COLUMN_IDENTIFIER_FILE_INDEX + 1;
// DuckDB's own index counts only the files that are left after pruning. This one does not change.
constexpr duckdb::column_t kFileColumnId = kMetadataColumnId + 1;
constexpr const char* kOrdinalOption = "silt_ordinal";

class RowFilter final : public duckdb::DeleteFilter {
 public:
  RowFilter(std::shared_ptr<const schema::RowSet> rows, bool keeps, std::atomic<int64_t>* scanned)
      : rows_(std::move(rows)), keeps_(keeps), scanned_(scanned) {}

  // Threads that scan different row groups of the file call this at once.
  idx_t Filter(duckdb::row_t first, idx_t count, duckdb::SelectionVector& selection) override {
    if (scanned_ != nullptr) {
      *scanned_ += static_cast<int64_t>(count);
    }
    selection.Initialize(STANDARD_VECTOR_SIZE);
    if (keeps_) {
      return rows_->Select(first, count, selection.data());
    }
    std::array<uint32_t, STANDARD_VECTOR_SIZE + 1> dropped;
    const size_t dropped_count = rows_->Select(first, count, dropped.data());
    dropped[dropped_count] = count;
    uint32_t* kept = selection.data();
    uint32_t row = 0;
    for (size_t i = 0; i <= dropped_count; ++i, ++row) {
      for (; row < dropped[i]; ++row) {
        *kept++ = row;
      }
    }
    return count - dropped_count;
  }

 private:
  std::shared_ptr<const schema::RowSet> rows_;
  bool keeps_;
  std::atomic<int64_t>* scanned_;  // May be null.
};

class FileList final : public MultiFileList {
 public:
  FileList(const ScanSpec& spec, std::vector<size_t> ordinals)
      : spec_(spec), ordinals_(std::move(ordinals)) {}

  duckdb::vector<duckdb::OpenFileInfo> GetAllFiles() const override {
    duckdb::vector<duckdb::OpenFileInfo> files;
    for (size_t i = 0; i < ordinals_.size(); ++i) {
      files.push_back(GetFile(i));
    }
    return files;
  }
  // For a single file, the Parquet scan would count threads by a footer that it has not read.
  duckdb::FileExpandResult GetExpandResult() const override {
    return ordinals_.empty() ? duckdb::FileExpandResult::NO_FILES
                             : duckdb::FileExpandResult::MULTIPLE_FILES;
  }
  idx_t GetTotalFileCount() const override { return ordinals_.size(); }
  duckdb::unique_ptr<MultiFileList> Copy() const override {
    return duckdb::make_uniq<FileList>(spec_, ordinals_);
  }

  // Joins choose their build side by this, and hand filters only to the other side.
  duckdb::unique_ptr<duckdb::NodeStatistics> GetCardinality(ClientContext& /*c*/) const override {
    constexpr size_t kSampledFiles = 256;
    constexpr int64_t kAssumedRowBytes = 40;
    const size_t step = 1 + (ordinals_.size() / kSampledFiles);
    int64_t rows = 0;
    for (size_t i = 0; i < ordinals_.size(); i += step) {
      const ScanFile& file = spec_.files[ordinals_[i]];
      rows += file.only_rows ? file.only_rows->size()
                             : schema::LiveRowCount(*file.action)
                                   .value_or(file.action->size_bytes / kAssumedRowBytes);
    }
    return duckdb::make_uniq<duckdb::NodeStatistics>(std::max<int64_t>(rows, 1) * step);
  }

 protected:
  duckdb::OpenFileInfo GetFile(idx_t index) const override {
    if (index >= ordinals_.size()) {
      return {};
    }
    const ScanFile& file = spec_.files[ordinals_[index]];
    duckdb::OpenFileInfo info(
        ThroughStorage(file.stand_in.empty() ? spec_.table->Locate(*file.action) : file.stand_in));
    info.extended_info = duckdb::make_shared_ptr<duckdb::ExtendedOpenFileInfo>();
    info.extended_info->options[kOrdinalOption] = Value::UBIGINT(ordinals_[index]);
    return info;
  }

 private:
  const ScanSpec& spec_;
  std::vector<size_t> ordinals_;
};

Value MetadataValue(const ScanSpec& spec, const schema::DataFile& file) {
  const std::string path = spec.table->Locate(file);
  return Value::STRUCT(ToDuckDbType(MetadataColumn().type),
                       {path, std::string(storage::NameOf(path)), Value::BIGINT(file.size_bytes),
                        Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(file.timestamp_ms * 1000))});
}

class Reader final : public MultiFileReader {
 public:
  Reader(TableEntry& entry, const ScanSpec& spec) : entry_(entry), spec_(spec) {}

  TableEntry& entry() const { return entry_; }
  duckdb::unique_ptr<MultiFileReader> Copy() const override {
    return duckdb::make_uniq<Reader>(entry_, spec_);
  }

  duckdb::shared_ptr<MultiFileList> CreateFileList(ClientContext& context,
                                                   duckdb::vector<duckdb::OpenFileInfo> /*files*/,
                                                   const duckdb::FileGlobInput& /*glob*/) override {
    return duckdb::make_shared_ptr<FileList>(spec_, Ordinals(context, lake::AnyFile));
  }

  bool Bind(duckdb::MultiFileOptions& options, MultiFileList& /*files*/,
            duckdb::vector<LogicalType>& types, duckdb::vector<duckdb::Identifier>& names,
            duckdb::MultiFileReaderBindData& /*data*/) override {
    options.auto_detect_hive_partitioning = false;
    types = entry_.GetTypes();
    names = duckdb::StringsToIdentifiers(entry_.GetColumns().GetColumnNames());
    return true;
  }

  // Called as the scan starts, with the query's own filters and those that joins have added.
  duckdb::unique_ptr<MultiFileList> DynamicFilterPushdown(
      const MultiFileList& /*files*/, duckdb::MultiFileDynamicPushdownInfo& scan) override {
    return entry_.client().Guard([&] {
      const lake::ReadSet may_match =
          MakeFileFilter(scan.context, spec_, scan.column_indexes, scan.filters);
      RecordRead(may_match);
      is_filtered_ = true;
      return duckdb::make_uniq<FileList>(spec_, Ordinals(scan.context, may_match));
    });
  }

  duckdb::unique_ptr<duckdb::MultiFileReaderGlobalState> InitializeGlobalState(
      ClientContext& /*context*/, const duckdb::MultiFileOptions& /*options*/,
      const duckdb::MultiFileReaderBindData& /*data*/, const MultiFileList& /*files*/,
      const duckdb::vector<FileColumn>& /*columns*/,
      const duckdb::vector<duckdb::ColumnIndex>& /*column_ids*/) override {
    if (!std::exchange(is_filtered_, false)) {
      RecordRead(lake::AnyFile);
    }
    return nullptr;
  }

  duckdb::ReaderInitializeType InitializeReader(
      duckdb::MultiFileReaderData& data, const duckdb::MultiFileBindData& bind,
      const duckdb::vector<FileColumn>& table_columns,
      const duckdb::vector<duckdb::ColumnIndex>& column_ids,
      duckdb::optional_ptr<duckdb::TableFilterSet> filters, ClientContext& context,
      duckdb::MultiFileGlobalState& state) override {
    ++entry_.client().files_opened;
    duckdb::BaseFileReader& reader = *data.reader;
    const auto ordinal = reader.file.extended_info->options.at(kOrdinalOption).GetValue<uint64_t>();
    const ScanFile& file = spec_.files[ordinal];
    FinalizeBind(data, bind.file_options, bind.reader_bind, table_columns, column_ids, context,
                 nullptr);

    duckdb::vector<FileColumn> columns = table_columns;
    auto file_filters = filters ? filters->Copy() : nullptr;
    entry_.client().Guard([&] {
      reader.deletion_filter = MakeRowFilter(ordinal);
      for (size_t i = 0; i < column_ids.size(); ++i) {
        const duckdb::column_t id = column_ids[i].GetPrimaryIndex();
        if (id == kMetadataColumnId) {
          data.constant_map.Add(duckdb::MultiFileGlobalIndex(i),
                                MetadataValue(spec_, *file.action));
        } else if (id == kFileColumnId) {
          data.constant_map.Add(duckdb::MultiFileGlobalIndex(i), Value::UBIGINT(ordinal));
        } else if (duckdb::IsVirtualColumn(id)) {
          continue;
        } else if (FitColumn(spec_.schema[id], *file.action, i, data, columns[id])) {
          AddFilter(file_filters, i, MakeRangeFilter(spec_, spec_.schema[id]));
        }
      }
    });
    return CreateMapping(context, data, columns, column_ids, file_filters.get(), state.file_list,
                         bind.reader_bind, entry_.GetVirtualColumns(),
                         duckdb::MultiFileColumnMappingMode::BY_NAME);
  }

  using MultiFileReader::CreateFileList;

 private:
  std::vector<size_t> Ordinals(ClientContext& context, const lake::ReadSet& wanted) const {
    const lake::ReadSet in_range =
        spec_.wanted_ranges.empty() ? lake::AnyFile : MakeRangeTest(context, spec_);
    std::vector<size_t> ordinals;
    for (size_t i = 0; i < spec_.files.size(); ++i) {
      const ScanFile& file = spec_.files[i];
      if ((!file.only_rows || !file.only_rows->empty()) && wanted(*file.action) &&
          in_range(*file.action)) {
        ordinals.push_back(i);
      }
    }
    return ordinals;
  }

  void RecordRead(lake::ReadSet read) {
    if (spec_.records_read) {
      entry_.client().warehouse().RecordRead(*spec_.table, std::move(read));
    }
  }

  duckdb::unique_ptr<duckdb::DeleteFilter> MakeRowFilter(size_t ordinal) const {
    const ScanFile& file = spec_.files[ordinal];
    std::atomic<int64_t>* scanned = spec_.rows_scanned ? &spec_.rows_scanned->at(ordinal) : nullptr;
    if (file.only_rows) {
      return duckdb::make_uniq<RowFilter>(file.only_rows, true, scanned);
    }
    if (!file.action->deletion_vector && !file.without_rows && scanned == nullptr) {
      return nullptr;
    }
    auto dropped = std::make_shared<schema::RowSet>(spec_.table->ReadDeletedRows(*file.action));
    if (file.without_rows) {
      *dropped |= *file.without_rows;
    }
    return duckdb::make_uniq<RowFilter>(std::move(dropped), false, scanned);
  }

  // Returns whether the file stores the column exactly as the table has it.
  bool FitColumn(const schema::Field& field, const schema::DataFile& file, size_t index,
                 duckdb::MultiFileReaderData& data, FileColumn& column) const {
    if (const auto value = PartitionValue(file, field, spec_.mapping)) {
      data.constant_map.Add(duckdb::MultiFileGlobalIndex(index), *value);
      return false;
    }
    const FileColumn* stored = FindStored(field, data.reader->columns, spec_.mapping);
    if (stored == nullptr && file.other_fields.contains(kRequiredColumnsField) &&
        file.other_fields[kRequiredColumnsField].contains(
            schema::PhysicalName(field, spec_.mapping))) {
      throw Error(
          "{} lacks the column {}, and silt cannot read the value that its partition gives for "
          "that. Rewrite the table's files.",
          file.path, field.name);
    }
    column = Fitted(field, stored, spec_);
    return stored != nullptr && stored->type == column.type &&
           (spec_.mapping == schema::ColumnMapping::kNone || !field.type.IsNested());
  }

  static void AddFilter(duckdb::unique_ptr<duckdb::TableFilterSet>& filters, size_t index,
                        duckdb::unique_ptr<duckdb::TableFilter> filter) {
    if (filter) {
      filters = filters ? std::move(filters) : duckdb::make_uniq<duckdb::TableFilterSet>();
      filters->PushFilter(duckdb::ProjectionIndex(index), std::move(filter));
    }
  }

  TableEntry& entry_;
  const ScanSpec& spec_;
  bool is_filtered_ = false;
};

class ScanEntry final : public TableEntry {
 public:
  ScanEntry(Client& client, duckdb::SchemaCatalogEntry& parent, const std::string& table_name,
            std::shared_ptr<const ScanSpec> spec)
      : TableEntry(client, parent, table_name, spec->schema), spec_(std::move(spec)) {}

  duckdb::virtual_column_map_t GetVirtualColumns() const override {
    const schema::Field metadata = MetadataColumn();
    return {{kFileColumnId, {kFileColumn, LogicalType::UBIGINT}},
            {MultiFileReader::COLUMN_IDENTIFIER_FILE_ROW_NUMBER, {kRowColumn, LogicalType::BIGINT}},
            {kMetadataColumnId, {duckdb::Identifier(metadata.name), ToDuckDbType(metadata.type)}},
            {duckdb::COLUMN_IDENTIFIER_EMPTY, {"", LogicalType::BOOLEAN}}};
  }

  duckdb::TableFunction GetScanFunction(ClientContext& context,
                                        duckdb::unique_ptr<duckdb::FunctionData>& data) override {
    duckdb::ExtensionLoader loader(*context.db, "silt");
    duckdb::TableFunction function =
        *loader.GetTableFunction("parquet_scan").functions.GetFunctionByOffset(0);
    function.function_info = duckdb::make_shared_ptr<Info>(*this);
    function.get_multi_file_reader =
        [](const duckdb::BoundTableFunction& scan) -> duckdb::unique_ptr<MultiFileReader> {
      ScanEntry& entry = scan.function_info->Cast<Info>().entry;
      return duckdb::make_uniq<Reader>(entry, *entry.spec_);
    };
    // These would answer from Parquet footers, which know nothing of deleted rows.
    function.statistics = nullptr;
    function.statistics_extended = nullptr;
    function.get_partition_stats = nullptr;
    // All pruning happens as the scan starts, and each row is read once.
    function.pushdown_complex_filter = nullptr;
    function.late_materialization = false;
    // Columns are fitted whole.
    function.supports_pushdown_extract = nullptr;
    function.projection_expression_pushdown = nullptr;
    Adopt<EntryOf>(function);

    duckdb::vector<Value> arguments = {"table"};
    duckdb::named_argument_map_t options;
    options["can_have_nan"] = Value::BOOLEAN(true);
    duckdb::vector<LogicalType> types;
    duckdb::vector<duckdb::Identifier> names;
    const duckdb::TableFunctionRef reference;
    duckdb::BoundTableFunction bound(function);
    duckdb::TableFunctionBindInput input(arguments, options, types, names, nullptr, nullptr, bound,
                                         reference);
    data = function.bind(context, input, types, names);
    data->Cast<duckdb::MultiFileBindData>().virtual_columns = GetVirtualColumns();
    return function;
  }

  using TableCatalogEntry::GetScanFunction;

 private:
  struct Info final : duckdb::TableFunctionInfo {
    explicit Info(ScanEntry& scanned) : entry(scanned) {}
    ScanEntry& entry;
  };

  static TableEntry& EntryOf(const duckdb::FunctionData& data) {
    return data.Cast<duckdb::MultiFileBindData>().multi_file_reader->Cast<Reader>().entry();
  }

  std::shared_ptr<const ScanSpec> spec_;
};

}  // namespace

std::shared_ptr<TableEntry> MakeScanEntry(Client& client, duckdb::SchemaCatalogEntry& schema,
                                          const std::string& name,
                                          std::shared_ptr<const ScanSpec> spec) {
  return std::make_shared<ScanEntry>(client, schema, name, std::move(spec));
}

}  // namespace silt::engine
