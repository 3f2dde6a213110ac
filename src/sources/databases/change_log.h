#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sources/databases/client.h"
#include "sources/databases/shared_log.h"

namespace silt::sources::databases {

// Rows may have changed without the log showing it, so the table must be compared with its source.
struct Gap {
  std::string cause;
  // Whether what the log does show is of no use either.
  bool spoils_log = false;
};

// Keeps the first cause, unless the new one is the first to spoil the log.
void AddGap(std::optional<Gap>& gaps, const std::optional<Gap>& gap);

// The change rows of one batch. The table's columns may change within it.
class ChangeBuffer {
 public:
  // Postgres leaves large values that an update did not touch out of its log.
  struct LeftOut {
    std::string columns;  // Each name between two NULs.
    // The first change of the batch that gave the row another key, or 0.
    int64_t moved_at = 0;
  };

  // Sequence numbers go on from `last_sequence`.
  ChangeBuffer(engine::Session& session, int64_t last_sequence)
      : session_(session), sequence_(last_sequence) {}

  // For the rows that follow.
  void SetColumns(const Columns& columns);
  // The next change gets a sequence number of its own. Both images of an update share one.
  int64_t NextChange() { return sequence_ += 2; }
  // `fields` are those of a line that has not been ended.
  void Add(std::string& fields, const char* change_type, int64_t sequence,
           const LeftOut* left_out = nullptr);
  void Truncate() { truncations.push_back(NextChange()); }
  void Miss(std::string cause) { AddGap(gap, Gap{std::move(cause)}); }
  void Spoil(std::string cause) { AddGap(gap, Gap{std::move(cause), true}); }

  int64_t sequence() const { return sequence_; }
  bool empty() const { return row_count == 0 && truncations.empty(); }
  bool is_spoiled() const { return gap && gap->spoils_log; }
  // Whether the batch should end with the transaction that is under way.
  bool is_full() const;

  struct Segment {
    Columns columns;
    // The columns are followed by the change type, the sequence number and, if `notes_left_out`,
    // the two parts of a LeftOut.
    std::shared_ptr<Spool> lines;
  };
  std::vector<Segment> segments;
  std::vector<int64_t> truncations;
  int64_t row_count = 0;
  std::optional<Gap> gap;

  int64_t most_bytes = INT64_MAX;
  // The columns whose values are of no interest.
  std::set<std::string> unread;
  // The values of these are replaced by NULL.
  Exclusions exclusions;
  // Whether values that were left out are noted. If not, they are read from the table as it is now.
  bool notes_left_out = false;
  std::set<std::string> left_out_columns;

 private:
  engine::Session& session_;
  int64_t sequence_;
  int64_t bytes_ = 0;
  std::vector<size_t> excluded_;  // Among the columns of the last segment.
};

// The log cannot be read from the model's position any more.
class LogLost : public Error {
 public:
  explicit LogLost(std::string_view cause)
      : Error(
            "{} The changes since the last run cannot be read. Run with --compare to write the "
            "rows that differ from the source, or load the table again with --full-refresh.",
            cause) {}
};

// One table's changes in a database's log, for one model. A position is JSON that only the log
// understands, and lies between two transactions.
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  // With the columns that the log carries, as of the last snapshot if there was one.
  virtual const Origin& origin() const = 0;
  // Unless the log gives whole old rows, the columns that it gives of them.
  virtual std::vector<std::string> partial_key() const { return {}; }
  // Why the log cannot be followed for this table, with the remedy, if it cannot. Its snapshots
  // then have an empty position.
  virtual std::optional<std::string> why_unlogged() const = 0;

  struct Readiness {
    bool starts_anew = false;  // Whether the model can do without the log so far.
    bool can_compare = false;  // Whether it can take a gap without getting all rows again.
  };
  // Must come before any call but Check, LagBytes and RetainedBytes, which alone write nothing.
  virtual void Prepare(Readiness /*model*/) {}
  // What is known to be missing from the log since a source's marks were saved. Throws LogLost.
  virtual std::optional<Gap> Check(const Json& marks) = 0;

  // Leaves the client in a snapshot, and returns the position that it is as of. If the table has a
  // log to follow, the `helpers` are left in the same one, or else removed.
  virtual Json BeginSnapshot(std::vector<std::shared_ptr<Client>>& helpers) = 0;
  // The snapshot is known not to have been committed.
  virtual void GiveUpSnapshot() {}
  // Reads whole transactions until the buffer is full or spoiled, and no further than the snapshot
  // or, without one, than the end that the run's models share. Moves `position` past them. Throws
  // LogLost.
  virtual void Read(Json& position, ChangeBuffer& changes) = 0;
  virtual bool is_caught_up() const = 0;
  // How much log lies behind the position.
  virtual int64_t LagBytes(const Json& position) = 0;
  // How much the server keeps for silt's sake, if it keeps any for that.
  virtual std::optional<int64_t> RetainedBytes() { return std::nullopt; }

  // The log holds no change of the table between `committed` and `reached`. Returns false if it
  // cannot remember that itself, and it is worth a commit.
  virtual bool SkipIdle(const Json& committed, const Json& reached) = 0;
  // The position has been committed, so the server may let go of what lies before it.
  virtual void Acknowledge(const Json& /*position*/) {}
  // The model has committed all that it was to read. The client's snapshot ends.
  virtual void Close() = 0;
  // The model has failed instead. With `may_let_go`, it can do without the log if that goes on.
  virtual void NoteFailure(bool /*may_let_go*/, int64_t /*now_micros*/) {}
};

struct LogRequest {
  engine::Session& session;
  project::Address address;
  LogMember member;
  std::shared_ptr<SharedLog> shared;
};

// Both throw, with the fix, if the server is not set up for it. `server` must outlive the log.
std::unique_ptr<ChangeLog> OpenPostgresLog(const LogRequest& request, Client& server);
std::unique_ptr<ChangeLog> OpenMysqlLog(const LogRequest& request, Client& server);

}  // namespace silt::sources::databases
