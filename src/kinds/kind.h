#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "project/kind_traits.h"
#include "project/model.h"
#include "table/progress.h"
#include "table/upsert.h"

// A kind says how the rows of a model's query reach its table.
namespace silt::kinds {

// How a kind that mirrors its query refreshes it, and why.
struct Strategy {
  bool is_incremental = false;
  std::string reason;
  std::optional<int64_t> bytes_to_read;
};

// Rows that seemed distinct were not. They must be offered again, without that.
class NotDistinct : public Error {
 public:
  using Error::Error;
};

class Delegate;
class Stage;

// One batch of a model's query.
struct Rows {
  std::string query;
  schema::Schema columns;
  bool are_changes = false;
  project::Bindings bindings;
  // The kind's key_columns or, if it takes the source's key, the outputs that hold that.
  std::vector<std::string> key;
  // Whether all are inserts, and a kind may try to take their keys for distinct.
  bool seem_distinct = false;
  // Whether all are inserts of keys that are distinct, and that the table does not have.
  bool have_new_keys = false;
  // Whether a pass over just their keys costs little, as it does in a table or in Parquet files.
  bool have_cheap_keys = false;
  // The values of _sequence at which all rows were deleted, in order.
  std::vector<int64_t> truncations;
  // Whether these are all rows that there are. A kind with a row for each key then makes its table
  // equal to them, whatever it knew before.
  bool is_comparison = false;
  // Whether no stored row is newer than the batch's of its key, whatever their order says.
  bool are_current = false;
  // For a keyed kind to call with each column that it identifies or orders rows by, if the batch
  // has a NULL there.
  table::OnNull on_null;
  std::shared_ptr<const Stage> stage;  // What Kind::Prepare gave.

  Delegate* delegate = nullptr;  // If set, it runs the query.

  // The rest is for a kind that mirrors its query, which gets it without the model's constraints.
  // Applies those to new rows, once.
  std::function<std::string(const std::string& query)> admit;
  std::string is_admitted = "true";  // SQL for whether they let a row through.
  std::function<void(const Strategy&)> report;
  std::string macros;     // Changes with those that the query calls, also through views.
  bool is_trial = false;  // Whether the query must be run as it is written.
};

// Another engine, for one batch.
class Delegate {
 public:
  virtual ~Delegate() = default;
  // Runs the query, and gives one that reads its result for as long as this object lives.
  virtual std::string Compute(const Rows& rows) = 0;
  // Returns the number of rows.
  virtual int64_t Append(table::Change& change, const Rows& rows,
                         const std::vector<std::string>& sort_by) = 0;
  // For a rule without delete_when.
  virtual table::RowCounts Upsert(table::Change& change, const Rows& rows,
                                  const table::UpsertRule& rule) = 0;
};

struct StageRequest {
  engine::Session& session;
  const lake::TablePtr& table;
  const table::KindState& state;
  engine::Relation source;
  int64_t now_micros = 0;
  bool reads_metadata = false;
  bool is_edited = false;  // Whether the model's definition differs from that of its last commit.
  // If _metadata.partition places the rows: for each partition, whether it has unread ones.
  std::map<int64_t, bool> partitions;
  // The columns of the model's query with this as @source.
  std::function<schema::Schema(const engine::Relation&)> outputs;
};

// One batch of a kind that holds rows of the source back, or brings earlier ones in, before the
// query sees them.
class Stage {
 public:
  virtual ~Stage() = default;
  virtual table::RowCounts Write(table::Change& change, const Rows& rows,
                                 table::KindState& state) const = 0;

  engine::Relation source;
  // A query for table::Rejections.
  std::optional<std::string> rejects;
  int64_t rejected_count = 0;
};

class Kind {
 public:
  virtual ~Kind() = default;

  virtual project::KindTraits traits() const = 0;
  // The table's columns for these of the query. Throws UsageError if an option names one that the
  // query does not give.
  virtual schema::Schema TableColumns(schema::Schema columns) const { return columns; }
  // Null unless the query is to see other rows than the source's.
  virtual std::unique_ptr<Stage> Prepare(const StageRequest& /*request*/) const { return nullptr; }
  // Whether it has rows to write though no new ones have come.
  virtual bool IsDue(const table::KindState& /*state*/, int64_t /*now_micros*/) const {
    return false;
  }
  // The query without the rows that do not belong to the batch.
  virtual std::string Narrow(const Rows& rows) const { return rows.query; }
  // The table already has all of the columns. `state` goes into the next progress record. Says in
  // `operation` what DESCRIBE HISTORY shows.
  virtual table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                                 lake::Operation& operation) const = 0;
  // Takes the values that the table no longer holds out of the state. Returns what the kind cannot
  // do without, as in "the keys of 3 deleted rows", or an empty text.
  virtual std::string PurgeState(table::Change& /*change*/, table::KindState& /*state*/) const {
    return "";
  }
  // Columns without which the rows already stored would be misread.
  virtual std::vector<std::string> needed_columns() const { return key_columns(); }
  // The columns of the table that say which of two rows is newer.
  virtual std::vector<std::string> order_columns() const { return {}; }
  // The columns by which it finds the rows that a batch replaces: its unique key, its partition or
  // its time column. Compaction keeps files sorted by them.
  virtual std::vector<std::string> key_columns() const { return {}; }
  // SQL for whether a row is current, as opposed to history.
  virtual std::string current_condition() const { return "true"; }
  // The option that names the column which places a row in time.
  virtual const project::Option* time_option() const { return nullptr; }

  // For a kind that mirrors its query: what Write would do; whether another program has changed the
  // rows; and up to which version it has read the changes of a table.
  virtual std::optional<Strategy> Preview(engine::Session& /*session*/,
                                          const lake::TablePtr& /*table*/, const Rows& /*rows*/,
                                          const table::KindState& /*state*/) const {
    return std::nullopt;
  }
  virtual bool WasEdited(const lake::TablePtr& /*table*/, const table::KindState& /*state*/) const {
    return false;
  }
  virtual std::optional<int64_t> VersionRead(const table::KindState& /*state*/,
                                             const std::string& /*table_id*/) const {
    return std::nullopt;
  }
};

// Throws UsageError if the model's clause is wrong.
std::unique_ptr<Kind> MakeKind(const project::Model& model);

// The kinds by name. A test may add one, before any model is loaded.
using KindMaker = std::unique_ptr<Kind> (*)(const project::Model& model);
std::map<std::string, KindMaker>& Kinds();

#define SILT_KIND(name, maker) std::unique_ptr<Kind> maker(const project::Model& model);
#include "kinds/list.h"
#undef SILT_KIND

// APPEND with a key, which keeps the first row of each.
std::unique_ptr<Kind> MakeFirstSeen(const project::Model& model);

// What kinds share.

// `traits` with lookback, batch_size and disable_restatement as the clause gives them.
project::KindTraits WithCommonOptions(const project::Clause& clause, project::KindTraits traits);
// Throws, at the option's place, unless the query gives these columns.
void RequireColumns(const project::Option& option, const std::vector<std::string>& names,
                    const schema::Schema& columns);
// The query without the change rows that a truncation has made void.
std::string SinceTruncation(const Rows& rows);
// The rows with a query that silt's own engine can go on from.
Rows Computed(Rows rows);
table::RowCounts AppendRows(table::Change& change, const Rows& rows,
                            const std::vector<std::string>& sort_by = {});
lake::Operation MergeOperation(const std::vector<std::string>& keys,
                               const table::RowCounts& counts);

}  // namespace silt::kinds
