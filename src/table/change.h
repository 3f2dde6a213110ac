#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/index/locate.h"
#include "lake/transaction.h"
#include "table/file_layout.h"

namespace silt::table {

// Positions of rows, by the index of their file among the files of a Change's base.
using RowsByFile = std::map<size_t, schema::RowSet>;
int64_t CountRows(const RowsByFile& rows);
// From statistics where the files have them.
int64_t CountLiveRows(engine::Session& session, engine::ScanSpec spec);

// The names of the change feed's column and its values.
inline constexpr const char* kChangeTypeColumn = "_change_type";
inline constexpr const char* kInsert = "insert";
inline constexpr const char* kDelete = "delete";
inline constexpr const char* kPreimage = "update_preimage";
inline constexpr const char* kPostimage = "update_postimage";
// The column that orders change rows.
inline constexpr const char* kSequenceColumn = "_sequence";

struct RowCounts {
  int64_t inserted = 0;
  int64_t updated = 0;
  int64_t deleted = 0;
  // Of the rows that were handed in, those that are behind such a change, and those that are not.
  // Without the first, each inserted or updated row stands for one.
  std::optional<int64_t> applied;
  int64_t passed_over = 0;

  int64_t written() const { return applied.value_or(inserted + updated); }
  // `count` rows were handed in, of which so many were applied.
  RowCounts Of(int64_t count, int64_t applied_count) const;
  int64_t total() const { return inserted + updated + deleted; }
  RowCounts& operator+=(const RowCounts& other);
};

// Queries that each give the table's columns, in order and with their types.
struct NewRows {
  std::vector<std::string> inserted;
  std::vector<std::string> updated;  // The new versions of rows given to Change::Supersede.
  // A cheaper query for all of these rows, for tables that need not tell them apart.
  std::optional<std::string> both;
};

// The field of a data file that names the program which has clustered it, and silt's own name
// there.
inline constexpr const char* kClusteringProviderField = "clusteringProvider";
inline constexpr const char* kClusteringProvider = "silt";

struct RowOrder {
  std::vector<std::string> sort_by;  // SQL expressions over the table's columns.
  // Whether files must not overlap in that order, which costs writing on one thread.
  bool is_exact = false;
  // Whether the files are to count as clustered.
  bool completes_clustering = false;
};

// One commit to one table in the making: the path that every write takes. It checks constraints,
// and chooses between deletion vectors and rewriting, and writes the change feed. Until it is
// committed nobody sees any of it, and if it is dropped it takes its files away.
class Change {
 public:
  // Starts from the version that the warehouse has pinned. The table need not exist.
  Change(engine::Session& session, const lake::TablePtr& table);
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change();

  engine::Session& session() const { return session_; }
  const lake::TablePtr& table() const { return transaction_->table(); }
  const lake::SnapshotPtr& base() const { return transaction_->base(); }
  // As it will be.
  const lake::Metadata& metadata() const { return transaction_->metadata(); }
  const schema::Schema& schema() const { return metadata().schema; }
  // Whether the base has files, and they are not all being replaced.
  bool has_rows() const { return !replaces_all_ && base() && !base()->files().empty(); }
  bool empty() const { return transaction_->empty() && deleted_.empty() && superseded_.empty(); }

  // It is Reshape if the table's files would not serve Iceberg's readers any more.
  void SetMetadata(lake::Metadata metadata);
  // The same for metadata under which the table's files cannot stay as they are, as when a column
  // gets another type. Scans convert their rows from now on, and Commit rewrites them.
  void Reshape(lake::Metadata metadata);
  // Takes all rows away, and returns their number. The table's id stays.
  int64_t ReplaceAll(lake::Metadata metadata);
  // For what the calls below cannot say.
  lake::Transaction& transaction() { return *transaction_; }

  // The base's rows under the new schema, with engine::kFileColumn and engine::kRowColumn.
  engine::Relation Rows() const;
  engine::Relation RowsAt(const RowsByFile& rows) const;
  engine::Relation RowsExcept(const RowsByFile& rows) const;
  // At least those of them that have the wanted keys, as engine::Locate gives them.
  engine::Relation RowsWithKeys(const engine::Lookup& lookup) const;
  // What RowsAt scans, for engine::Fetch.
  engine::ScanSpec FilesAt(const RowsByFile& rows) const;

  // The rows written so far, and the table as it would be if it were committed now. With a
  // lookup, that may leave out the rows of other keys.
  engine::Relation WrittenRows() const;
  engine::Relation RowsAfter(const engine::Lookup& lookup = {}) const;

  // Has Append sort by these columns, whatever order it is asked for.
  void ClusterBy(const std::vector<std::string>& columns);
  // Returns the number of rows written.
  int64_t Append(const NewRows& rows, const RowOrder& order = {});
  // The same for files that another program has written for this table. `change_type` is kInsert
  // or kPostimage.
  int64_t Adopt(std::vector<schema::DataFile> files, const char* change_type);
  void Delete(const RowsByFile& rows);
  void Supersede(const RowsByFile& rows);
  // Replaces these files by new ones with the same rows. `arrange` may give a query over them,
  // which keeps engine::kRowColumn.
  void Rearrange(const std::vector<schema::DataFile>& files, const RowOrder& order,
                 const std::function<std::string(const std::string& rows)>& arrange = nullptr);

  // Writes a durable file below the table's root, which is taken away unless the commit is made.
  void WriteSideFile(const std::string& path, std::string_view bytes);
  // The same for a file that the caller writes. Returns its location.
  std::string ReserveSideFile(const std::string& path);

  // Adds the file metrics to `operation`, commits, pins and publishes the result, and checkpoints
  // it if that is due. Throws lake::ConflictError if a concurrent commit changed what was read.
  lake::SnapshotPtr Commit(lake::Operation operation);
  // The same, but it leaves the checkpoint and the expiry of history to the caller or a later
  // commit.
  lake::SnapshotPtr CommitWithoutUpkeep(lake::Operation operation);

 private:
  engine::ScanSpec Layout() const;
  engine::ScanSpec BaseFiles() const;
  engine::ScanSpec BaseFilesExcept(const RowsByFile& rows) const;
  engine::ScanSpec WithWrittenFiles(engine::ScanSpec spec) const;
  std::vector<schema::DataFile> Write(const std::string& query, const RowOrder& order,
                                      FileLayout::Rows rows = FileLayout::Rows::kNew);
  std::vector<schema::DataFile> Copy(
      engine::ScanSpec spec, const RowOrder& order,
      const std::function<std::string(const std::string& rows)>& arrange = nullptr);
  int64_t AppendWithIdentities(const NewRows& rows, const RowOrder& order);
  int64_t AppendQuery(const std::string& query, const RowOrder& order, const char* change_type);
  RowOrder Clustered(const RowOrder& order) const;
  void RewriteAll();
  int64_t AddFiles(std::vector<schema::DataFile> files, bool data_change);
  void RewriteUntouchedFiles();
  void WriteChangeData(bool removes_whole_files);
  void ApplyDeletes(lake::Operation& operation);

  engine::Session& session_;
  std::unique_ptr<lake::Transaction> transaction_;
  bool replaces_all_ = false;
  bool rewrites_base_ = false;
  std::optional<RowOrder> clustering_;
  RowsByFile deleted_;
  RowsByFile superseded_;
  // The files of new rows, each with kInsert or kPostimage.
  std::vector<std::pair<schema::DataFile, const char*>> written_;
  std::vector<std::string> uncommitted_paths_;
};

}  // namespace silt::table
