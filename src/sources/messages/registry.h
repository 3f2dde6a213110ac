#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "project/connection.h"
#include "sources/records/avro_datum.h"

namespace silt::sources::messages {

// The id that a value in Confluent's wire format begins with, after a zero byte.
inline constexpr size_t kSchemaIdBytes = 5;
std::optional<uint32_t> SchemaIdOf(std::string_view value);

// A schema registry with Confluent's interface.
class Registry {
 public:
  // Throws UsageError.
  explicit Registry(project::Address address);

  // Asks for it the first time. Null if the registry has no such Avro schema.
  const records::AvroSchema* Find(uint32_t id);

 private:
  // Nothing if the registry has no such schema.
  std::optional<Json> Get(const std::string& path) const;
  void AddReferenced(const Json& entry, std::set<std::string>& seen,
                     std::vector<std::string>& texts) const;

  project::Address address_;
  std::map<uint32_t, std::unique_ptr<records::AvroSchema>> schemas_;
};

}  // namespace silt::sources::messages
