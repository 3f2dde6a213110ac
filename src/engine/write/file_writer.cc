// A COPY format that hands row groups to DuckDB's Parquet writer, and decides itself which file
// each goes to. Threads encode their row groups side by side, and share the files.

#include "engine/write/file_writer.h"

#include <list>
#include <thread>

#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "base/units.h"
#include "duckdb/catalog/catalog.hpp"
#include "duckdb/catalog/catalog_entry/copy_function_catalog_entry.hpp"
#include "duckdb/function/copy_function.hpp"
#include "duckdb/parser/parsed_data/copy_info.hpp"
#include "engine/file_system.h"
#include "engine/sql/quote.h"
#include "engine/types.h"
#include "engine/write/dictionary_limit.h"
#include "engine/write/statistics_collector.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

using duckdb::ClientContext;
using duckdb::ColumnDataCollection;
using duckdb::DataChunk;
using duckdb::Value;
using Partition = std::vector<std::optional<std::string>>;

constexpr const char* kParallelFormat = "silt_files";
constexpr const char* kOrderedFormat = "silt_ordered_files";
constexpr size_t kRowGroupRows = DEFAULT_ROW_GROUP_SIZE;
constexpr int64_t kRowGroupBytes = 64 * kMebibyte;
constexpr size_t kMostOpenFiles = 32;

// The FIELD_IDS of these fields, or NULL if none has an id.
Value FieldIds(const schema::Schema& fields, schema::ColumnMapping mapping) {
  duckdb::child_list_t<Value> entries;
  for (const schema::Field& field : fields) {
    duckdb::child_list_t<Value> parts;
    if (const auto id = schema::ColumnId(field)) {
      parts.emplace_back("__duckdb_field_id", Value::INTEGER(static_cast<int32_t>(*id)));
    }
    if (const Value nested = FieldIds(field.type.children, mapping); !nested.IsNull()) {
      const auto& values = duckdb::StructValue::GetChildren(nested);
      for (size_t i = 0; i < values.size(); ++i) {
        parts.emplace_back(duckdb::StructType::GetChildName(nested.type(), i), values[i]);
      }
    }
    if (!parts.empty()) {
      entries.emplace_back(schema::PhysicalName(field, mapping), Value::STRUCT(std::move(parts)));
    }
  }
  return entries.empty() ? Value() : Value::STRUCT(std::move(entries));
}

// Readers take partition values from the log, so the folder's name is only for people.
std::string FolderName(std::string_view column, const std::optional<std::string>& value) {
  constexpr size_t kMostCharacters = 8;
  constexpr size_t kMostBytes = 110;
  const auto escape = [](std::string_view text) {
    const std::string whole = storage::PercentEncode(text, "-_.");
    return whole.size() <= kMostBytes
               ? whole
               : storage::PercentEncode(Utf8Prefix(text, kMostCharacters), "-_.");
  };
  return escape(column) + "=" + (value ? escape(*value) : "__HIVE_DEFAULT_PARTITION__");
}

}  // namespace

class FileWriteJob {
 public:
  FileWriteJob(Client& client, const WriteSpec& spec) : client_(client), spec_(spec) {
    client_.write_job = this;
    client_.on_file_written = [this](const std::string& location, const Digest& digest) {
      const std::scoped_lock lock(mutex_);
      digests_[location] = digest;
    };
  }
  FileWriteJob(const FileWriteJob&) = delete;
  FileWriteJob& operator=(const FileWriteJob&) = delete;
  ~FileWriteJob() {
    client_.write_job = nullptr;
    client_.on_file_written = nullptr;
  }

  const WriteSpec& spec() const { return spec_; }
  int64_t row_group_bytes() const { return row_group_bytes_; }
  std::vector<schema::DataFile> TakeFiles() { return std::move(finished_); }

  void Bind(ClientContext& context) {
    // Each thread holds a row group several times over while it encodes it, and cannot spill that.
    const Database& database = client_.database();
    const int64_t encoders = std::max(client_.session().threads(), database.batches_under_way());
    const int64_t share = database.memory_limit_bytes() / encoders / 16;
    row_group_bytes_ = std::min({kRowGroupBytes, spec_.target_file_bytes, share});
    parquet_ = &duckdb::Catalog::GetEntry<duckdb::CopyFunctionCatalogEntry>(
                    context, duckdb::QualifiedName(SYSTEM_CATALOG, DEFAULT_SCHEMA, "parquet"))
                    .function;
    parquet_data_ = BindParquet(context, std::nullopt);
  }

