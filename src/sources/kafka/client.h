#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "project/connection.h"
#include "sources/messages/message.h"

namespace silt::sources::kafka {

using Offsets = std::map<int32_t, int64_t>;  // By partition.
using TopicOffsets = std::map<std::string, Offsets, std::less<>>;

struct Topic {
  std::string id;  // Changes when the topic is made again. Empty before Kafka 2.8.
  Offsets first;
  Offsets end;  // Stops at the first open transaction.
};

using Topics = std::map<std::string, Topic>;  // By name.

using messages::Message;

// Reads the committed messages of topics, at offsets that the caller keeps. One thread at a time
// may use it. Its errors never hold a secret, and those that may pass are TransientErrors.
class Client {
 public:
  // Does not connect yet. `subject` names the topics in errors. Throws UsageError for a wrong
  // setting.
  Client(const project::Address& address, std::string subject, const std::string& group);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  // All that its user may see, in order, with the brokers' internal ones.
  std::vector<std::string> ListTopics();
  // Leaves out those that do not exist.
  Topics Describe(const std::vector<std::string>& names);
  // Of each partition's first message at or after the time, or else its end.
  TopicOffsets OffsetsAt(const Topics& topics, int64_t time_ms);

  // Starts to fetch these partitions, in place of any others.
  void Assign(const TopicOffsets& offsets);
  // Waits for up to `most` messages, and moves `position` past them and past what is not for
  // readers, such as aborted transactions. Throws if it cannot move. `topic` is a key of
  // `position`.
  using Visitor = std::function<void(const std::string& topic, Message& message)>;
  void Poll(size_t most, TopicOffsets& position, const Visitor& visit);

  // Tells the group, for those who watch its lag. Nothing rests on that.
  void Commit(const TopicOffsets& offsets);
  // Returns why the last Commit has failed, if it has.
  std::optional<std::string> AwaitCommit();

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace silt::sources::kafka
