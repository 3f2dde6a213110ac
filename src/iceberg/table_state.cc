#include "iceberg/table_state.h"

#include "base/error.h"
#include "base/hash.h"
#include "iceberg/manifest.h"
#include "storage/path.h"

namespace silt::iceberg {

TableState::TableState(const Json& metadata, const std::string& place, const std::string& folder) {
  try {
    format_version = metadata.at("format-version");
    if (format_version < 1 || format_version > 3) {
      throw Error("it is of version {} of Iceberg's format, and silt reads 1 to 3", format_version);
    }
    location = metadata.at("location");
    uuid = Member<std::string>(metadata, "table-uuid").value_or(HashBytes(location).Hex());
    moved_to = LocationOf(location) == folder ? "" : folder;
    properties = Member<lake::Properties>(metadata, "properties").value_or(lake::Properties());
    ReadSchemas(metadata);
    ReadSpecs(metadata);
    ReadSnapshots(metadata);
  } catch (const Error& error) {
    throw Error("cannot read {}: {}", place, error.what());
  } catch (const Json::exception& error) {
    throw Error("cannot read {}: its metadata is malformed: {}", place, error.what());
  }
}

void TableState::ReadSchemas(const Json& metadata) {
  const auto mapping = properties.find("schema.name-mapping.default");
  const NameMapping names =
      mapping == properties.end() ? NameMapping() : ReadNameMapping(Json::parse(mapping->second));
  const bool has_several = metadata.contains("schemas") && metadata.contains("current-schema-id");
  current_schema_id = has_several ? metadata["current-schema-id"].get<int64_t>()
                                  : metadata.at("schema").value("schema-id", 0);
  for (const Json& schema : has_several ? metadata["schemas"] : Json::array({metadata["schema"]})) {
    schemas[schema.value("schema-id", 0)] = ReadFields(schema.at("fields"), names);
  }
  if (!schemas.contains(current_schema_id)) {
    throw Error("its metadata lacks its present schema");
  }
  definition_digest = HashBytes(ToText(schema::SchemaToJson(schemas[current_schema_id]))).Hex();
  fields = PlacesIn(schemas[current_schema_id]);
  for (const auto& [id, schema] : std::views::reverse(schemas)) {
    fields.merge(PlacesIn(schema));
  }
}

void TableState::ReadSpecs(const Json& metadata) {
  const Json all = metadata.contains("partition-specs")
                       ? metadata["partition-specs"]
                       : Json::array({{{"spec-id", 0}, {"fields", metadata.at("partition-spec")}}});
  for (const Json& spec : all) {
    std::vector<PartitionField>& known = specs[spec.at("spec-id")];
    for (const Json& field : spec.at("fields")) {
      known.push_back(
          {std::to_string(field.value("field-id", kFirstPartitionFieldId + std::ssize(known))),
           field.value("source-id", int64_t{-1}), field.at("transform")});
    }
  }
}

void TableState::ReadSnapshots(const Json& metadata) {
  for (const Json& json : Member<Json>(metadata, "snapshots").value_or(Json::array())) {
    SnapshotRecord snapshot{
        .id = json.at("snapshot-id"),
        .parent_id = Member<int64_t>(json, "parent-snapshot-id"),
        .version = json.value(format_version == 1 ? "timestamp-ms" : "sequence-number", int64_t{0}),
        .time_ms = json.at("timestamp-ms"),
        .schema_id = Member<int64_t>(json, "schema-id"),
        .summary = Member<Json::object_t>(json, "summary").value_or(Json::object_t()),
        .manifest_list = Member<std::string>(json, "manifest-list").value_or("")};
    if (snapshot.manifest_list.empty()) {
      snapshot.manifests = json.at("manifests");
    }
    snapshots[snapshot.id] = std::move(snapshot);
  }
  const int64_t current_id = Member<int64_t>(metadata, "current-snapshot-id").value_or(-1);
  if (current_id != -1 && !snapshots.contains(current_id)) {
    throw Error("its metadata lacks its present snapshot");
  }
  // Versions must rise. Those from before an upgrade of the format are all 0, so the last serves.
  for (const SnapshotRecord* snapshot = FindSnapshot(current_id);
       snapshot != nullptr && (ancestors.empty() || snapshot->version < ancestors.begin()->first);
       snapshot = FindSnapshot(snapshot->parent_id)) {
    ancestors[snapshot->version] = snapshot;
  }
}

std::string TableState::Locate(const std::string& uri) const {
  std::string path = LocationOf(uri);
  const std::string below = moved_to.empty() ? path : storage::Relative(LocationOf(location), path);
  return below == path ? path : storage::JoinPath(moved_to, below);
}

const SnapshotRecord* TableState::FindSnapshot(std::optional<int64_t> id) const {
  const auto found = id ? snapshots.find(*id) : snapshots.end();
  return found == snapshots.end() ? nullptr : &found->second;
}

lake::Metadata TableState::MetadataWith(std::optional<int64_t> schema_id) const {
  lake::Metadata metadata{
      .id = uuid,
      .schema =
          schemas.at(schema_id && schemas.contains(*schema_id) ? *schema_id : current_schema_id),
      .configuration = properties};
  // They are left from a conversion, and say nothing of this table.
  std::erase_if(metadata.configuration,
                [](const auto& each) { return each.first.starts_with("delta."); });
  if (const auto comment = properties.find("comment"); comment != properties.end()) {
    metadata.description = comment->second;
  }
  return metadata;
}

}  // namespace silt::iceberg
