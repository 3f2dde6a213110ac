#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/time_ranges.h"
#include "engine/analysis/column_use.h"
#include "engine/analysis/query_facts.h"
#include "project/batch_macros.h"
#include "project/connection.h"
#include "project/kind_traits.h"
#include "project/options.h"
#include "project/table_set.h"
#include "table/progress.h"

// A source finds what is new. It takes the last progress, and gives batches of rows, each with the
// progress after it.
namespace silt::sources {

namespace databases {
class ClientPool;
class SharedLog;
}  // namespace databases

// The rows offered for the batch have turned out wrong, as when they lack a new column. Nothing is
// lost by dropping what was computed from them and asking for them again.
class BatchRevised : public Error {
 public:
  using Error::Error;
};

// What the progress refers to has been rebuilt, so the model must be too.
class RebuildNeeded : public Error {
 public:
  using Error::Error;
};

// The first load takes several batches, none of which readers may see before the last.
class StagingNeeded : public Error {
 public:
  using Error::Error;
};

struct BatchCounts {
  int64_t read = 0;
  int64_t rejected = 0;
  int64_t rescued = 0;
};

// A column that a record does not name at all, not even as NULL.
struct Absence {
  std::vector<std::string> path;  // In lower case.
  std::string place;
  bool is_whole_part = false;  // Whether no other record of its file or partition does either.
};

struct BatchEnd {
  BatchCounts counts;
  // A query for table::Rejections, which can be run for as long as `holder` lives.
  std::optional<std::string> rejects;
  std::shared_ptr<void> holder;
  // At least those of the columns that a key may be made from.
  std::vector<Absence> absences;
  // Whether the progress can stay as it was, so that a batch that changes no row needs no commit.
  bool is_dispensable = false;
};

// What a run would take in.
struct Pending {
  bool has_work = false;
  std::string summary;  // As in "3 new files".
  int64_t bytes = 0;
  std::optional<int64_t> items;     // Files, versions or messages.
  std::optional<int64_t> since_ms;  // When the oldest of it came.
  // How much log the database keeps for the warehouse's replication slot.
  std::optional<int64_t> retained_bytes;
};

// One run's batches. For each, the calls come in the order in which they stand here.
class Feed {
 public:
  virtual ~Feed() = default;

  // In place of all the calls below. Neither this nor opening the feed writes anything.
  virtual Pending Preview() = 0;
  // Why loading from scratch would not bring what has been loaded, if it would not.
  virtual std::optional<std::string> WhyNotRepeatable() { return std::nullopt; }

  // Moves to the next batch, if there is one.
  virtual bool Next() = 0;
  // The batch as @source, or nothing if it moves only the progress.
  virtual std::optional<engine::Relation> Rows() = 0;
  // The query could not be bound to Rows. Returns whether a closer look has found more columns.
  virtual bool InferFromWholeBatch() { return false; }
  // Adds the next batch's input to this one, whose rows must then be asked for again. Returns false
  // if there is none, or if it cannot.
  virtual bool Extend() { return false; }
  // The query has failed. Returns whether input that cannot be decoded has been left out since.
  virtual bool LeaveOutDamage() { return false; }
  // Whether the batch reads input again that first came with other input. Their rows may share
  // partitions.
  virtual bool has_companions() const { return false; }
  // From now on, Rows has theirs too.
  virtual void AddCompanions() {}
  // Whether Rows has no data behind it and may lack columns, so that a failure means nothing.
  virtual bool is_tentative() const { return false; }
  // Whether the batch is all rows of a table, and so likely to have each key once.
  virtual bool is_whole_table() const { return false; }
  // Whether it is a part of such a table, and no earlier batch had any of its keys.
  virtual bool has_new_keys() const { return false; }
  // Whether a pass over a few of its columns costs little.
  virtual bool is_columnar() const { return false; }
  // Whether all rows of a table take the place of all that came before, for a consumer that mirrors
  // them.
  virtual bool is_comparison() const { return false; }
  // Whether it has read all rows again, so that each is the newest of its key.
  virtual bool has_read_again() const { return false; }
  // Whether a batch may be of any size, however often the model runs.
  virtual bool has_unbounded_batches() const { return false; }
  // Unless change rows show all of a row that was removed, the columns that they show of it.
  virtual std::vector<std::string> partial_key() const { return {}; }
  // For a kind that takes the source's key: what identifies a row, or nothing in a bag of rows.
  virtual std::vector<std::string> row_key() const { return {}; }
  // The places among the batch's change rows at which all rows were deleted.
  virtual std::vector<int64_t> truncations() const { return {}; }
  // If the rows come from partitions, which _metadata.partition names: for each, whether it has
  // more that the batch leaves unread.
  virtual std::map<int64_t, bool> partitions() const { return {}; }
  // Moves `progress` past the batch, and adds what that needs to `change`.
  virtual BatchEnd Finish(table::Change& change, table::Progress& progress) = 0;
  // The change has been committed.
  virtual void Acknowledge() {}

