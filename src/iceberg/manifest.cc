#include "iceberg/manifest.h"

#include <array>
#include <cmath>

#include "base/unreadable.h"
#include "iceberg/avro_file.h"
#include "iceberg/schemas.h"
#include "iceberg/values.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

// In the order of Entry::Status.
constexpr std::array kStatusNames = {"existing", "added", "deleted"};

Json Required(int64_t id, const std::string& name, const Json& type) {
  return {{"name", name}, {"type", type}, {"field-id", id}};
}

Json Optional(int64_t id, const std::string& name, const Json& type) {
  Json field = Required(id, name, Json::array({"null", type}));
  field["default"] = nullptr;
  return field;
}

Json RecordOf(const std::string& name, const std::vector<Json>& fields) {
  return {{"type", "record"}, {"name", name}, {"fields", fields}};
}

Json ListOf(int64_t element_id, const Json& type) {
  return {{"type", "array"}, {"items", type}, {"element-id", element_id}};
}

// The id of its values follows that of its keys.
Json MapByColumn(int64_t key_id, const char* value_type) {
  return {{"type", "array"},
          {"logicalType", "map"},
          {"items",
           RecordOf(fmt::format("k{}_v{}", key_id, key_id + 1),
                    {Required(key_id, "key", "int"), Required(key_id + 1, "value", value_type)})}};
}

Json AvroTypeOf(const schema::DataType& type, int64_t id) {
  if (type.id == schema::TypeId::kDecimal) {
    const auto size = static_cast<int>(std::ceil(((type.precision * std::log2(10.0)) + 1) / 8));
    return {
        {"type", "fixed"},          {"name", fmt::format("decimal{}", id)}, {"size", size},
        {"logicalType", "decimal"}, {"precision", type.precision},          {"scale", type.scale}};
  }
  if (type.IsTimestamp()) {
    return {{"type", "long"},
            {"logicalType", "timestamp-micros"},
            {"adjust-to-utc", type.id == schema::TypeId::kTimestamp}};
  }
  if (type.id == schema::TypeId::kDate) {
    return {{"type", "int"}, {"logicalType", "date"}};
  }
  return type.id == schema::TypeId::kBinary ? "bytes" : PrimitiveTypeName(type);
}

Json EntrySchema(const ManifestLayout& layout) {
  std::vector<Json> partition;
  for (int64_t id = kFirstPartitionFieldId; const schema::DataType& type : layout.partition_types) {
    partition.push_back(Optional(id, fmt::format("p{}", id), AvroTypeOf(type, id)));
    ++id;
  }
  std::vector<Json> file = {Required(134, "content", "int"),
                            Required(100, "file_path", "string"),
                            Required(101, "file_format", "string"),
                            Required(102, "partition", RecordOf("r102", partition)),
                            Required(103, "record_count", "long"),
                            Required(104, "file_size_in_bytes", "long"),
                            Optional(109, "value_counts", MapByColumn(119, "long")),
                            Optional(110, "null_value_counts", MapByColumn(121, "long")),
                            Optional(125, "lower_bounds", MapByColumn(126, "bytes")),
                            Optional(128, "upper_bounds", MapByColumn(129, "bytes")),
                            Optional(135, "equality_ids", ListOf(136, "int")),
                            Optional(143, "referenced_data_file", "string")};
  if (layout.format_version >= 3) {
    file.insert(file.end(),
                {Optional(142, "first_row_id", "long"), Optional(144, "content_offset", "long"),
                 Optional(145, "content_size_in_bytes", "long")});
  }
  return RecordOf(
      "manifest_entry",
      {Required(0, "status", "int"), Optional(1, "snapshot_id", "long"),
       Optional(3, "sequence_number", "long"), Optional(4, "file_sequence_number", "long"),
       Required(2, "data_file", RecordOf("r2", file))});
}

Json ListSchema(int format_version) {
  const Json summary = RecordOf(
      "r508", {Required(509, "contains_null", "boolean"), Optional(518, "contains_nan", "boolean"),
               Optional(510, "lower_bound", "bytes"), Optional(511, "upper_bound", "bytes")});
  std::vector<Json> fields = {Required(500, "manifest_path", "string"),
                              Required(501, "manifest_length", "long"),
                              Required(502, "partition_spec_id", "int"),
                              Required(517, "content", "int"),
                              Required(515, "sequence_number", "long"),
                              Required(516, "min_sequence_number", "long"),
                              Required(503, "added_snapshot_id", "long"),
                              Required(504, "added_files_count", "int"),
                              Required(505, "existing_files_count", "int"),
                              Required(506, "deleted_files_count", "int"),
                              Required(512, "added_rows_count", "long"),
                              Required(513, "existing_rows_count", "long"),
                              Required(514, "deleted_rows_count", "long"),
                              Optional(507, "partitions", ListOf(508, summary))};
  if (format_version >= 3) {
    fields.push_back(Optional(520, "first_row_id", "long"));
  }
  return RecordOf("manifest_file", fields);
}

