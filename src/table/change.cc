#include "table/change.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "iceberg/format.h"
#include "lake/properties.h"
#include "lake/table.h"
#include "schema/statistics.h"
#include "schema/types.h"
#include "storage/path.h"
#include "table/constraints.h"
#include "table/copies.h"
#include "table/file_digests.h"
#include "table/file_layout.h"
#include "table/file_metrics.h"
#include "table/identity.h"
#include "table/log_upkeep.h"
#include "table/publication.h"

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

// These bear on the table's earlier versions: no column id may be used again, time travel goes by
// the commits' own times, and other programs must go on finding the table.
void KeepLogProperties(const lake::Metadata& old, lake::Metadata& metadata) {
  const auto keep = [&](const char* name) {
    if (const auto found = old.configuration.find(name); found != old.configuration.end()) {
      metadata.configuration.insert(*found);
    }
  };
  metadata.configuration.erase(lake::property::kMaxColumnId);
  keep(lake::property::kMaxColumnId);
  keep(lake::property::kInCommitTimestamps);
  keep(lake::property::kCheckpointsProtectedBefore);
  keep(lake::property::kIceberg);
  keep("io.unitycatalog.tableId");
  if (lake::Flag(metadata, lake::property::kInCommitTimestamps)) {
    keep(lake::property::kInCommitTimestampsFrom);
    keep(lake::property::kInCommitTimestampsSince);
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

int64_t CountLiveRows(engine::Session& session, engine::ScanSpec spec) {
  int64_t rows = 0;
  std::erase_if(spec.files, [&](const engine::ScanFile& file) {
    const auto count = file.only_rows ? file.only_rows->size() : schema::LiveRowCount(*file.action);
    rows += count.value_or(0);
    return count.has_value();
  });
  if (!spec.files.empty()) {
    rows += session.QueryInteger("SELECT count(*) FROM " + session.Scan(std::move(spec)).sql());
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

Change::Change(engine::Session& session, const lake::TablePtr& table)
    : session_(session), transaction_(table->Begin(session.warehouse().Pinned(table))) {}

Change::~Change() {
  try {
    for (const std::string& path : uncommitted_paths_) {
      table()->storage().Remove(path);
    }
  } catch (const Error&) {
    return;  // VACUUM takes what is left.
  }
}

void Change::SetMetadata(lake::Metadata metadata) {
  transaction_->SetMetadata(std::move(metadata), base() ? &base()->metadata() : nullptr);
  if (base() && !replaces_all_ && !rewrites_base_ && NeedsFilesForIceberg(*transaction_)) {
    RewriteAll();
  }
}

void Change::Reshape(lake::Metadata metadata) {
  transaction_->SetMetadata(std::move(metadata), base() ? &base()->metadata() : nullptr);
  RewriteAll();
}

void Change::RewriteAll() {
  // A file that is added meanwhile would have the old columns.
  session_.warehouse().RecordRead(*table(), lake::AnyFile);
  rewrites_base_ = has_rows();
  for (const auto& [file, change_type] : std::exchange(written_, {})) {
    transaction_->Withdraw(file);
    engine::ScanSpec spec = Layout();
    spec.Add(file);
    const engine::Relation rows = session_.Scan(std::move(spec));
    Adopt(Write("FROM " + rows.sql(), Clustered({})), change_type);
    table()->storage().Remove(table()->Locate(file));
  }
}

int64_t Change::ReplaceAll(lake::Metadata metadata) {
  int64_t rows = 0;
  if (has_rows()) {
    rows = CountLiveRows(session_, BaseFiles());
    for (const schema::DataFile& file : base()->files()) {
      transaction_->Remove(file, true);
    }
  }
  replaces_all_ = true;
  session_.warehouse().RecordRead(*table(), lake::AnyFile);
  metadata.id = this->metadata().id;
  metadata.created_ms = this->metadata().created_ms;
  KeepLogProperties(this->metadata(), metadata);
  transaction_->SetMetadata(std::move(metadata), nullptr);
  return rows;
}

engine::ScanSpec Change::Layout() const {
  return {.table = table(),
          .schema = schema(),
          .partition_columns = metadata().partition_columns,
          .mapping = transaction_->mapping(),
          .may_predate_types = transaction_->changes_definition()};
}

engine::ScanSpec Change::BaseFiles() const {
  engine::ScanSpec spec = Layout();
  if (has_rows()) {
    spec.files = engine::ScanSpec::Of(base()).files;
  }
  if (rewrites_base_) {
    // The bounds in the files' statistics follow the order of the old types.
    for (engine::ScanFile& file : spec.files) {
      const auto unbounded = std::make_shared<schema::DataFile>(*file.action);
      unbounded->stats =
          schema::Statistics{schema::Statistics::Parse(unbounded->stats).row_count}.ToJson();
      file.action = unbounded;
    }
  }
  return spec;
}

engine::Relation Change::Rows() const {
  return RowsExcept({});
}

engine::Relation Change::RowsWithKeys(const engine::Lookup& lookup) const {
  return engine::Locate(session_, BaseFilesExcept({}), lookup);
}

engine::Relation Change::RowsAt(const RowsByFile& rows) const {
  return session_.Scan(FilesAt(rows));
}

engine::ScanSpec Change::FilesAt(const RowsByFile& rows) const {
  engine::ScanSpec spec = BaseFiles();
  const auto none = std::make_shared<schema::RowSet>();
  for (engine::ScanFile& file : spec.files) {
    file.only_rows = none;
  }
  for (const auto& [index, positions] : rows) {
    spec.files[index].only_rows = std::make_shared<schema::RowSet>(positions);
  }
  return spec;
}

engine::Relation Change::RowsExcept(const RowsByFile& rows) const {
  return session_.Scan(BaseFilesExcept(rows));
}

engine::ScanSpec Change::BaseFilesExcept(const RowsByFile& rows) const {
  engine::ScanSpec spec = BaseFiles();
  spec.records_read = true;
  for (const auto& [index, positions] : rows) {
    spec.files[index].without_rows = std::make_shared<schema::RowSet>(positions);
  }
  return spec;
}

engine::ScanSpec Change::WithWrittenFiles(engine::ScanSpec spec) const {
  for (const auto& [file, change_type] : written_) {
    spec.Add(file);
  }
  return spec;
}

engine::Relation Change::WrittenRows() const {
  return session_.Scan(WithWrittenFiles(Layout()));
}

engine::Relation Change::RowsAfter(const engine::Lookup& lookup) const {
  RowsByFile gone = deleted_;
  Merge(gone, superseded_);
  return engine::Locate(session_, WithWrittenFiles(BaseFilesExcept(gone)), lookup);
}

void Change::ClusterBy(const std::vector<std::string>& columns) {
  clustering_ = {.sort_by = {engine::QuoteNames(columns)}};
}

RowOrder Change::Clustered(const RowOrder& order) const {
  if (clustering_ || metadata().clustering_columns.empty()) {
    return clustering_.value_or(order);
  }
  RowOrder clustered;
  for (std::vector<std::string> path : metadata().clustering_columns) {
    std::ranges::transform(path, path.begin(), engine::QuoteName);
    clustered.sort_by.push_back(Join(path, "."));
  }
  return clustered;
}

int64_t Change::AppendQuery(const std::string& query, const RowOrder& order,
                            const char* change_type) {
  return Adopt(Write(Checked(session_, metadata(), query), Clustered(order)), change_type);
}

int64_t Change::AppendWithIdentities(const NewRows& rows, const RowOrder& order) {
  const int64_t inserted =
      rows.inserted.empty()
          ? 0
          : AppendQuery(WithNewIdentities(schema(), UnionAll(rows.inserted)), order, kInsert);
  if (inserted > 0) {
    lake::Metadata advanced = metadata();
    AdvanceIdentities(advanced.schema, inserted);
    transaction_->SetMetadata(std::move(advanced), &metadata());
  }
  return inserted + (rows.updated.empty()
                         ? 0
                         : AppendQuery(WithKeptIdentities(schema(), UnionAll(rows.updated)), order,
                                       kPostimage));
}

int64_t Change::Append(const NewRows& rows, const RowOrder& order) {
  const auto write = [&](const std::vector<std::string>& queries, const char* change_type) {
    return queries.empty() ? 0 : AppendQuery(UnionAll(queries), order, change_type);
  };
  if (std::ranges::any_of(schema(), IsIdentity)) {
    return AppendWithIdentities(rows, order);
  }
  if (transaction_->has_change_feed()) {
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

int64_t Change::Adopt(std::vector<schema::DataFile> files, const char* change_type) {
  for (const schema::DataFile& file : files) {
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

void Change::Rearrange(const std::vector<schema::DataFile>& files, const RowOrder& order,
                       const std::function<std::string(const std::string& rows)>& arrange) {
  CheckDigests(table(), files);
  engine::ScanSpec spec = Layout();
  for (const schema::DataFile& file : files) {
    spec.Add(file);
    transaction_->Remove(file, false);
  }
  AddFiles(Copy(std::move(spec), order, arrange), false);
}

std::vector<schema::DataFile> Change::Copy(
    engine::ScanSpec spec, const RowOrder& order,
    const std::function<std::string(const std::string& rows)>& arrange) {
  CheckVariantsCanBeCopied(session_, spec);
  ScanRowTracking(metadata(), spec);
  const engine::Relation rows = session_.Scan(std::move(spec));
  std::vector<schema::DataFile> files = Write(
      arrange ? arrange(rows.sql())
              : fmt::format("SELECT *, {} FROM {}", engine::kRowColumn, rows.sql()),
      order.sort_by.empty() && !metadata().clustering_columns.empty() ? Clustered(order) : order,
      FileLayout::Rows::kCopied);
  for (schema::DataFile& file : files) {
    if (order.completes_clustering) {
      file.other_fields[kClusteringProviderField] = kClusteringProvider;
    }
  }
  return files;
}

void Change::WriteSideFile(const std::string& path, std::string_view bytes) {
  table()->storage().WriteNew(ReserveSideFile(path), bytes);
}

std::string Change::ReserveSideFile(const std::string& path) {
  return uncommitted_paths_.emplace_back(storage::JoinPath(table()->root(), path));
}

std::vector<schema::DataFile> Change::Write(const std::string& query, const RowOrder& order,
                                            FileLayout::Rows rows) {
  FileLayout layout(*transaction_, rows);
  layout.spec.keeps_order = order.is_exact;
  layout.spec.on_create = [this](const std::string& path) { uncommitted_paths_.push_back(path); };
  return session_.WriteFiles(layout.Arrange(query, order.sort_by), layout.spec);
}

int64_t Change::AddFiles(std::vector<schema::DataFile> files, bool data_change) {
  int64_t rows = 0;
  for (schema::DataFile& file : files) {
    rows += schema::LiveRowCount(file).value_or(0);
    file.data_change = data_change;
    transaction_->Add(std::move(file));
  }
  return rows;
}

// Readers work out inserts and the deletion of whole files by themselves. A commit that does
// anything else must list all of its changes.
void Change::WriteChangeData(bool removes_whole_files) {
  if (!transaction_->has_change_feed() || (removes_whole_files && superseded_.empty())) {
    return;
  }
  engine::ScanSpec spec = Layout();
  spec.AddConstantColumn({kChangeTypeColumn, {schema::TypeId::kString}});
  const auto add = [&](schema::DataFile file, const char* change_type) -> engine::ScanFile& {
    file.partition_values[kChangeTypeColumn] = change_type;
    return spec.Add(std::move(file));
  };
  for (const auto& [rows, type] :
       {std::pair(&deleted_, kDelete), std::pair(&superseded_, kPreimage)}) {
    for (const auto& [index, positions] : *rows) {
      add(base()->files()[index], type).only_rows = std::make_shared<schema::RowSet>(positions);
    }
  }
  for (const auto& [file, change_type] : written_) {
    add(file, change_type);
  }
  const engine::Relation changes = session_.Scan(std::move(spec));
  for (schema::DataFile& file : Write("FROM " + changes.sql(), {}, FileLayout::Rows::kChanges)) {
    transaction_->AddChangeFile(std::move(file));
  }
}

void Change::ApplyDeletes(lake::Operation& operation) {
  RowsByFile gone = deleted_;
  Merge(gone, superseded_);
  if (schema::DataType::Struct(schema()).Contains(schema::TypeId::kVariant)) {
    CheckVariantsCanBeCopied(session_,
                             FilesAt(transaction_->has_change_feed() ? gone : superseded_));
  }
  const bool uses_vectors = transaction_->has_deletion_vectors() && !rewrites_base_;
  engine::ScanSpec to_rewrite = Layout();
  int64_t vector_count = 0;
  for (auto& [index, positions] : gone) {
    schema::DataFile file = base()->files()[index];
    transaction_->Remove(file, true);
    schema::Statistics statistics = schema::Statistics::Parse(file.stats);
    if (statistics.row_count == file.deleted_rows() + positions.size()) {
      continue;
    }
    // The protocol allows a deletion vector only beside a row count.
    if (!uses_vectors || !statistics.row_count) {
      CheckDigests(table(), {file});
      to_rewrite.Add(file).without_rows = std::make_shared<schema::RowSet>(std::move(positions));
      continue;
    }
    positions |= table()->ReadDeletedRows(file);
    statistics.tight_bounds = false;
    file.stats = statistics.ToJson();
    file.deletion_vector = transaction_->WriteDeletedRows(positions);
    file.data_change = true;
    if (vector_count++ == 0) {
      uncommitted_paths_.push_back(table()->LocateDeletedRows(file).value_or(""));
    }
    transaction_->Add(std::move(file));
  }
  WriteChangeData(vector_count == 0 && to_rewrite.files.empty());
  operation.metrics["numDeletionVectorsAdded"] = vector_count;
  operation.metrics["numCopiedRows"] = 0;
  if (!to_rewrite.files.empty()) {
    operation.metrics["numCopiedRows"] = AddFiles(Copy(std::move(to_rewrite), {}), true);
  }
}

// ApplyDeletes rewrites the others.
void Change::RewriteUntouchedFiles() {
  std::vector<schema::DataFile> untouched;
  for (size_t index = 0; index < base()->files().size(); ++index) {
    if (!deleted_.contains(index) && !superseded_.contains(index)) {
      untouched.push_back(base()->files()[index]);
    }
  }
  if (!untouched.empty()) {
    Rearrange(untouched, {});
  }
}

lake::SnapshotPtr Change::Commit(lake::Operation operation) {
  lake::SnapshotPtr result = CommitWithoutUpkeep(std::move(operation));
  MaintainLog(session_, result);
  return result;
}

lake::SnapshotPtr Change::CommitWithoutUpkeep(lake::Operation operation) {
  if (transaction_->changes_definition() && lake::IcebergVersion(metadata())) {
    lake::CheckFitsIceberg(metadata(), transaction_->mapping());
  }
  if (rewrites_base_ && !replaces_all_) {
    RewriteUntouchedFiles();
  }
  if (!deleted_.empty() || !superseded_.empty()) {
    ApplyDeletes(operation);
  }
  AddFileMetrics(transaction_->changes(), operation);
  lake::SnapshotPtr result;
  // From here on the files may belong to the table, unless the commit is known to have lost.
  auto paths = std::exchange(uncommitted_paths_, {});
  try {
    result = transaction_->Commit(operation, session_.warehouse().ReadsOf(*table()));
  } catch (const lake::ConflictError&) {
    uncommitted_paths_ = std::move(paths);
    throw;
  }
  session_.warehouse().Pin(result);
  PublishCommit(session_, base(), result);
  return result;
}

}  // namespace silt::table
