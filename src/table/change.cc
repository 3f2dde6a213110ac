#include "table/change.h"

#include <algorithm>

#include "base/strings.h"
#include "delta/deletion_vector.h"
#include "delta/features.h"
#include "delta/properties.h"
#include "delta/statistics.h"
#include "engine/quote.h"
#include "storage/path.h"
#include "table/constraints.h"
#include "table/file_digests.h"
#include "table/file_layout.h"
#include "table/file_metrics.h"
#include "table/log_upkeep.h"

namespace silt::table {
namespace {

void Merge(RowsByFile& into, const RowsByFile& rows) {
  for (const auto& [file, positions] : rows) {
    into[file] |= positions;
  }
}

std::string UnionAll(std::vector<std::string> queries) {
  std::ranges::transform(queries, queries.begin(), engine::Enclose);
  return Join(queries, " UNION ALL ");
}

bool IsActive(const delta::Transaction& transaction, const char* feature, const char* property) {
  return delta::Supports(transaction.protocol(), feature) &&
         delta::Flag(transaction.metadata(), property);
}

// These bear on the table's earlier versions: no column id may be used again, and time travel goes
// by the commits' own times.
void KeepLogProperties(const delta::Metadata& old, delta::Metadata& metadata) {
  const auto keep = [&](const char* name) {
    if (const auto found = old.configuration.find(name); found != old.configuration.end()) {
      metadata.configuration.insert(*found);
    }
  };
  metadata.configuration.erase(delta::property::kMaxColumnId);
  keep(delta::property::kMaxColumnId);
  keep(delta::property::kInCommitTimestamps);
  if (delta::Flag(metadata, delta::property::kInCommitTimestamps)) {
    keep(delta::property::kInCommitTimestampsFrom);
    keep(delta::property::kInCommitTimestampsSince);
  }
}

}  // namespace

int64_t CountRows(const RowsByFile& rows) {
  int64_t count = 0;
  for (const auto& [file, positions] : rows) {
    count += positions.size();
  }
  return count;
}

int64_t CountLiveRows(engine::Engine& engine, engine::ScanSpec spec) {
  int64_t rows = 0;
  std::erase_if(spec.files, [&](const engine::ScanFile& file) {
    const auto count = file.only_rows ? file.only_rows->size() : delta::LiveRowCount(*file.action);
    rows += count.value_or(0);
    return count.has_value();
  });
  if (!spec.files.empty()) {
    rows += engine.QueryInteger("SELECT count(*) FROM " + engine.Scan(std::move(spec)).sql());
  }
  return rows;
}

RowCounts RowCounts::Of(int64_t count, int64_t applied_count) const {
  const int64_t some = std::min(count, applied_count);
  return {inserted, updated, deleted, some, count - some};
}

RowCounts& RowCounts::operator+=(const RowCounts& other) {
  applied = written() + other.written();
  passed_over += other.passed_over;
  inserted += other.inserted;
  updated += other.updated;
  deleted += other.deleted;
  return *this;
}

Change::Change(engine::Engine& engine, const delta::Log& log)
    : engine_(engine), transaction_(log, engine.warehouse().Pinned(log)) {}

Change::~Change() {
  try {
    for (const std::string& path : uncommitted_paths_) {
      log().storage().Remove(path);
    }
  } catch (const Error&) {
    return;  // VACUUM takes what is left.
  }
}

int64_t Change::ReplaceAll(delta::Metadata metadata) {
  int64_t rows = 0;
  if (has_rows()) {
    rows = CountLiveRows(engine_, BaseFiles());
    for (const delta::FileAction& file : base()->files()) {
      transaction_.Remove(file, true);
    }
  }
  replaces_all_ = true;
  engine_.warehouse().RecordRead(log().root(), delta::AnyFile);
  metadata.id = this->metadata().id;
  metadata.created_ms = this->metadata().created_ms;
  KeepLogProperties(this->metadata(), metadata);
  transaction_.SetMetadata(std::move(metadata), nullptr);
  return rows;
}

engine::ScanSpec Change::Layout() const {
  return {.log = log(),
          .schema = schema(),
          .partition_columns = metadata().partition_columns,
          .mapping = transaction_.mapping(),
          .may_predate_types = !transaction_.actions().metadata.is_null()};
}

engine::ScanSpec Change::BaseFiles() const {
  engine::ScanSpec spec = Layout();
  if (has_rows()) {
    spec.files = engine::ScanSpec::Of(base()).files;
  }
  return spec;
}

engine::Relation Change::Rows() const {
  return RowsExcept({});
}

engine::Relation Change::RowsAt(const RowsByFile& rows) const {
  engine::ScanSpec spec = BaseFiles();
  const auto none = std::make_shared<delta::RowSet>();
  for (engine::ScanFile& file : spec.files) {
    file.only_rows = none;
  }
  for (const auto& [index, positions] : rows) {
    spec.files[index].only_rows = std::make_shared<delta::RowSet>(positions);
  }
  return engine_.Scan(std::move(spec));
}

engine::Relation Change::RowsExcept(const RowsByFile& rows) const {
  return engine_.Scan(BaseFilesExcept(rows));
}

engine::ScanSpec Change::BaseFilesExcept(const RowsByFile& rows) const {
  engine::ScanSpec spec = BaseFiles();
  spec.records_read = true;
  for (const auto& [index, positions] : rows) {
    spec.files[index].without_rows = std::make_shared<delta::RowSet>(positions);
  }
  return spec;
}

engine::Relation Change::WithWrittenFiles(engine::ScanSpec spec) const {
  for (const auto& [file, change_type] : written_) {
    spec.Add(file);
  }
  return engine_.Scan(std::move(spec));
}

engine::Relation Change::WrittenRows() const {
  return WithWrittenFiles(Layout());
}

engine::Relation Change::RowsAfter() const {
  RowsByFile gone = deleted_;
  Merge(gone, superseded_);
  return WithWrittenFiles(BaseFilesExcept(gone));
}

void Change::ClusterBy(const std::vector<std::string>& columns) {
  clustering_ = {.sort_by = {engine::QuoteNames(columns)}};
}

int64_t Change::Append(const NewRows& rows, const RowOrder& order) {
  const auto write = [&](const std::vector<std::string>& queries, const char* change_type) {
    if (queries.empty()) {
      return int64_t{0};
    }
    return Adopt(
        Write(Checked(engine_, metadata(), UnionAll(queries)), clustering_.value_or(order)),
        change_type);
  };
  if (IsActive(transaction_, delta::feature::kChangeDataFeed, delta::property::kChangeDataFeed)) {
    const int64_t inserted = write(rows.inserted, kInsert);
    return inserted + write(rows.updated, kPostimage);
  }
  if (rows.both) {
    return write({*rows.both}, kInsert);
  }
  std::vector<std::string> all = rows.inserted;
  all.insert(all.end(), rows.updated.begin(), rows.updated.end());
  return write(all, kInsert);
}

int64_t Change::Adopt(std::vector<delta::FileAction> files, const char* change_type) {
  for (const delta::FileAction& file : files) {
    written_.emplace_back(file, change_type);
  }
  return AddFiles(std::move(files), true);
}

void Change::Delete(const RowsByFile& rows) {
  Merge(deleted_, rows);
}

void Change::Supersede(const RowsByFile& rows) {
  Merge(superseded_, rows);
}

void Change::Rearrange(const std::vector<delta::FileAction>& files, const RowOrder& order,
                       const std::function<std::string(const std::string& rows)>& arrange) {
  CheckDigests(log(), files);
  engine::ScanSpec spec = Layout();
  for (const delta::FileAction& file : files) {
    spec.Add(file);
    transaction_.Remove(file, false);
  }
  const engine::Relation rows = engine_.Scan(std::move(spec));
  AddFiles(Write(arrange ? arrange(rows.sql()) : "FROM " + rows.sql(), order), false);
}

void Change::WriteSideFile(const std::string& path, std::string_view bytes) {
  log().storage().WriteNew(ReserveSideFile(path), bytes);
}

std::string Change::ReserveSideFile(const std::string& path) {
  return uncommitted_paths_.emplace_back(storage::JoinPath(log().root(), path));
}

std::vector<delta::FileAction> Change::Write(const std::string& query, const RowOrder& order,
                                             bool is_change_data) {
  FileLayout layout(transaction_, is_change_data);
  layout.spec.keeps_order = order.is_exact;
  layout.spec.on_create = [this](const std::string& path) { uncommitted_paths_.push_back(path); };
  return engine_.WriteFiles(layout.Arrange(query, order.sort_by), layout.spec);
}

int64_t Change::AddFiles(std::vector<delta::FileAction> files, bool data_change) {
  int64_t rows = 0;
  for (delta::FileAction& file : files) {
    rows += delta::LiveRowCount(file).value_or(0);
    file.data_change = data_change;
    transaction_.Add(std::move(file));
  }
  return rows;
}

// Readers work out inserts and the deletion of whole files by themselves. A commit that does
// anything else must list all of its changes.
void Change::WriteChangeData(bool removes_whole_files) {
  if (!IsActive(transaction_, delta::feature::kChangeDataFeed, delta::property::kChangeDataFeed) ||
      (removes_whole_files && superseded_.empty())) {
    return;
  }
  engine::ScanSpec spec = Layout();
  spec.AddConstantColumn({kChangeTypeColumn, {delta::TypeId::kString}});
  const auto add = [&](delta::FileAction file, const char* change_type) -> engine::ScanFile& {
    file.partition_values[kChangeTypeColumn] = change_type;
    return spec.Add(std::move(file));
  };
  for (const auto& [rows, type] :
       {std::pair(&deleted_, kDelete), std::pair(&superseded_, kPreimage)}) {
    for (const auto& [index, positions] : *rows) {
      add(base()->files()[index], type).only_rows = std::make_shared<delta::RowSet>(positions);
    }
  }
  for (const auto& [file, change_type] : written_) {
    add(file, change_type);
  }
  const engine::Relation changes = engine_.Scan(std::move(spec));
  for (delta::FileAction& file : Write("FROM " + changes.sql(), {}, true)) {
    transaction_.AddChangeFile(std::move(file));
  }
}

void Change::ApplyDeletes(delta::Operation& operation) {
  RowsByFile gone = deleted_;
  Merge(gone, superseded_);
  const bool uses_vectors =
      IsActive(transaction_, delta::feature::kDeletionVectors, delta::property::kDeletionVectors);
  delta::DeletionVectorWriter vectors(log().storage(), log().root());
  engine::ScanSpec to_rewrite = Layout();
  int64_t vector_count = 0;
  for (auto& [index, positions] : gone) {
    delta::FileAction file = base()->files()[index];
    transaction_.Remove(file, true);
    delta::Statistics statistics = delta::Statistics::Parse(file.stats);
    if (statistics.row_count == file.deleted_rows() + positions.size()) {
      continue;
    }
    // The protocol allows a deletion vector only beside a row count.
    if (!uses_vectors || !statistics.row_count) {
      CheckDigests(log(), {file});
      to_rewrite.Add(file).without_rows = std::make_shared<delta::RowSet>(std::move(positions));
      continue;
    }
    positions |= delta::ReadDeletedRows(log().storage(), log().root(), file);
    statistics.tight_bounds = false;
    file.stats = statistics.ToJson();
    file.deletion_vector = vectors.Add(positions);
    file.data_change = true;
    if (vector_count++ == 0) {
      uncommitted_paths_.push_back(
          delta::DeletionVectorLocation(log().root(), *file.deletion_vector).value_or(""));
    }
    transaction_.Add(std::move(file));
  }
  vectors.Finish();
  WriteChangeData(vector_count == 0 && to_rewrite.files.empty());
  operation.metrics["numDeletionVectorsAdded"] = vector_count;
  operation.metrics["numCopiedRows"] = 0;
  if (!to_rewrite.files.empty()) {
    const engine::Relation kept = engine_.Scan(std::move(to_rewrite));
    operation.metrics["numCopiedRows"] = AddFiles(Write("FROM " + kept.sql(), {}), true);
  }
}

delta::SnapshotPtr Change::Commit(delta::Operation operation) {
  if (!deleted_.empty() || !superseded_.empty()) {
    ApplyDeletes(operation);
  }
  AddFileMetrics(transaction_.actions(), operation);
  delta::SnapshotPtr result;
  // From here on the files may belong to the table, unless the commit is known to have lost.
  auto paths = std::exchange(uncommitted_paths_, {});
  try {
    result = transaction_.Commit(operation, engine_.warehouse().ReadsOf(log().root()));
  } catch (const delta::ConflictError&) {
    uncommitted_paths_ = std::move(paths);
    throw;
  }
  engine_.warehouse().Pin(result);
  MaintainLog(engine_, result);
  return result;
}

}  // namespace silt::table
