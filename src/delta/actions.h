#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "lake/metadata.h"
#include "schema/data_file.h"
#include "schema/types.h"

// The entries of a Delta log, under the names that the protocol gives them.
namespace silt::delta {

using Features = std::set<std::string, std::less<>>;

struct Protocol {
  int min_reader_version = 1;
  int min_writer_version = 2;
  Features reader_features;
  Features writer_features;

  bool operator==(const Protocol&) const = default;
};

struct SetTransaction {
  std::string app_id;
  int64_t version = 0;
  std::optional<int64_t> last_updated_ms;
};

struct DomainMetadata {
  std::string domain;
  std::string configuration;
  bool removed = false;
};

// The contents of one file of the log.
struct Actions {
  Json commit_info;
  std::optional<Protocol> protocol;
  // Left as JSON, so that the protocol is judged before a schema that it may be needed for.
  Json metadata;
  std::vector<SetTransaction> transactions;
  std::vector<DomainMetadata> domains;
  std::vector<schema::DataFile> adds;
  std::vector<schema::DataFile> removes;
  std::vector<schema::DataFile> change_files;
  std::vector<std::string> sidecars;

  // Takes in one line of the log. Unknown actions and fields are ignored, as the protocol asks.
  void Add(const Json& line);
  // The lines of the log, commitInfo first.
  void ForEachLine(const std::function<void(Json line)>& visit) const;
};

// `place` names the file in errors.
Actions ParseActions(std::string_view text, std::string_view place);

lake::Metadata MetadataFromJson(const Json& json);
Json MetadataToJson(const lake::Metadata& metadata);

}  // namespace silt::delta
