#pragma once

#include <string>

#include "delta/deletion_vector.h"
#include "delta/snapshot.h"
#include "lake/transaction.h"

namespace silt::delta {

// Commits by creating the log's next file, if that is absent.
class Transaction final : public lake::Transaction {
 public:
  // Throws if silt cannot write to the table.
  Transaction(const Log& log, lake::SnapshotPtr base);

  const lake::Metadata& metadata() const override { return metadata_; }
  schema::ColumnMapping mapping() const override { return ColumnMappingOf(protocol_, metadata_); }
  bool has_change_feed() const override;
  bool has_deletion_vectors() const override;
  bool supports_deletion_vectors() const override;
  bool allows_upkeep() const override { return !log_.arbiter(); }
  bool changes_definition() const override { return changes_metadata_ || ChangesProtocol(); }

  // Raises the protocol as far as the metadata needs.
  void SetMetadata(lake::Metadata metadata, const lake::Metadata* stored) override;
  void CopyDefinition(const lake::Snapshot& other) override;
  void DropDeletionVectors() override;
  // Every writer gives way to a protocol action, even one that changes nothing.
  void ConflictWithAll() override { restates_protocol_ = true; }
  void Remove(schema::DataFile file, bool data_change) override;
  schema::DeletionVector WriteDeletedRows(const schema::RowSet& rows) override {
    return vectors_.Add(rows);
  }

  lake::SnapshotPtr Commit(const lake::Operation& operation, const lake::ReadSet& reads) override;

 private:
  void Define(Protocol protocol, lake::Metadata metadata);
  bool ChangesProtocol() const {
    return base_ != nullptr ? protocol_ != base_->protocol() : changes_metadata_;
  }
  void AllowAddedVectors();
  bool HasBase() const;
  std::string Serialize(const lake::Operation& operation, int64_t version, bool blind_append);
  void TrackRows(int64_t version, const lake::Operation& operation, Actions& actions) const;
  void StampInCommitTime(int64_t version, Json& commit_info);
  std::string Put(int64_t version, const std::string& text) const;
  void CheckWasNewest(int64_t version) const;
  void CheckConflicts(int64_t version, const Actions& winner, const lake::ReadSet& reads) const;

  Log log_;
  const Snapshot* base_;  // What base() gives, under its own type.
  lake::Metadata metadata_;
  Protocol protocol_;
  bool changes_metadata_ = false;
  bool restates_protocol_ = false;
  bool drops_feature_ = false;
  std::optional<DomainMetadata> new_clustering_;
  int64_t highest_row_id_ = -1;  // Before this commit.
  DeletionVectorWriter vectors_;
  std::string id_;
};

}  // namespace silt::delta
