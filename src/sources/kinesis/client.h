#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/http.h"
#include "base/json.h"
#include "project/connection.h"

namespace silt::sources::kinesis {

struct Shard {
  std::string id;
  std::vector<std::string> parents;
  std::string first_hash_key;
  std::string last_hash_key;
  bool is_closed = false;
};

struct Stream {
  int64_t created_ms = 0;  // Tells it from an earlier one of the same name.
  int64_t retention_ms = 0;
  std::vector<Shard> shards;
};

struct Record {
  std::string sequence;
  std::string partition_key;
  std::string data;
  int64_t arrival_ms = 0;
};

struct Page {
  std::vector<Record> records;
  std::optional<std::string> next_iterator;  // Nothing at the end of a closed shard.
  int64_t behind_ms = 0;                     // How far it is from the shard's newest record.
  int64_t asked_ms = 0;                      // By the server's clock.
};

// Where in a shard to begin. With neither, that is its oldest record.
struct Seek {
  std::optional<std::string> after_sequence;
  std::optional<int64_t> at_ms;
};

// Whether the first sequence number comes before the second.
bool Precedes(std::string_view a, std::string_view b);

// Kinesis's API, for one stream. It waits and tries again when it is throttled. Its errors never
// hold a secret, and those that may pass are TransientErrors. Threads may share it.
class Client {
 public:
  // `stream` is a name or an ARN. Does not connect yet. Throws UsageError for a wrong setting.
  Client(project::Address address, std::string stream);

  Stream Describe();
  // Nothing if the shard has ended before that place.
  std::optional<std::string> OpenShard(const std::string& shard, const Seek& seek);
  // Nothing if the iterator has expired.
  std::optional<Page> Read(const std::string& iterator, int64_t most_records);
  // By the server's clock, as its last reply has shown that.
  int64_t NowMillis() const;

 private:
  HttpRequest RequestFor(std::string_view action, const Json& arguments) const;
  // Null if the reply is the error `expected`.
  Json Call(std::string_view action, const Json& arguments, std::string_view expected = "");
  Json Naming() const;

  project::Address address_;
  std::string stream_;
  std::string region_;
  std::string endpoint_;
  std::atomic<int64_t> clock_lead_ms_ = 0;
};

}  // namespace silt::sources::kinesis
