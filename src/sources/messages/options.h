#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sources/records/options.h"

// What the sources share that read messages from partitions, such as those of a topic.
namespace silt::sources::messages {

enum class Format : uint8_t { kJson, kAvro, kText, kProtobuf };

// Whether such data can be read only with a schema from the registry.
inline bool NeedsSchema(Format format) {
  return format == Format::kAvro || format == Format::kProtobuf;
}

// For messages, as in "Avro".
const char* FormatName(Format format);

// The option `name`, if the clause has it.
std::optional<Format> ReadFormat(const project::Clause& clause, std::string_view name);

struct Options : records::Options {
  project::Connection connection;
  Format format = Format::kJson;
  std::optional<project::Connection> registry;
  bool skips_lost = false;
  int64_t max_messages_per_batch = INT64_MAX;
  std::optional<int64_t> max_bytes_per_batch;
  bool reads_metadata = false;
  // The fields of _metadata, which the source sets. One of them must be `partition`.
  schema::Schema metadata_fields;
  // A source that offers these two sets them before ReadForMessages. Origin::Describe gets a key as
  // JSON unless it is text. The headers are a field of _metadata after the source's own.
  std::optional<Format> key_format;
  bool includes_headers = false;

  // Throws for an option that is neither one of these nor in `others`.
  void ReadForMessages(const project::Clause& clause, const Consumer& consumer,
                       std::vector<std::string> others);
};

}  // namespace silt::sources::messages
