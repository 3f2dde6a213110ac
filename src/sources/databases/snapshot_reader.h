#pragma once

#include <memory>
#include <vector>

#include "sources/databases/options.h"
#include "sources/databases/table_ranges.h"

namespace silt::sources::databases {

// Reads the rows of a table in a snapshot: a large one in ranges, over several connections at once.
class SnapshotReader {
 public:
  // A batch has about `batch_bytes` of the table. Without `may_split`, it is always read whole.
  // `client` must outlive it.
  SnapshotReader(engine::Session& session, Client& client, const Origin& origin,
                 int64_t batch_bytes, bool may_split);

  bool fills_several_batches() const { return ranges_ && ranges_->bytes() > batch_bytes_; }
  // Opens as many further connections as the table is worth, which must then join the snapshot.
  std::vector<std::shared_ptr<Client>>& Recruit(const SourceTable& where, ClientPool* pool);
  // The snapshot has begun, and shows the table as `origin` does.
  void Begin(const Origin& origin);
  // What bounds hold for. It is null if there are none.
  Json basis() const { return ranges_ ? ranges_->basis() : Json(); }

  // The lines of the last call must have ended before the next.
  Spool::Fetch ReadAll(const Origin& origin);
  // A batch from `bound` on. It moves that to where the batch ends, which is null for the last.
  Spool::Fetch ReadBatch(const Origin& origin, Json& bound);
  // Ends the snapshots of the further connections.
  void Dismiss(ClientPool* pool);

 private:
  Spool::Fetch Read(const Origin& origin, Json& bound, int64_t bytes, bool reads_rest);

  engine::Session& session_;
  Client& client_;
  int64_t batch_bytes_;
  std::unique_ptr<TableRanges> ranges_;
  std::vector<std::shared_ptr<Client>> helpers_;
};

}  // namespace silt::sources::databases
