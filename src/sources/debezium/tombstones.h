#pragma once

#include <string>
#include <vector>

#include "sources/debezium/sequencer.h"

namespace silt::sources::debezium {

// A batch's events, with each tombstone that stands for a deletion turned into one.
class Tombstones {
 public:
  // `state` is SQL to follow FROM, for what is known of each key from earlier batches.
  Tombstones(const EventBatch& batch, engine::Relation events, std::string state);

  const engine::Relation& events() const { return events_; }
  // What Memory::awaited becomes.
  const std::vector<std::string>& awaited() const { return awaited_; }

 private:
  std::string KeyDigest() const;
  std::string History(const std::string& condition) const;
  void CheckKeys() const;
  void Resolve();
  void FindAwaited();

  const EventBatch& batch_;
  engine::Session& session_;
  std::string keys_;
  std::string state_;
  engine::Relation given_;
  engine::Relation events_;
  std::vector<std::string> awaited_;
};

}  // namespace silt::sources::debezium
