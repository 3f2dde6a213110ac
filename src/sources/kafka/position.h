#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/kafka/options.h"
#include "sources/messages/reader.h"

namespace silt::sources::kafka {

// A partition's id is its topic's number times this, plus its own number.
inline constexpr int32_t kMostPartitions = 1 << 16;

// Where a model stands in its topics.
class Position {
 public:
  // Throws if the progress is of other topics, or if messages that it has yet to read are gone and
  // may not be skipped.
  Position(const Options& options, const messages::ReaderRequest& request, Client& client,
           const Topics& topics);

  // Of the next message, for every partition of the topics.
  TopicOffsets next;
  // What was skipped, as in "partition 0, offsets 5 to 9".
  std::vector<std::string> lost;

  // A topic keeps its number for as long as the table lasts, and no other ever gets it.
  int32_t NumberOf(const std::string& topic) const { return known_.at(topic).number; }
  // A first run may find nothing to make a table from, and `latest` must mean the same to the next.
  void KeepStart() const;
  Json Marks() const;
  // A topic that had messages which were read, and that the source would not give again.
  std::optional<std::string> OutlivedTopic() const;

  static std::string StartPath(const lake::TablePtr& table);

 private:
  // A topic that the model reads, or once did.
  struct Known {
    std::string id;
    int32_t number = 0;
    Offsets start;
    Offsets position;      // As it was when the run began.
    bool is_gone = false;  // Whether its deletion has been accepted.
  };
  struct Stored {
    Selection selection;
    std::map<std::string, Known> topics;

    static Stored FromMarks(const Json& marks);
  };

  void Begin(Client& client, const messages::ReaderRequest& request);
  TopicOffsets AskedStart(Client& client) const;
  bool TakeKeptStart();
  void Continue(Stored stored);
  void AddNewTopics(const Selection& earlier);
  void Add(const std::string& name, const Offsets& start);
  void FindLosses();

  const Options& options_;
  const Topics& topics_;
  lake::TablePtr target_;
  std::map<std::string, Known> known_;
  int32_t next_number_ = 0;
  bool is_earliest_ = false;
  bool is_start_new_ = false;
};

}  // namespace silt::sources::kafka
