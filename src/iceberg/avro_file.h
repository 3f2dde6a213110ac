#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/json.h"

// Avro's container files as Iceberg uses them, with each record as a JSON object. Bytes are strings
// there, a decimal is its text, a key with its value is an array of the two, and null is left out.
namespace silt::iceberg {

using AvroHeader = std::map<std::string, std::string>;

// Writers differ in the names of fields. So a field gets the name that its id has in `known`, a
// schema, or else the id itself. Throws Unreadable.
AvroHeader ReadAvroFile(std::string_view bytes, const Json& known,
                        const std::function<void(Json& record)>& visit);

// A record may hold a field under its name or under its id.
std::string WriteAvroFile(const Json& schema, AvroHeader header, const std::vector<Json>& records);

}  // namespace silt::iceberg
