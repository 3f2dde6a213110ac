#pragma once

#include <optional>
#include <string_view>
#include <vector>

// The Kinesis Producer Library packs many users' records into one record of the stream.
namespace silt::sources::kinesis {

// It points into the record that it came from.
struct UserRecord {
  std::string_view partition_key;
  std::string_view data;
  std::optional<std::string_view> explicit_hash_key;
};

// The hash keys that a shard takes, both ends included, as decimal numbers.
struct HashRange {
  std::string_view first;
  std::string_view last;
};

// The users' records in one of a shard. That is just itself unless it is a sound aggregate.
std::vector<UserRecord> Deaggregate(const UserRecord& record, const HashRange& shard);

// An aggregate's Protobuf message, without its magic number and its checksum. Nothing if it is
// malformed.
std::optional<std::vector<UserRecord>> ParseAggregate(std::string_view message);

}  // namespace silt::sources::kinesis
