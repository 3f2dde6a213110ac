#include "delta/actions.h"

#include <simdjson.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"

namespace silt::delta {
namespace {

constexpr std::array kCarriedFields = {"tags", "baseRowId", "defaultRowCommitVersion",
                                       "clusteringProvider"};

Json JsonOf(simdjson::dom::element element) {
  using Type = simdjson::dom::element_type;
  Json json;
  switch (element.type()) {
    case Type::OBJECT:
      json = Json::object();
      for (const auto [key, value] : simdjson::dom::object(element)) {
        json[key] = JsonOf(value);
      }
      return json;
    case Type::ARRAY:
      json = Json::array();
      for (const simdjson::dom::element item : simdjson::dom::array(element)) {
        json.push_back(JsonOf(item));
      }
      return json;
    case Type::STRING:
      return std::string_view(element);
    case Type::INT64:
    case Type::UINT64:
      return element.is_uint64() ? Json(uint64_t{element}) : Json(int64_t{element});
    case Type::DOUBLE:
      return double{element};
    default:
      return element.is_bool() ? Json(bool{element}) : json;
  }
}

// Scattered changes name every file of a large table in each commit, with its statistics, so the
// quicker parser pays. It leaves integers of over 64 bits, and errors, to the other.
Json ParseLine(simdjson::dom::parser& parser, std::string_view line) {
  simdjson::dom::element element;
  return parser.parse(line.data(), line.size()).get(element) == simdjson::SUCCESS
             ? JsonOf(element)
             : Json::parse(line);
}

Protocol ProtocolFromJson(const Json& json) {
  return {.min_reader_version = json.at("minReaderVersion"),
          .min_writer_version = json.at("minWriterVersion"),
          .reader_features = Member<Features>(json, "readerFeatures").value_or(Features()),
          .writer_features = Member<Features>(json, "writerFeatures").value_or(Features())};
}

Json ProtocolToJson(const Protocol& protocol) {
  Json json = {{"minReaderVersion", protocol.min_reader_version},
               {"minWriterVersion", protocol.min_writer_version}};
  if (protocol.min_reader_version >= 3) {
    json["readerFeatures"] = protocol.reader_features;
  }
  if (protocol.min_writer_version >= 7) {
    json["writerFeatures"] = protocol.writer_features;
  }
  return json;
}

schema::DataFile FileFromJson(const Json& json, const char* time_field) {
  schema::DataFile file{.path = json.at("path"),
                        .size_bytes = Member<int64_t>(json, "size").value_or(0),
                        .timestamp_ms = Member<int64_t>(json, time_field).value_or(0),
                        .data_change = Member<bool>(json, "dataChange").value_or(true),
                        .stats = Member<std::string>(json, "stats").value_or("")};
  if (const auto values = json.find("partitionValues"); values != json.end()) {
    for (const auto& [name, value] : values->items()) {
      auto& slot = file.partition_values[name];
      if (!value.is_null()) {
        slot = value.get<std::string>();
      }
    }
  }
  if (const auto vector = Member<Json>(json, "deletionVector")) {
    file.deletion_vector = {.storage_type = vector->at("storageType"),
                            .path_or_inline = vector->at("pathOrInlineDv"),
                            .offset = Member<int64_t>(*vector, "offset"),
                            .size_bytes = vector->at("sizeInBytes"),
                            .cardinality = vector->at("cardinality")};
  }
  for (const char* name : kCarriedFields) {
    SetIfPresent(file.other_fields, name, Member<Json>(json, name));
  }
  return file;
}

Json FileToJson(const schema::DataFile& file) {
  Json json = file.other_fields;
  json["path"] = file.path;
  json["size"] = file.size_bytes;
  json["dataChange"] = file.data_change;
  Json& values = json["partitionValues"] = Json::object();
  for (const auto& [name, value] : file.partition_values) {
    values[name] = value ? Json(*value) : Json();
  }
  if (!file.stats.empty()) {
    json["stats"] = file.stats;
  }
  if (const auto& vector = file.deletion_vector) {
    json["deletionVector"] = {{"storageType", vector->storage_type},
                              {"pathOrInlineDv", vector->path_or_inline},
                              {"sizeInBytes", vector->size_bytes},
                              {"cardinality", vector->cardinality}};
    SetIfPresent(json["deletionVector"], "offset", vector->offset);
  }
  return json;
}

Json Line(const char* kind, Json action) {
  Json line;
  line[kind] = std::move(action);
  return line;
}

}  // namespace

void Actions::Add(const Json& line) {
  for (const auto& [kind, action] : line.items()) {
    if (action.is_null()) {
      continue;
    }
    if (kind == "add") {
      adds.push_back(FileFromJson(action, "modificationTime"));
    } else if (kind == "remove") {
      removes.push_back(FileFromJson(action, "deletionTimestamp"));
    } else if (kind == "cdc") {
      change_files.push_back(FileFromJson(action, "modificationTime"));
    } else if (kind == "commitInfo") {
      commit_info = action;
    } else if (kind == "protocol") {
      protocol = ProtocolFromJson(action);
    } else if (kind == "metaData") {
      metadata = action;
    } else if (kind == "txn") {
      transactions.push_back(
          {action.at("appId"), action.at("version"), Member<int64_t>(action, "lastUpdated")});
    } else if (kind == "domainMetadata") {
      domains.push_back({action.at("domain"), action.at("configuration"), action.at("removed")});
    } else if (kind == "sidecar") {
      sidecars.push_back(action.at("path"));
    }
  }
}

void Actions::ForEachLine(const std::function<void(Json line)>& visit) const {
  if (!commit_info.is_null()) {
    visit(Line("commitInfo", commit_info));
  }
  if (protocol) {
    visit(Line("protocol", ProtocolToJson(*protocol)));
  }
  if (!metadata.is_null()) {
    visit(Line("metaData", metadata));
  }
  for (const SetTransaction& transaction : transactions) {
    Json json = {{"appId", transaction.app_id}, {"version", transaction.version}};
    SetIfPresent(json, "lastUpdated", transaction.last_updated_ms);
    visit(Line("txn", std::move(json)));
  }
  for (const DomainMetadata& domain : domains) {
    visit(Line("domainMetadata", {{"domain", domain.domain},
                                  {"configuration", domain.configuration},
                                  {"removed", domain.removed}}));
  }
  for (const schema::DataFile& file : removes) {
    Json json = FileToJson(file);
    json["deletionTimestamp"] = file.timestamp_ms;
    json["extendedFileMetadata"] = file.size_bytes > 0;
    visit(Line("remove", std::move(json)));
  }
  for (const schema::DataFile& file : adds) {
    Json json = FileToJson(file);
    json["modificationTime"] = file.timestamp_ms;
    visit(Line("add", std::move(json)));
  }
  for (const schema::DataFile& file : change_files) {
    visit(Line("cdc", FileToJson(file)));
  }
}

Actions ParseActions(std::string_view text, std::string_view place) {
  const auto damaged = [&](int line, std::string_view cause) {
    return Error("{}:{}: the Delta log is damaged: {}. Restore the file from a backup.", place,
                 line, cause);
  };
  if (Trim(text).empty()) {
    throw damaged(1, "the file is empty");
  }
  Actions actions;
  simdjson::dom::parser parser;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = Trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.empty()) {
      continue;
    }
    try {
      const Json json = ParseLine(parser, line);
      if (!json.is_object()) {
        throw damaged(number, "the line is no JSON object");
      }
      actions.Add(json);
    } catch (const Json::parse_error&) {
      throw damaged(number, "the line is not valid JSON");
    } catch (const Json::exception& error) {
      const std::string_view cause = error.what();
      throw damaged(number, cause.substr(cause.find("] ") + 2));
    }
  }
  return actions;
}

