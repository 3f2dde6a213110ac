#include "sources/debezium/message_key.h"

#include "base/strings.h"
#include "sources/debezium/mongodb.h"
#include "sources/debezium/row_codec.h"

namespace silt::sources::debezium {

MessageKey::MessageKey(const records::Tombstone& tombstone,
                       const std::vector<std::string>& columns) {
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    return depth <= records::kMostNesting;
  };
  Json key = Json::parse(tombstone.key, is_shallow, false);
  schema::Schema fields = tombstone.stated;
  if (key.is_object() && key.size() == 2 && key.contains("schema") && key.contains("payload")) {
    fields = key["schema"].is_object() ? ReadConnectSchema(ToText(key["schema"])) : fields;
    key = Json(key["payload"]);
  }
  if (!key.is_object()) {
    return;
  }
  has_columns = true;
  // The connector for MongoDB calls a document's _id id.
  if (columns.size() == 1 && columns[0] == "_id" && !key.contains("_id")) {
    if (const std::string id = DocumentIdOf(ToText(key)); !id.empty()) {
      key["_id"] = Json::parse(id);
    }
  }
  Json kept = Json::object();
  for (const auto& [name, value] : key.items()) {
    if (name == kTableField && value.is_string()) {
      table = value;
    } else if (columns.empty() || ContainsIgnoreCase(columns, name)) {
      kept[name] = value;
    }
  }
  std::erase_if(fields, [&](const schema::Field& field) { return !kept.contains(field.name); });
  if (kept.size() >= columns.size()) {
    row = ToText(kept);
    event_fields = {{"before", schema::DataType::Struct(fields)}};
  }
}

}  // namespace silt::sources::debezium