  std::shared_ptr<duckdb::FunctionData> BindParquet(ClientContext& context,
                                                    std::optional<int64_t> dictionary_limit) const {
    duckdb::vector<duckdb::Identifier> names;
    duckdb::vector<duckdb::LogicalType> types;
    for (const schema::Field& column : spec_.columns) {
      names.emplace_back(schema::PhysicalName(column, spec_.mapping));
      types.push_back(ToDuckDbType(column.type, spec_.mapping));
    }
    duckdb::CopyInfo info;
    info.options["compression"] = {Value(spec_.codec == "none" ? "uncompressed" : spec_.codec)};
    if (spec_.mapping != schema::ColumnMapping::kNone || spec_.is_for_iceberg) {
      info.options["field_ids"] = {FieldIds(spec_.columns, spec_.mapping)};
    }
    // Not every reader of variants can read shredded ones.
    duckdb::child_list_t<Value> unshredded;
    for (size_t i = 0; i < names.size(); ++i) {
      if (spec_.columns[i].type.id == schema::TypeId::kVariant) {
        unshredded.emplace_back(names[i], Value("NULL"));
      }
    }
    if (!unshredded.empty()) {
      info.options["shredding"] = {Value::STRUCT(std::move(unshredded))};
    }
    if (dictionary_limit) {
      info.options["dictionary_size_limit"] = {Value::BIGINT(*dictionary_limit)};
    }
    duckdb::CopyFunctionBindInput input(info);
    return std::shared_ptr<duckdb::FunctionData>(
        parquet_->copy_to_bind(context, input, names, types).release());
  }

  void WriteRowGroup(ClientContext& context, const Partition& partition,
                     duckdb::unique_ptr<ColumnDataCollection> rows,
                     StatisticsCollector& statistics) {
    const auto file = Acquire(context, partition, *rows);
    const auto encoded =
        parquet_->prepare_batch(context, *file->settings, *file->writer, std::move(rows));
    parquet_->flush_batch(context, *file->settings, *file->writer, *encoded);

    std::list<OpenFile> done;
    {
      const std::scoped_lock lock(mutex_);
      file->statistics.Absorb(statistics);
      --file->users;
      file->is_full =
          std::cmp_greater(parquet_->file_size_bytes(*file->writer), spec_.target_file_bytes);
      for (auto next = open_.begin(); next != open_.end();) {
        const auto candidate = next++;
        if (candidate->users == 0 && (candidate->is_full || open_.size() > kMostOpenFiles)) {
          done.splice(done.end(), open_, candidate);
        }
      }
    }
    Close(context, done);
  }

  void Finish(ClientContext& context) { Close(context, open_); }

 private:
  struct OpenFile {
    Partition partition;
    std::string path;  // Below the table's root.
    StatisticsCollector statistics;
    std::shared_ptr<duckdb::FunctionData> settings;
    duckdb::unique_ptr<duckdb::GlobalFunctionData> writer;
    int users = 0;
    bool is_full = false;
  };

  std::list<OpenFile>::iterator Acquire(ClientContext& context, const Partition& partition,
                                        const ColumnDataCollection& rows) {
    const std::scoped_lock lock(mutex_);
    auto file = std::ranges::find_if(
        open_, [&](const OpenFile& open) { return !open.is_full && open.partition == partition; });
    if (file == open_.end()) {
      std::string path = spec_.folder;
      for (size_t i = 0; i < partition.size(); ++i) {
        path = storage::JoinPath(path, FolderName(spec_.partition_columns[i], partition[i]));
      }
      path = storage::JoinPath(path, fmt::format("part-{}.parquet", NewId()));
      const std::string location = storage::JoinPath(spec_.table_root, path);
      spec_.on_create(location);
      const auto limit = LowerDictionaryLimit(rows);
      const auto settings = limit ? BindParquet(context, limit) : parquet_data_;
      file = open_.insert(open_.end(), {partition, path, StatisticsCollector(spec_), settings,
                                        parquet_->copy_to_initialize_global(
                                            context, *settings, ThroughStorage(location))});
    }
    ++file->users;
    return file;
  }

