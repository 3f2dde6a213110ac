#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "project/connection.h"
#include "sources/messages/framing.h"
#include "sources/messages/options.h"
#include "sources/messages/writer_schema.h"

namespace silt::sources::messages {

// A schema registry with Confluent's interface.
class Registry {
 public:
  // Throws UsageError.
  explicit Registry(project::Address address);

  // Asks for it the first time. `name` is a Frame's schema_name. Null if the registry has no such
  // schema of the format. It lives as long as the registry.
  const WriterSchema* Find(Format format, std::string_view name);

 private:
  using Texts = std::vector<std::pair<std::string, std::string>>;

  // Nothing if the registry has no such schema.
  std::optional<Json> Get(const std::string& path) const;
  // Adds the name and the text of each schema that the entry refers to, after its own references.
  void AddReferenced(const Json& entry, std::set<std::string>& seen, Texts& texts) const;
  // The schemas that it refers to, and then the schema itself. Empty if there is no such schema.
  Texts Download(Format format, const SchemaName& name) const;
  std::unique_ptr<WriterSchema> MakeAvro(const SchemaName& name) const;
  std::unique_ptr<WriterSchema> MakeProtobuf(const SchemaName& name);

  project::Address address_;
  std::map<std::string, ProtobufTypes> protobuf_types_;  // By id or GUID.
  std::map<std::pair<Format, std::string>, std::unique_ptr<WriterSchema>> schemas_;
};

}  // namespace silt::sources::messages
