#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/query_facts.h"
#include "project/options.h"
#include "table/progress.h"

// A source finds what is new. It takes the last progress, and gives batches of rows, each with the
// progress after it.
namespace silt::sources {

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

struct BatchCounts {
  int64_t read = 0;
  int64_t rejected = 0;
  int64_t rescued = 0;
};

// One run's batches. For each, the calls come in the order in which they stand here.
class Feed {
 public:
  virtual ~Feed() = default;

  // Moves to the next batch, if there is one.
  virtual bool Next() = 0;
  // The batch as @source, or nothing if it moves only the progress.
  virtual std::optional<engine::Relation> Rows() = 0;
  // The query could not be bound to Rows. Returns whether a closer look has found more columns.
  virtual bool LookCloser() { return false; }
  // Whether Rows has no data behind it and may lack columns, so that a failure means nothing.
  virtual bool is_tentative() const { return false; }
  // Moves `progress` past the batch, and adds what that needs to `change`.
  virtual BatchCounts Finish(table::Change& change, table::Progress& progress) = 0;
  // The change has been committed.
  virtual void Acknowledge() {}

  // After the last batch. Returns what the run took in, such as "3 new files".
  virtual std::string Close() = 0;
};

// What the source needs to know of the model's kind.
struct Consumer {
  // Whether loading a row again replaces it.
  bool is_keyed = false;
  // Whether each run needs everything in one batch.
  bool replaces_table = false;
};

struct FeedRequest {
  engine::Engine& engine;
  delta::Log target;
  table::Progress progress;  // Empty for a first build.
  bool replaces_rows = false;
  int64_t now_micros = 0;
};

class Source {
 public:
  virtual ~Source() = default;

  virtual std::vector<engine::TableUse> inputs() const { return {}; }
  virtual bool gives_change_rows() const { return false; }
  // For a kind that replaces its table: changes whenever the rows may have.
  virtual std::string Fingerprint(engine::Engine& /*engine*/) const { return ""; }
  virtual std::unique_ptr<Feed> Open(const FeedRequest& request) const = 0;
};

// Throws UsageError if the clause is wrong, or has no meaning for the consumer.
std::unique_ptr<Source> MakeSource(const project::Clause& clause, const Consumer& consumer);

// How far a source with this progress has read its table, if it follows one.
std::optional<int64_t> VersionRead(const table::Progress& progress);

std::unique_ptr<Source> MakeChanges(const project::Clause& clause, const Consumer& consumer);
std::unique_ptr<Source> MakeFiles(const project::Clause& clause, const Consumer& consumer);
std::unique_ptr<Source> MakeStream(const project::Clause& clause, const Consumer& consumer);

}  // namespace silt::sources