  void Close(ClientContext& context, std::list<OpenFile>& files) {
    for (; !files.empty(); files.pop_front()) {
      OpenFile& file = files.front();
      parquet_->copy_to_finalize(context, *file.settings, *file.writer);
      const std::string location = storage::JoinPath(spec_.table_root, file.path);
      const auto stored = client_.Guard([&] { return client_.storage().Open(location)->info(); });
      schema::DataFile action{.path = storage::PercentEncode(file.path, "-_./="),
                              .size_bytes = stored.size_bytes,
                              .timestamp_ms = NowMillis(),
                              .stats = file.statistics.Finish().ToJson()};
      for (size_t i = 0; i < file.partition.size(); ++i) {
        action.partition_values[spec_.partition_columns[i]] = file.partition[i];
      }
      const std::scoped_lock lock(mutex_);
      action.other_fields["tags"][kDigestTag] = digests_.at(location).Hex();
      finished_.push_back(std::move(action));
    }
  }

  Client& client_;
  const WriteSpec& spec_;
  int64_t row_group_bytes_ = 0;
  const duckdb::CopyFunction* parquet_ = nullptr;
  std::shared_ptr<duckdb::FunctionData> parquet_data_;
  std::mutex mutex_;
  std::list<OpenFile> open_;  // Oldest first.
  std::vector<schema::DataFile> finished_;
  std::map<std::string, Digest> digests_;
};

namespace {

// One thread's rows that do not yet fill a row group. All are of one partition.
class RowBuffer {
 public:
  explicit RowBuffer(FileWriteJob& job)
      : job_(job), partition_(job.spec().partition_columns.size()), statistics_(job.spec()) {
    for (const schema::Field& column : job.spec().columns) {
      types_.push_back(ToDuckDbType(column.type));
    }
  }

  void Add(ClientContext& context, DataChunk& input) {
    for (size_t i = types_.size(); i < input.ColumnCount(); ++i) {
      input.data[i].Flatten();
    }
    for (size_t start = 0, end = 0; start < input.size(); start = end) {
      if (!InPartition(input, start)) {
        Flush(context);
        for (size_t i = 0; i < partition_.size(); ++i) {
          partition_[i] = PartitionText(input, i, start);
        }
      }
      end = partition_.empty() ? input.size() : start + 1;
      while (end < input.size() && InPartition(input, end)) {
        ++end;
      }
      Append(context, input, start, end);
    }
  }

  void Flush(ClientContext& context) {
    if (rows_) {
      append_state_.reset();
      job_.WriteRowGroup(context, partition_, std::move(rows_), statistics_);
    }
  }

 private:
  std::optional<std::string_view> PartitionText(DataChunk& input, size_t column, size_t row) const {
    duckdb::Vector& vector = input.data[types_.size() + column];
    const auto& text = duckdb::FlatVector::GetData<duckdb::string_t>(vector)[row];
    if (duckdb::FlatVector::IsNull(vector, row) || text.Empty()) {
      return std::nullopt;
    }
    return std::string_view(text.GetData(), text.GetSize());
  }

  bool InPartition(DataChunk& input, size_t row) const {
    for (size_t i = 0; i < partition_.size(); ++i) {
      if (PartitionText(input, i, row) != partition_[i]) {
        return false;
      }
    }
    return true;
  }

  void Append(ClientContext& context, DataChunk& input, size_t start, size_t end) {
    DataChunk run;
    run.InitializeEmpty(types_);
    for (size_t i = 0; i < types_.size(); ++i) {
      run.data[i].Reference(input.data[i]);
    }
    run.CheckCardinality(input.size());
    if (end - start < input.size()) {
      run.Slice(start, end - start);
    }
    if (!rows_) {
      rows_ = duckdb::make_uniq<ColumnDataCollection>(context, types_);
      rows_->InitializeAppend(append_state_.emplace());
    }
    statistics_.Add(run);
    rows_->Append(*append_state_, run);
    if (rows_->Count() >= kRowGroupRows ||
        std::cmp_greater_equal(rows_->SizeInBytes(), job_.row_group_bytes())) {
      Flush(context);
    }
  }