lake::Metadata MetadataFromJson(const Json& json) {
  const std::string provider = json.value("format", Json::object()).value("provider", "parquet");
  if (provider != "parquet") {
    throw Error("the table's files are in the format {}, and silt reads only parquet", provider);
  }
  lake::Metadata metadata{
      .id = json.at("id"),
      .name = Member<std::string>(json, "name"),
      .description = Member<std::string>(json, "description"),
      .schema = schema::SchemaFromJson(Json::parse(json.at("schemaString").get<std::string>())),
      .partition_columns = Member<std::vector<std::string>>(json, "partitionColumns")
                               .value_or(std::vector<std::string>()),
      .created_ms = Member<int64_t>(json, "createdTime")};
  const Json configuration = json.value("configuration", Json());
  for (const auto& [key, value] : configuration.items()) {
    if (!value.is_null()) {
      metadata.configuration[key] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  for (const std::string& name : metadata.partition_columns) {
    if (schema::FindField(metadata.schema, name) == nullptr) {
      throw Error("the Delta log is damaged: the partition column {} is not in the schema", name);
    }
  }
  return metadata;
}

Json MetadataToJson(const lake::Metadata& metadata) {
  Json json = {{"id", metadata.id},
               {"format", {{"provider", "parquet"}, {"options", Json::object()}}},
               {"schemaString", ToText(schema::SchemaToJson(metadata.schema))},
               {"partitionColumns", metadata.partition_columns},
               {"configuration", metadata.configuration}};
  SetIfPresent(json, "name", metadata.name);
  SetIfPresent(json, "description", metadata.description);
  SetIfPresent(json, "createdTime", metadata.created_ms);
  return json;
}

}  // namespace silt::delta
