#pragma once

#include "engine/database.h"
#include "iceberg/manifest.h"
#include "iceberg/schemas.h"

namespace silt::iceberg {

// Describes the files of one snapshot of a table, and their deleted rows, as Iceberg's entries.
class EntryMaker {
 public:
  // The rows that a data file has lost.
  struct Loss {
    const schema::DataFile* file = nullptr;
    schema::RowSet rows;
  };

  EntryMaker(engine::Database& database, lake::SnapshotPtr snapshot);
  EntryMaker(const EntryMaker&) = delete;
  EntryMaker& operator=(const EntryMaker&) = delete;
  ~EntryMaker() = default;

  const schema::Schema& fields() const { return fields_; }
  Json SpecFields() const;
  std::vector<schema::DataType> PartitionTypes() const;

  std::string PathOf(const schema::DataFile& file) const;
  Entry DataEntry(const schema::DataFile& file) const;
  // Both write durable files into `folder`: one of position deletes for each data file, or one
  // Puffin file for all.
  std::vector<Entry> WritePositionDeletes(const std::string& folder,
                                          const std::vector<Loss>& losses) const;
  std::vector<Entry> WriteVectors(const std::string& folder, const std::vector<Loss>& losses) const;

 private:
  Json PartitionOf(const schema::DataFile& file) const;
  Entry DeleteEntry(const Loss& loss, const std::string& location) const;

  engine::Database& database_;
  lake::SnapshotPtr snapshot_;
  schema::Schema fields_;
  std::vector<const schema::Field*> partition_fields_;
  std::map<std::vector<std::string>, const schema::Field*> by_physical_path_;
};

}  // namespace silt::iceberg
