// Unity Catalog, which holds Delta tables. Models' tables are external ones there.

#include "base/clock.h"
#include "base/strings.h"
#include "catalogs/remote.h"
#include "catalogs/unity_commits.h"
#include "delta/format.h"
#include "storage/path.h"

namespace silt::catalogs {
namespace {

const std::string kUnityApi = "/api/2.1/unity-catalog";

// It asks to write first, since it cannot know what the statement will do.
storage::Grant FetchUnityGrant(Service& service, const std::string& table_id) {
  static const std::vector<std::pair<const char*, const char*>> kVariables = {
      {"/aws_temp_credentials/access_key_id", "AWS_ACCESS_KEY_ID"},
      {"/aws_temp_credentials/secret_access_key", "AWS_SECRET_ACCESS_KEY"},
      {"/aws_temp_credentials/session_token", "AWS_SESSION_TOKEN"},
      {"/azure_user_delegation_sas/sas_token", "AZURE_STORAGE_SAS_TOKEN"},
      {"/gcp_oauth_token/oauth_token", "GCS_TOKEN"}};
  storage::Grant grant{.expires_ms = NowMillis() + (kMillisPerHour / 4)};
  for (const char* operation : {"READ_WRITE", "READ"}) {
    const Reply reply = service.Send("POST", kUnityApi + "/temporary-table-credentials",
                                     {{"table_id", table_id}, {"operation", operation}}, {}, true);
    // A refusal means that it hands out none, and leaves it to the user's own.
    if (reply.is_inconclusive() || reply.status == 401) {
      service.Fail("get credentials for a table", reply);
    }
    if (reply.is_ok()) {
      for (const auto& [pointer, name] : kVariables) {
        if (const Json value = reply.body.value(Json::json_pointer(pointer), Json());
            value.is_string()) {
          grant.variables[name] = value;
        }
      }
      grant.expires_ms = Member<int64_t>(reply.body, "expiration_time").value_or(grant.expires_ms);
      break;
    }
  }
  return grant;
}

Json UnityColumns(const lake::Metadata& metadata) {
  Json columns = Json::array();
  for (const schema::Field& column : metadata.schema) {
    const std::string type = HiveTypeOf(column.type);
    const std::string name = Upper(type.substr(0, type.find_first_of("(<")));
    static const std::map<std::string, std::string> kOwnNames = {
        {"TINYINT", "BYTE"}, {"SMALLINT", "SHORT"}, {"BIGINT", "LONG"}, {"VOID", "NULL"}};
    Json& json = columns.emplace_back(
        Json{{"name", column.name},
             {"type_text", type},
             {"type_name", kOwnNames.contains(name) ? kOwnNames.at(name) : name},
             {"type_json", ToText(schema::SchemaToJson({column})["fields"][0])},
             {"type_precision", column.type.precision},
             {"type_scale", column.type.scale},
             {"position", columns.size()},
             {"nullable", column.nullable}});
    const auto& partitions = metadata.partition_columns;
    if (const auto found = std::ranges::find(partitions, column.name); found != partitions.end()) {
      json["partition_index"] = found - partitions.begin();
    }
  }
  return columns;
}

Json ColumnsInShort(const Json& columns) {
  std::map<int64_t, Json> by_position;
  for (const Json& column : columns) {
    const Json field = Json::parse(column.value("type_json", ""), nullptr, false);
    by_position[column.value("position", 0)] = {
        column.at("name"), field.is_object() ? field.value("type", Json()) : Json(),
        column.value("partition_index", Json())};
  }
  return by_position;
}

class UnityCatalog final : public Remote {
 public:
  explicit UnityCatalog(const project::CatalogSettings& settings)
      : service_(std::make_shared<Service>(settings, "/oidc/v1/token")) {}

  Found Open(const RemoteName& name, const Formats& formats) override {
    const std::optional<Json> table = Load(name);
    if (!table) {
      return {};
    }
    if (table->value("data_source_format", Json()) != "DELTA" ||
        !Member<std::string>(*table, "storage_location")) {
      throw Error(
          "{} in the catalog {} is no Delta table. An Iceberg table there is read through a "
          "catalog of type iceberg_rest.",
          name.ToString(), service_->settings().name);
    }
    const std::string root = storage::Resolve(
        "/", storage::PercentDecode(table->at("storage_location").get<std::string>()));
    const std::string id = table->at("table_id");
    if (storage::IsUrl(root)) {
      const auto fetch = [service = service_, id] { return FetchUnityGrant(*service, id); };
      UseVended(formats, root, fetch(), fetch);
    }
    if (!Member<Json>(*table, "properties")
             .value_or(Json())
             .contains("delta.feature.catalogManaged")) {
      return {formats.delta.Open(root)};
    }
    return {
        lake::OpenManagedDeltaTable(
            formats.delta, root, MakeUnityArbiter(service_, DeltaPath(name), name.ToString(), id)),
        true};
  }

