#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "engine/database.h"
#include "iceberg/manifest.h"
#include "iceberg/table_state.h"

// Which rows of a data file its delete files and its deletion vector take away.
namespace silt::iceberg {

using EntryPtr = std::shared_ptr<const Entry>;

// The delete files of one snapshot.
class DeleteIndex {
 public:
  explicit DeleteIndex(const TableState& state) : state_(state) {}

  void Add(EntryPtr deletes);
  // Those that may apply to the data file.
  std::vector<EntryPtr> For(const Entry& data) const;

 private:
  const TableState& state_;
  std::unordered_map<std::string, std::vector<EntryPtr>> by_path_;
  std::unordered_map<std::string, std::vector<EntryPtr>> by_partition_;
  std::vector<EntryPtr> global_;
};

// Stands between the deletion vector that a schema::DataFile names and the files behind that.
// Threads may share it.
class DeleteReader {
 public:
  explicit DeleteReader(engine::Database& database) : database_(database) {}

  // Gives the file a deletion vector that stands for these deletes.
  void Attach(const Entry& data, std::vector<EntryPtr> deletes, schema::DataFile& file);
  // Both are for such a file.
  std::string FirstPath(const schema::DataFile& file) const;
  schema::RowSet Read(const lake::TablePtr& table, const TableState& state,
                      const schema::DataFile& file);

 private:
  using RowsByPath = std::unordered_map<std::string, schema::RowSet>;

  engine::Database& Helper();
  std::vector<EntryPtr> DeletesOf(const schema::DataFile& file) const;
  std::shared_ptr<const RowsByPath> Positions(const lake::TablePtr& table, const TableState& state,
                                              const Entry& deletes);

  engine::Database& database_;
  mutable std::mutex mutex_;
  std::shared_ptr<engine::Database> helper_;
  std::unordered_map<std::string, std::vector<EntryPtr>> sets_;  // By their digests.
  // What has been read of late: by position delete file, and by data file with its vector.
  std::unordered_map<std::string, std::shared_ptr<const RowsByPath>> positions_;
  std::unordered_map<std::string, schema::RowSet> results_;
};

}  // namespace silt::iceberg