  // After the last batch. Returns what the run took in, such as "3 new files".
  virtual std::string Close() = 0;
};

// Passes every call on to another feed, for one that changes only some.
class FeedWrapper : public Feed {
 public:
  explicit FeedWrapper(std::unique_ptr<Feed> feed) : feed_(std::move(feed)) {}

  Pending Preview() override { return feed_->Preview(); }
  std::optional<std::string> WhyNotRepeatable() override { return feed_->WhyNotRepeatable(); }
  bool InferFromWholeBatch() override { return is_passing_on() && feed_->InferFromWholeBatch(); }
  bool LeaveOutDamage() override { return is_passing_on() && feed_->LeaveOutDamage(); }
  bool has_companions() const override { return is_passing_on() && feed_->has_companions(); }
  void AddCompanions() override { feed_->AddCompanions(); }
  bool is_tentative() const override { return is_passing_on() && feed_->is_tentative(); }
  bool is_whole_table() const override { return is_passing_on() && feed_->is_whole_table(); }
  bool has_new_keys() const override { return is_passing_on() && feed_->has_new_keys(); }
  bool is_columnar() const override { return is_passing_on() && feed_->is_columnar(); }
  bool is_comparison() const override { return is_passing_on() && feed_->is_comparison(); }
  bool has_read_again() const override { return is_passing_on() && feed_->has_read_again(); }
  bool has_unbounded_batches() const override { return feed_->has_unbounded_batches(); }
  std::vector<std::string> partial_key() const override {
    return is_passing_on() ? feed_->partial_key() : std::vector<std::string>();
  }
  std::vector<std::string> row_key() const override { return feed_->row_key(); }
  std::vector<int64_t> truncations() const override {
    return is_passing_on() ? feed_->truncations() : std::vector<int64_t>();
  }
  std::map<int64_t, bool> partitions() const override {
    return is_passing_on() ? feed_->partitions() : std::map<int64_t, bool>();
  }

 protected:
  // Whether the current batch is one of the other feed.
  virtual bool is_passing_on() const { return true; }

  std::unique_ptr<Feed> feed_;
};

// What the source needs to know of its model.
struct Consumer {
  project::KindTraits kind;
  // Whether, though the kind is keyed, a row that is loaded again may count twice.
  bool adds_up = false;
  bool uses_intervals = false;
  // Whether the kind mirrors the source, and it does not matter when or in what order rows came.
  bool ignores_arrival = false;
  bool reads_metadata = false;
  // Whether rows are held back or compared whole, whichever of their columns the query uses.
  bool takes_whole_rows = false;
  engine::ColumnUse columns;
  // The columns of @source that its key is made from.
  std::vector<std::string> key_origin;
  std::optional<project::Option> time_column;
  std::string model;
  // A digest of all that the model does with the source's rows.
  std::string definition;
  project::Connections connections;
};

// What one feed of a model leaves for the next in the same process, such as a connection. A feed
// takes it out while it works, so that nothing is left of one that fails.
using ConnectionCache = std::shared_ptr<void>;

template <typename T>
std::shared_ptr<T> TakeCached(ConnectionCache* connection_cache) {
  return connection_cache != nullptr
             ? std::static_pointer_cast<T>(std::exchange(*connection_cache, nullptr))
             : nullptr;
}

struct FeedRequest {
  engine::Session& session;
  // Where the batches are committed, and the table that readers see. They differ in a rebuild.
  lake::TablePtr target;
  lake::TablePtr published;
  // Whether the batches committed so far may yet be given up, so that their input must stay. Only
  // Close may ask.
  std::function<bool()> may_be_given_up;
  table::Progress progress;  // Empty for a first build.
  bool replaces_rows = false;
  // Whether a first load may come in parts. Unless it is staged, the feed throws StagingNeeded.
  bool may_stage = false;
  int64_t now_micros = 0;
  // With the batch's intervals, if the model has any.
  project::Bindings bindings;
  // The rows are not for the warehouse's own table, so the source must be left as it is.
  bool is_trial = false;
  // Beyond that they are only compared, and no run will go on from them.
  bool is_discarded = false;
  // Whether the user has asked for a comparison with all rows of a database's table.
  bool compares = false;
  // Whether batches should be as small as they can be.
  bool takes_small_steps = false;
  // Whether it is to move its progress on even over commits that bring no rows.
  bool marks_idle_commits = false;
  // Whether the kind has work to do even on a batch without rows.
  bool wants_batch = false;
  ConnectionCache* connection_cache = nullptr;  // Null unless there will be further runs.
  // What the models of a run share. Both are null outside of one.
  std::shared_ptr<databases::ClientPool> clients;
  std::shared_ptr<databases::SharedLog> shared_log;
};

// For a source that learns its tables by reading its messages.
struct SurveyRequest {
  storage::Storage& storage;
  std::string
      path;  // Of the file that says what earlier surveys have found, and how far they came.
  // All that decides how messages are read. If it changes, the survey starts over.
  std::string basis;
  bool keeps_findings = false;
  std::optional<std::chrono::steady_clock::time_point> deadline;
};

struct FoundTables {
  std::vector<project::ListedTable> tables;
  std::optional<std::string> fault;  // Why there may be others.
};

// All that the rest of silt may know of what sort a source is.
struct SourceTraits {
  bool reads_files = false;
  // It deletes or moves what it has loaded.
  bool removes_input = false;
  // Its rows come from partitions, which _metadata.partition names.
  bool has_partitions = false;
  // It has a database keep its log until that has been read.
  bool holds_database_log = false;
  // It fails at a commit of its table that does anything but append.
  bool stops_at_changes = false;
  bool runs_on_spark = false;
  // It can tell a kind what identifies a row.
  bool knows_key = false;
  // It has only the change events that it is sent, and cannot read their table again.
  bool reads_events = false;
  // Its table has been dropped from its database.
  bool is_dropped = false;
  // Models whose sources name the same log read it together. It may be empty.
  std::string log_name;
};

class Source {
 public:
  virtual ~Source() = default;

