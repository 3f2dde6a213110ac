#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/client.h"

namespace silt::sources::databases {

// The change rows of one batch. The table's columns may change within it.
class ChangeBuffer {
 public:
  // Sequence numbers go on from `last_sequence`.
  ChangeBuffer(engine::Engine& engine, int64_t last_sequence)
      : engine_(engine), sequence_(last_sequence) {}

  // For the rows that follow.
  void SetColumns(const Columns& columns);
  // The next change gets a sequence number of its own. Both images of an update share one.
  int64_t NextChange() { return sequence_ += 2; }
  // `fields` are those of a line that has not been ended.
  void Add(std::string& fields, const char* change_type, int64_t sequence);
  void Truncate() { truncations.push_back(NextChange()); }

  int64_t sequence() const { return sequence_; }
  bool empty() const { return row_count == 0 && truncations.empty(); }
  // Whether the batch should end with the transaction that is under way.
  bool is_full() const;

  struct Segment {
    Columns columns;
    std::shared_ptr<Spool> lines;  // With the change type and the sequence number last.
  };
  std::vector<Segment> segments;
  std::vector<int64_t> truncations;
  int64_t row_count = 0;
  // Why rows have changed that the log does not show, if they have.
  std::optional<std::string> gap;

 private:
  engine::Engine& engine_;
  int64_t sequence_;
  int64_t bytes_ = 0;
};

// The log cannot be read from the model's position any more.
class LogLost : public Error {
 public:
  explicit LogLost(std::string_view cause)
      : Error("{} Changes since the last run are lost. Load the table again with --full-refresh.",
              cause) {}
};

// One table's changes in a database's log, for one model. A position is JSON that only the log
// understands, and lies between two transactions.
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  // With the columns that the log carries.
  virtual const Origin& origin() const = 0;
  // Unless the log gives whole old rows, the columns that it gives of them.
  virtual std::vector<std::string> partial_key() const { return {}; }
  // A name for each part in which the rows are stored. It changes when they may have been written
  // anew.
  virtual std::vector<std::string> storage() const { return {}; }
  // How whole parts have come or gone since, if they have.
  virtual std::optional<std::string> MovedParts(const std::vector<std::string>& /*storage*/) const {
    return std::nullopt;
  }
  // Whether two rows may have the same key in the middle of a transaction.
  virtual bool keys_may_collide() const { return false; }

  // Leaves the client in a snapshot, and returns the position that it is as of.
  virtual Json BeginSnapshot() = 0;
  // Reads whole transactions, up to those that had committed when the log was opened or until the
  // buffer is full. Moves `position` past them. Throws LogLost.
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
};

struct LogRequest {
  engine::Engine& engine;
  project::Address address;
  std::vector<std::string> table;
  std::string model;
};

// Both throw, with the fix, if the server is not set up for it. `server` must outlive the log.
std::unique_ptr<ChangeLog> OpenPostgresLog(const LogRequest& request, Client& server);
std::unique_ptr<ChangeLog> OpenMysqlLog(const LogRequest& request, Client& server);
// Removes what the model has made on the server. Returns what that was.
std::vector<std::string> DropPostgresLog(const LogRequest& request);

}  // namespace silt::sources::databases