template <typename Enum>
Enum ThreeWayEnum(int64_t number) {
  if (number < 0 || number > 2) {
    throw Unreadable("an entry has a status or content that silt does not know");
  }
  return static_cast<Enum>(number);
}

Entry EntryOf(Json& record, const Json& manifest) {
  Json& file = record.at("data_file");
  const int64_t inherited = manifest.value("sequence_number", int64_t{0});
  if (file.contains("131")) {
    throw Unreadable("its files are encrypted");
  }
  Entry entry{
      .status = ThreeWayEnum<Entry::Status>(record.at("status")),
      .snapshot_id = record.value("snapshot_id", manifest.value("added_snapshot_id", int64_t{0})),
      .sequence = record.value("sequence_number", inherited),
      .file_sequence = record.value("file_sequence_number", inherited),
      .spec_id = manifest.value("partition_spec_id", int64_t{0}),
      .content = ThreeWayEnum<Entry::Content>(file.value("content", 0)),
      .path = file.at("file_path"),
      .format = file.at("file_format"),
      .partition = file.value("partition", Json::object()),
      .record_count = file.at("record_count"),
      .size_bytes = file.at("file_size_in_bytes"),
      .first_row_id = Member<int64_t>(file, "first_row_id"),
      .referenced = Member<std::string>(file, "referenced_data_file"),
      .offset = Member<int64_t>(file, "content_offset"),
      .blob_bytes = Member<int64_t>(file, "content_size_in_bytes")};
  const auto take = [&](const char* name, auto& target) {
    if (file.contains(name)) {
      file[name].get_to(target);
    }
  };
  take("value_counts", entry.value_counts);
  take("null_value_counts", entry.null_counts);
  take("lower_bounds", entry.lower_bounds);
  take("upper_bounds", entry.upper_bounds);
  take("equality_ids", entry.equality_ids);
  return entry;
}

Json RecordOfEntry(const Entry& entry) {
  Json file = {{"content", entry.content},           {"file_path", entry.path},
               {"file_format", entry.format},        {"partition", entry.partition},
               {"record_count", entry.record_count}, {"file_size_in_bytes", entry.size_bytes},
               {"value_counts", entry.value_counts}, {"null_value_counts", entry.null_counts},
               {"lower_bounds", entry.lower_bounds}, {"upper_bounds", entry.upper_bounds}};
  SetIfPresent(file, "first_row_id", entry.first_row_id);
  SetIfPresent(file, "referenced_data_file", entry.referenced);
  SetIfPresent(file, "content_offset", entry.offset);
  SetIfPresent(file, "content_size_in_bytes", entry.blob_bytes);
  return {{"status", entry.status},
          {"snapshot_id", entry.snapshot_id},
          {"sequence_number", entry.sequence},
          {"file_sequence_number", entry.file_sequence},
          {"data_file", std::move(file)}};
}

Json PartitionSummary(const std::vector<Entry>& entries, const std::string& id,
                      const schema::DataType& type) {
  Json summary = {{"contains_null", false}, {"contains_nan", false}};
  Json least;
  Json greatest;
  for (const Entry& entry : entries) {
    const Json value = entry.partition.value(id, Json());
    if (value.is_null() || (value.is_number_float() && std::isnan(value.get<double>()))) {
      summary[value.is_null() ? "contains_null" : "contains_nan"] = true;
      continue;
    }
    least = least.is_null() || IsLess(value, least, type) ? value : least;
    greatest = greatest.is_null() || IsLess(greatest, value, type) ? value : greatest;
  }
  if (!least.is_null()) {
    summary["lower_bound"] = BytesOf(type.IsFloating() && least == 0 ? Json(-0.0) : least, type);
    summary["upper_bound"] =
        BytesOf(type.IsFloating() && greatest == 0 ? Json(0.0) : greatest, type);
  }
  return summary;
}

template <typename Parse>
auto ReadNamingFaults(storage::Storage& storage, const std::string& location, const Parse& parse) {
  try {
    return parse(storage.ReadAll(location));
  } catch (const Unreadable& error) {
    throw Unreadable("cannot read {}: {}", location, error.what());
  }
}

}  // namespace

int64_t Manifest::CountLive(std::string_view unit) const {
  return record.value(fmt::format("added_{}_count", unit), int64_t{0}) +
         record.value(fmt::format("existing_{}_count", unit), int64_t{0});
}

std::vector<Manifest> ParseManifestList(std::string_view bytes) {
  static const Json kKnown = ListSchema(3);
  std::vector<Manifest> manifests;
  ReadAvroFile(bytes, kKnown, [&](Json& record) {
    manifests.push_back({std::move(record)});
    manifests.back().path();  // It throws if there is none.
  });
  return manifests;
}

