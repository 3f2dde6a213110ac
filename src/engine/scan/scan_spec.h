#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lake/table.h"
#include "schema/row_set.h"

namespace silt::engine {

// Columns of every scan that `*` leaves out: the file's index in ScanSpec::files, the row's
// position in that file, and the struct that MetadataColumn describes.
inline constexpr const char* kFileColumn = "__silt_file";
inline constexpr const char* kRowColumn = "__silt_row";
schema::Field MetadataColumn();

struct ScanFile {
  std::shared_ptr<const schema::DataFile> action;
  // If set, just these rows are read, whether or not the file's deletion vector holds them.
  std::shared_ptr<const schema::RowSet> only_rows;
  // Rows to leave out besides those in the deletion vector.
  std::shared_ptr<const schema::RowSet> without_rows;
  // If not empty, the file that is read in place of the action's.
  std::string stand_in;
};

// Pairs of a least and a greatest value, as text.
using ValueRanges = std::vector<std::pair<std::string, std::string>>;

// Parquet files to read as one relation. Files that statistics or partition values rule out are
// skipped, columns that a file lacks are NULL, and narrower types are widened.
struct ScanSpec {
  lake::TablePtr table;
  schema::Schema schema;
  // Columns whose values stand in the actions.
  std::vector<std::string> partition_columns;
  schema::ColumnMapping mapping = schema::ColumnMapping::kNone;
  // Whether a file may be older than a change of types that has rewritten it.
  bool may_predate_types = true;
  std::vector<ScanFile> files;
  // Whether a commit to this table depends on what the scan would find.
  bool records_read = false;
  // Whether a file has types that no Delta writer would have given these columns.
  bool has_foreign_types = false;
  // By column. Files and row groups with no value in these ranges may be skipped.
  std::map<std::string, ValueRanges> wanted_ranges;
  // If set, scans count here, for each file, the rows of the row groups that they could not skip.
  std::shared_ptr<std::vector<std::atomic<int64_t>>> rows_scanned;

  // The table's layout, with no files yet.
  static ScanSpec LayoutOf(const lake::Snapshot& snapshot);
  // With all of the snapshot's files, in their order.
  static ScanSpec Of(const lake::SnapshotPtr& snapshot);

  ScanFile& Add(schema::DataFile action);
  // Adds a column whose value each action gives among its partition values.
  void AddConstantColumn(schema::Field column);
  bool IsPartitionColumn(const schema::Field& column) const;
};

}  // namespace silt::engine