  FileWriteJob& job_;
  duckdb::vector<duckdb::LogicalType> types_;
  Partition partition_;
  StatisticsCollector statistics_;
  duckdb::unique_ptr<ColumnDataCollection> rows_;
  std::optional<duckdb::ColumnDataAppendState> append_state_;
};

// DuckDB hands rows over a few thousand at a time, and keeps nothing for a thread in between. Each
// thread has a buffer of its own, so that adjacent rows stay together. An ordered write has one
// thread at a time, and one buffer.
class RowBuffers final : public duckdb::GlobalFunctionData {
 public:
  explicit RowBuffers(FileWriteJob& job) : job_(job) {}

  void Add(ClientContext& context, const ColumnDataCollection& rows) {
    RowBuffer& buffer = OwnBuffer();
    for (DataChunk& chunk : rows.Chunks()) {
      buffer.Add(context, chunk);
    }
  }

  void Finish(ClientContext& context) {
    for (auto& [thread, buffer] : buffers_) {
      buffer.Flush(context);
    }
    job_.Finish(context);
  }

 private:
  RowBuffer& OwnBuffer() {
    const auto owner = job_.spec().keeps_order ? std::thread::id() : std::this_thread::get_id();
    const std::scoped_lock lock(mutex_);
    return buffers_.try_emplace(owner, job_).first->second;
  }

  FileWriteJob& job_;
  std::mutex mutex_;
  std::map<std::thread::id, RowBuffer> buffers_;
};

struct WriteBinding final : duckdb::TableFunctionData {
  explicit WriteBinding(FileWriteJob& running) : job(running) {}
  FileWriteJob& job;
};

duckdb::CopyFunction MakeFormat(const char* name) {
  using duckdb::FunctionData;
  using Global = duckdb::GlobalFunctionData;
  duckdb::CopyFunction format(name);
  format.copy_to_bind =
      [](ClientContext& context, duckdb::CopyFunctionBindInput& /*input*/,
         const duckdb::vector<duckdb::Identifier>& /*names*/,
         const duckdb::vector<duckdb::LogicalType>& /*types*/) -> duckdb::unique_ptr<FunctionData> {
    FileWriteJob* job = Client::Of(context).write_job;
    if (job == nullptr) {
      throw duckdb::BinderException("This format is for silt's own use. Use INSERT instead.");
    }
    job->Bind(context);
    return duckdb::make_uniq<WriteBinding>(*job);
  };
  format.copy_to_initialize_global = [](ClientContext& /*context*/, FunctionData& data,
                                        const std::string& /*path*/) -> duckdb::unique_ptr<Global> {
    return duckdb::make_uniq<RowBuffers>(data.Cast<WriteBinding>().job);
  };
  // Only this step runs on all threads at once, so it does the writing too.
  format.prepare_batch = [](ClientContext& context, FunctionData& /*data*/, Global& global,
                            duckdb::unique_ptr<ColumnDataCollection> rows) {
    global.Cast<RowBuffers>().Add(context, *rows);
    rows.reset();
    return duckdb::make_uniq<duckdb::PreparedBatchData>();
  };
  format.flush_batch = [](ClientContext& /*context*/, FunctionData& /*data*/, Global& /*global*/,
                          duckdb::PreparedBatchData& /*batch*/) {};
  format.copy_to_finalize = [](ClientContext& context, FunctionData& /*data*/, Global& global) {
    global.Cast<RowBuffers>().Finish(context);
  };
  return format;
}

}  // namespace

void RegisterFileWriter(duckdb::ExtensionLoader& loader) {
  loader.RegisterFunction(MakeFormat(kOrderedFormat));
  duckdb::CopyFunction parallel = MakeFormat(kParallelFormat);
  parallel.execution_mode = [](bool /*keeps_order*/, bool /*has_batches*/) {
    return duckdb::CopyFunctionExecutionMode::PARALLEL_COPY_TO_FILE;
  };
  loader.RegisterFunction(parallel);
}

std::vector<schema::DataFile> WriteParquetFiles(Client& client, const WriteSpec& spec,
                                                const std::function<void(std::string_view)>& copy) {
  FileWriteJob job(client, spec);
  copy(fmt::format("{} (FORMAT {})", QuoteText(ThroughStorage(spec.table_root)),
                   spec.keeps_order ? kOrderedFormat : kParallelFormat));
  return job.TakeFiles();
}

}  // namespace silt::engine
