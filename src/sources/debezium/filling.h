#pragma once

#include <string>
#include <vector>

#include "engine/session.h"

namespace silt::sources::debezium {

// Gives events the values that they leave out, from the earlier events and the state of their rows.
class Filling {
 public:
  // `events` is a query for the events and their keys' state, with all that kRank needs. `lacking`
  // are the columns that they may leave out. If the state `keeps_all`, those are all but the
  // key. Throws Error for an event that comes too late to be applied.
  Filling(engine::Session& session, const std::vector<std::string>& key, schema::Schema lacking,
          bool keeps_all, std::string events);

  // The same query with the values, and with __silt_unfilled, which lists the columns whose values
  // are not known. __silt_is_revised marks a row of the state that a late event has changed. The
  // query can be run for as long as this object lives.
  std::string sql() const;

 private:
  std::string Lacks(size_t index) const;
  std::string SetAt(size_t index) const;
  std::string Carried(const char* prefix, const char* condition) const;
  std::string WithKnown(const std::string& further_outputs) const;
  std::string WithMoves() const;
  std::string WithRevisions(const std::string& events) const;
  void RefuseLateForMoved() const;
  void FollowKeyChanges();
  std::string Moved(bool waits) const;

  engine::Session& session_;
  std::string keys_;
  schema::Schema lacking_;
  bool keeps_all_;
  std::string events_;
  engine::Relation held_;
};

}  // namespace silt::sources::debezium