  virtual SourceTraits traits() const { return {}; }
  virtual std::vector<engine::TableUse> inputs() const { return {}; }
  virtual bool gives_change_rows() const { return false; }
  virtual bool quarantines() const { return false; }
  // Whether it can give the rows of an interval.
  virtual bool takes_intervals() const { return false; }
  // How it may lose or repeat rows for its consumer, each with the remedy.
  virtual std::vector<std::string> Risks() const { return {}; }
  // No rows, with the columns that @source is known to have. Nothing if they are unknown.
  virtual std::optional<engine::Relation> Sample(engine::Session& /*session*/,
                                                 const table::Progress& /*progress*/) const {
    return std::nullopt;
  }
  // For a kind that replaces its table: changes whenever the rows may have.
  virtual std::string Fingerprint(engine::Session& /*session*/) const { return ""; }
  // Changes whenever there may be work that no commit to its inputs tells of. Nothing if only a
  // feed can tell.
  virtual std::optional<std::string> Signature(engine::Session& /*session*/,
                                               int64_t /*now_micros*/) const {
    return inputs().empty() ? std::nullopt : std::optional<std::string>("");
  }
  // Where new input shows as files.
  virtual std::optional<std::string> WatchedFolder(engine::Session& /*session*/) const {
    return std::nullopt;
  }
  // For a source with a log_name: adds the model to those that are about to read that log.
  virtual void Enrol(databases::SharedLog& /*log*/) const {}
  virtual std::unique_ptr<Feed> Open(const FeedRequest& request) const = 0;
  // The tables that its change events are about.
  virtual FoundTables FindTables(const SurveyRequest& /*request*/) const { return {}; }
  // Takes the values of rows that it no longer has out of the state. Returns what it cannot do
  // without, as in "the keys of 3 deletions", or an empty text.
  virtual std::string PurgeState(table::Change& /*change*/, table::Progress& /*progress*/) const {
    return "";
  }
  // Removes what it has made outside the warehouse, and says what that was.
  virtual std::vector<std::string> Drop(engine::Session& /*session*/) const { return {}; }
};

// Throws UsageError if the clause is wrong, or has no meaning for the consumer.
std::unique_ptr<Source> MakeSource(const project::Clause& clause, const Consumer& consumer);

// The sources by name. A test may add one, before any model is loaded.
using SourceMaker = std::unique_ptr<Source> (*)(const project::Clause& clause,
                                                const Consumer& consumer);
std::map<std::string, SourceMaker>& Sources();

#define SILT_SOURCE(name, maker) \
  std::unique_ptr<Source> maker(const project::Clause& clause, const Consumer& consumer);
#include "sources/list.h"
#undef SILT_SOURCE

// How far a source with this progress has read its table, if it follows one.
std::optional<int64_t> VersionRead(const table::Progress& progress);

// For a cursor in a progress record whose table has been replaced by one with the same rows. The
// source goes on from `successor`, whose progress is `upstream`.
void MoveCursor(Json& cursor, const lake::Snapshot& successor, const table::Progress& upstream);

// The one that the option names. Throws UsageError.
const project::Connection& FindConnection(const project::Option& option, const Consumer& consumer);

// For a source of change rows. Throws UsageError if the consumer would take them for all rows.
void RefuseReplacing(const project::Clause& clause, const Consumer& consumer);

}  // namespace silt::sources