  std::vector<std::string> ListTables(const std::string& schema) override {
    std::vector<std::string> names;
    std::string token;
    do {
      Reply reply = service_->Get(fmt::format(
          "{}/tables?catalog_name={}&schema_name={}{}", kUnityApi, Escaped(CatalogName()),
          Escaped(schema), token.empty() ? "" : "&page_token=" + Escaped(token)));
      if (reply.status == 404) {
        break;
      }
      const Json page = service_->Require("list " + schema, std::move(reply));
      for (const Json& table : Member<Json>(page, "tables").value_or(Json::array())) {
        names.push_back(table.at("name"));
      }
      token = Member<std::string>(page, "next_page_token").value_or("");
    } while (!token.empty());
    return names;
  }

  void Register(const RemoteName& name, const lake::Snapshot& snapshot) override {
    Reply last;
    for (int race = 0; race < kMostRaces; ++race) {
      const std::optional<Json> table = Load(name);
      last = table ? Update(name, *table, snapshot) : Create(name, snapshot);
      if (last.is_ok()) {
        return;
      }
      if (last.status != 409 && !last.is_inconclusive() && !last.kind.ends_with("ALREADY_EXISTS")) {
        break;
      }
    }
    service_->Fail("register " + name.ToString(), last);
  }

  bool Unregister(const RemoteName& name, const lake::Table& table) override {
    const std::optional<Json> entry = Load(name);
    if (!entry || !IsRootOf(LocationIn(*entry), table)) {
      return false;
    }
    service_->Require("drop " + name.ToString(), service_->Send("DELETE", TablePath(name)));
    return true;
  }

 private:
  static std::string LocationIn(const Json& table) {
    return Member<std::string>(table, "storage_location").value_or("no place");
  }

  std::string CatalogName() const {
    const std::string name = service_->settings().Get("catalog");
    return name.empty() ? service_->settings().name : name;
  }

  std::string TablePath(const RemoteName& name) const {
    return kUnityApi + "/tables/" +
           Escaped(Join({CatalogName(), name.FlatSchema(), name.table}, "."));
  }

  std::string DeltaPath(const RemoteName& name) const {
    return fmt::format("{}/delta/v1/catalogs/{}/schemas/{}/tables/{}", kUnityApi,
                       Escaped(CatalogName()), Escaped(name.FlatSchema()), Escaped(name.table));
  }

  std::optional<Json> Load(const RemoteName& name) {
    Reply reply = service_->Get(TablePath(name));
    // A reply that names no error is not the catalog's, and one that misses the catalog is a
    // mistake.
    if (reply.status == 404 && !reply.kind.empty() && !reply.kind.starts_with("CATALOG")) {
      return std::nullopt;
    }
    return service_->Require("load " + name.ToString(), std::move(reply));
  }

  Reply Create(const RemoteName& name, const lake::Snapshot& snapshot) {
    const std::string schema = name.FlatSchema();
    if (service_->Get(kUnityApi + "/schemas/" + Escaped(CatalogName() + "." + schema)).status ==
        404) {
      if (Reply reply = service_->Send("POST", kUnityApi + "/schemas",
                                       {{"name", schema}, {"catalog_name", CatalogName()}});
          !reply.is_ok()) {
        return reply;
      }
    }
    Json request = {
        {"name", name.table},
        {"catalog_name", CatalogName()},
        {"schema_name", schema},
        {"table_type", "EXTERNAL"},
        {"data_source_format", "DELTA"},
        {"storage_location", storage::PercentEncode(UriOfRoot(*snapshot.table()), "/:@=-_.~")},
        {"columns", UnityColumns(snapshot.metadata())}};
    SetIfPresent(request, "comment", snapshot.metadata().description);
    return service_->Send("POST", kUnityApi + "/tables", request);
  }

  Reply Update(const RemoteName& name, const Json& table, const lake::Snapshot& snapshot) {
    const lake::Metadata& metadata = snapshot.metadata();
    if (!IsRootOf(LocationIn(table), *snapshot.table())) {
      FailForOtherTable(service_->settings(), name, LocationIn(table));
    }
    if (ColumnsInShort(table.value("columns", Json::array())) ==
        ColumnsInShort(UnityColumns(metadata))) {
      return {200};
    }
    const Json updates = Json::array(
        {UnityColumnsUpdate(schema::SchemaToJson(metadata.schema)),
         {{"action", "set-partition-columns"}, {"partition-columns", metadata.partition_columns}}});
    Reply reply = service_->Send("POST", DeltaPath(name),
                                 UnityUpdateRequest(table.at("table_id"), updates), {}, true);
    // An older server has no such call. Engines take the columns from the log anyway, and making
    // the entry anew would lose its grants.
    return reply.status == 404 ? Reply{200} : reply;
  }

  std::shared_ptr<Service> service_;
};

}  // namespace

std::shared_ptr<Remote> MakeUnityCatalog(const project::CatalogSettings& settings) {
  return std::make_shared<UnityCatalog>(settings);
}

}  // namespace silt::catalogs
