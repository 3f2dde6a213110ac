#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sources/debezium/settings.h"

namespace silt::sources::debezium {

// The tables that change events are about, with their keys and where their events come from.
class Census {
 public:
  // `stored` is null, or what ToJson has given.
  Census(Producer producer, const Json& stored);

  // `value` is JSON, and so is `key` if its producer names columns there. Throws BadRecord.
  void Add(std::string_view topic, std::string key, std::string value);
  // For a message that is no event. `fault` has its place and the cause.
  void AddUnreadable(std::string_view topic, std::string fault);

  // Those with rows in the topics that `reads` takes.
  FoundTables Tables(const std::function<bool(const std::string&)>& reads) const;
  Json ToJson() const;

 private:
  // A table's events in one topic.
  struct Sighting {
    std::vector<std::string> key;
    int64_t key_position = -1;  // Of the newest event that has told the key.
    bool has_rows = false;
    std::set<std::string> senders;  // The names that its messages' keys give the table.
  };
  struct Topic {
    std::map<std::vector<std::string>, Sighting> tables;
    std::string fault;  // Its first, unless it has an event. Then its models tell of bad messages.
  };

  Topic& TopicNamed(std::string_view name);

  Producer producer_;
  std::map<std::string, Topic, std::less<>> topics_;
};

}  // namespace silt::sources::debezium
