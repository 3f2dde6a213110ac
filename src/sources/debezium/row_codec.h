#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sources/debezium/settings.h"
#include "sources/records/options.h"

namespace silt::sources::debezium {

// The fields of a Kafka Connect schema, as AvroSchema::Columns would give them. Throws BadRecord.
schema::Schema ReadConnectSchema(std::string_view json);

// How the values of a row are encoded, and what they stand for.
class RowCodec {
 public:
  // `event` are the fields of an event, or empty if they are unknown. Then only `hints` tell.
  RowCodec(const schema::Schema& event, const std::vector<records::Hint>& hints,
           const Settings& settings);

  // With the types of the decoded values. Empty if unknown.
  const schema::Schema& columns() const { return columns_; }
  // Appends the column's value, given as JSON, in the form that such a type has in plain JSON.
  // Throws Error if there are two ways to read it.
  void Append(std::string_view column, std::string_view value, std::string& json) const;

 private:
  std::string Decode(const schema::Field& field, const Json& value) const;
  std::string DecodeDecimal(const schema::Field& field, const Json& value) const;
  std::string UnitOf(const schema::Field& field, int64_t count) const;

  const Settings& settings_;
  schema::Schema columns_;
  schema::Schema encoded_;  // Those that need decoding.
};

}  // namespace silt::sources::debezium