std::vector<Entry> ParseManifest(std::string_view bytes, const Manifest& manifest) {
  static const Json kKnown = EntrySchema({.format_version = 3});
  std::vector<Entry> entries;
  std::optional<int64_t> next_row_id;
  AvroHeader header = ReadAvroFile(bytes, kKnown, [&](Json& record) {
    next_row_id = next_row_id ? next_row_id : Member<int64_t>(manifest.record, "first_row_id");
    Entry& entry = entries.emplace_back(EntryOf(record, manifest.record));
    if (next_row_id && entry.is_live() && !entry.first_row_id) {
      entry.first_row_id = next_row_id;
      next_row_id = static_cast<int64_t>(static_cast<uint64_t>(*next_row_id) + entry.record_count);
    }
  });
  const auto live_count = std::ranges::count_if(entries, &Entry::is_live);
  // A file that was cut between two blocks is still a sound Avro file.
  if (live_count < manifest.CountLive("files")) {
    throw Unreadable("it has fewer entries than its list says");
  }
  // In version 1, a snapshot may name its manifests without a list.
  for (Entry& entry : entries) {
    if (!manifest.record.contains("partition_spec_id")) {
      entry.spec_id = std::strtoll(header["partition-spec-id"].c_str(), nullptr, 10);
    }
  }
  return entries;
}

std::vector<Manifest> ReadManifestList(storage::Storage& storage, const std::string& location) {
  return ReadNamingFaults(storage, location, ParseManifestList);
}

std::vector<Entry> ReadManifest(storage::Storage& storage, const std::string& location,
                                const Manifest& manifest) {
  return ReadNamingFaults(storage, location,
                          [&](std::string_view bytes) { return ParseManifest(bytes, manifest); });
}

Manifest WriteManifest(storage::Storage& storage, const std::string& location,
                       const ManifestLayout& layout, const std::vector<Entry>& entries) {
  const bool has_deletes = entries.at(0).content != Entry::Content::kData;
  std::vector<Json> records;
  std::array<int64_t, 3> files{};
  std::array<int64_t, 3> rows{};
  int64_t least_sequence = layout.sequence;
  for (const Entry& entry : entries) {
    records.push_back(RecordOfEntry(entry));
    ++files.at(static_cast<size_t>(entry.status));
    rows.at(static_cast<size_t>(entry.status)) += entry.record_count;
    least_sequence = std::min(least_sequence, entry.is_live() ? entry.sequence : least_sequence);
  }
  const std::string bytes =
      WriteAvroFile(EntrySchema(layout),
                    {{"schema", ToText(layout.schema)},
                     {"schema-id", ToText(layout.schema["schema-id"])},
                     {"partition-spec", ToText(layout.spec_fields)},
                     {"partition-spec-id", "0"},
                     {"format-version", std::to_string(layout.format_version)},
                     {"content", has_deletes ? "deletes" : "data"}},
                    records);
  storage.WriteNew(location, bytes);
  Json record = {{"manifest_path", UriOf(location)},
                 {"manifest_length", bytes.size()},
                 {"partition_spec_id", 0},
                 {"content", has_deletes ? 1 : 0},
                 {"sequence_number", layout.sequence},
                 {"min_sequence_number", least_sequence},
                 {"added_snapshot_id", layout.snapshot_id},
                 {"partitions", Json::array()}};
  for (size_t status = 0; status < kStatusNames.size(); ++status) {
    record[fmt::format("{}_files_count", kStatusNames.at(status))] = files.at(status);
    record[fmt::format("{}_rows_count", kStatusNames.at(status))] = rows.at(status);
  }
  for (int64_t id = kFirstPartitionFieldId; const schema::DataType& type : layout.partition_types) {
    record["partitions"].push_back(PartitionSummary(entries, std::to_string(id++), type));
  }
  return {std::move(record)};
}

void WriteManifestList(storage::Storage& storage, const std::string& location,
                       const ManifestLayout& layout, const std::vector<Manifest>& manifests) {
  std::vector<Json> records;
  std::ranges::transform(manifests, std::back_inserter(records), &Manifest::record);
  storage.WriteNew(location,
                   WriteAvroFile(ListSchema(layout.format_version),
                                 {{"snapshot-id", std::to_string(layout.snapshot_id)},
                                  {"sequence-number", std::to_string(layout.sequence)},
                                  {"format-version", std::to_string(layout.format_version)}},
                                 records));
}

std::string UriOf(const std::string& location) {
  return storage::IsUrl(location) ? location : "file://" + location;
}

std::string LocationOf(const std::string& uri) {
  return storage::Resolve("/", uri);
}

}  // namespace silt::iceberg
