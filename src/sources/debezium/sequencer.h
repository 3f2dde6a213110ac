#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sources/debezium/settings.h"

namespace silt::sources::debezium {

// An event is about a row that no other has shown. Those may still come, through another partition.
class UnknownRow : public Error {
 public:
  using Error::Error;
};

// What is remembered of the events so far.
struct Memory {
  std::vector<std::string> segments;
  int64_t truncated_at = -1;
  // The highest position, and the latest time of the events that have raised it.
  int64_t highest = -1;
  int64_t latest_ms = 0;
  // Digests of the keys whose last event was the repeat of an old deletion.
  std::vector<std::string> awaited;
  // Whether the segments keep values of all types, because updates may leave out any column.
  bool keeps_all = false;
  // The position of DMS's first change after its last full load.
  int64_t first_change = -1;
};

struct EventBatch {
  engine::Session& session;
  const lake::TablePtr& target;
  const Settings& settings;
  const Consumer& consumer;
  const Memory& memory;
  engine::Relation events;  // The row's columns, and then EventColumns.
};

// Makes change rows of those events of a batch that say something new.
class Sequencer {
 public:
  virtual ~Sequencer() = default;

  // Adds the batch to `memory`, as a part of `change`.
  virtual void Remember(table::Change& change, Memory& memory) const = 0;

  engine::Relation rows;
  int64_t count = 0;
  std::vector<int64_t> truncations;

 protected:
  // Reads the events into `events_`.
  explicit Sequencer(const EventBatch& batch);
  // `query` gives `columns_` and the two of a change row, and _metadata if the events have it.
  void Offer(engine::Expansion query);

  engine::Session& session_;
  bool has_metadata_;
  schema::Schema columns_;  // The row's own.
  engine::Relation events_;
};

// Keeps each key's last position, and the values that later events may leave out.
std::unique_ptr<Sequencer> SequenceByKey(const EventBatch& batch);
// Keeps each event's position and digest.
std::unique_ptr<Sequencer> SequenceTrail(const EventBatch& batch);

}  // namespace silt::sources::debezium
