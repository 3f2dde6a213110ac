// A catalog that follows Iceberg's REST specification.

#include <set>

#include "base/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "catalogs/remote.h"
#include "catalogs/service.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::catalogs {
namespace {

constexpr const char* kWantsCredentials = "X-Iceberg-Access-Delegation: vended-credentials";

// From the properties that a table comes with, and those of the credential with this prefix.
storage::Grant GrantOfTable(const Json& loaded, const std::string& prefix) {
  static const std::vector<std::pair<std::string, std::string>> kVariables = {
      {"s3.access-key-id", "AWS_ACCESS_KEY_ID"}, {"s3.secret-access-key", "AWS_SECRET_ACCESS_KEY"},
      {"s3.session-token", "AWS_SESSION_TOKEN"}, {"s3.endpoint", "AWS_ENDPOINT_URL"},
      {"client.region", "AWS_REGION"},           {"s3.region", "AWS_REGION"},
      {"gcs.oauth2.token", "GCS_TOKEN"}};
  Json config = Member<Json>(loaded, "config").value_or(Json::object());
  for (const Json& credential :
       Member<Json>(loaded, "storage-credentials").value_or(Json::array())) {
    if (credential.at("prefix") == prefix) {
      config.update(credential.at("config"));
    }
  }
  storage::Grant grant{.expires_ms = NowMillis() + (kMillisPerHour / 4)};
  for (const auto& [key, value] : config.items()) {
    const auto known =
        std::ranges::find(kVariables, key, [](const auto& pair) { return pair.first; });
    if (key.find("expires-at") != std::string::npos) {
      grant.expires_ms = ParseInteger(value.get<std::string>()).value_or(grant.expires_ms);
    } else if (known != kVariables.end() || key.starts_with("adls.sas-token.")) {
      grant.variables[known != kVariables.end() ? known->second : "AZURE_STORAGE_SAS_TOKEN"] =
          value;
    }
  }
  const auto is_credential = [](const auto& each) {
    return each.first.ends_with("_TOKEN") || each.first.ends_with("_KEY");
  };
  return std::ranges::any_of(grant.variables, is_credential) ? grant : storage::Grant();
}

std::set<int64_t> SnapshotIdsOf(const Json& metadata) {
  std::set<int64_t> ids;
  for (const Json& snapshot : Member<Json>(metadata, "snapshots").value_or(Json::array())) {
    ids.insert(snapshot.at("snapshot-id").get<int64_t>());
  }
  return ids;
}

// Servers differ in how they spell a decimal, and in which defaults they write out.
std::string SchemaText(const Json& metadata, const Json& id) {
  for (const Json& schema : metadata.at("schemas")) {
    if (schema.at("schema-id") == id) {
      std::string text;
      const Json flat = schema.at("fields").flatten();
      for (const auto& [place, value] : flat.items()) {
        text += value.is_null() ? "" : place + ReplaceAll(value.dump(), ", ", ",");
      }
      return text;
    }
  }
  return "";
}

bool ShowsSame(const Json& theirs, const Json& ours) {
  return theirs.value("current-snapshot-id", Json()) == ours.at("current-snapshot-id") &&
         theirs.value("properties", Json::object()).value(lake::kPublishedCommitProperty, Json()) ==
             ours.at("properties").at(lake::kPublishedCommitProperty) &&
         SnapshotIdsOf(theirs) == SnapshotIdsOf(ours) &&
         SchemaText(theirs, theirs.at("current-schema-id")) ==
             SchemaText(ours, ours.at("current-schema-id"));
}

// The commit that takes the catalog's metadata to ours. It is null if ours does not go on from
// that.
Json CommitBetween(const Json& theirs, const Json& ours) {
  const Json head = theirs.value("current-snapshot-id", Json());
  const Json& snapshots = ours.at("snapshots");
  auto next = std::ranges::find(
      snapshots, head, [](const Json& each) { return each.value("parent-snapshot-id", Json()); });
  if (head.is_null() || (next == snapshots.end() && head != ours.at("current-snapshot-id")) ||
      theirs.value("table-uuid", Json()) != ours.at("table-uuid")) {
    return {};
  }
  Json updates = Json::array();
  for (const Json& schema : ours.at("schemas")) {
    if (SchemaText(theirs, schema.at("schema-id")).empty()) {
      updates.push_back({{"action", "add-schema"},
                         {"schema", schema},
                         {"last-column-id", ours.at("last-column-id")}});
    }
  }
  updates.push_back(
      {{"action", "set-current-schema"}, {"schema-id", ours.at("current-schema-id")}});
  for (; next != snapshots.end(); ++next) {
    updates.push_back({{"action", "add-snapshot"}, {"snapshot", *next}});
    updates.push_back({{"action", "set-snapshot-ref"},
                       {"ref-name", "main"},
                       {"type", "branch"},
                       {"snapshot-id", next->at("snapshot-id")}});
  }
  std::vector<int64_t> expired;
  std::ranges::set_difference(SnapshotIdsOf(theirs), SnapshotIdsOf(ours),
                              std::back_inserter(expired));
  if (!expired.empty()) {
    updates.push_back({{"action", "remove-snapshots"}, {"snapshot-ids", expired}});
  }
  updates.push_back({{"action", "set-properties"}, {"updates", ours.at("properties")}});
  return {
      {"requirements",
       Json::array({{{"type", "assert-table-uuid"}, {"uuid", ours.at("table-uuid")}},
                    {{"type", "assert-ref-snapshot-id"}, {"ref", "main"}, {"snapshot-id", head}}})},
      {"updates", std::move(updates)}};
}

// Without a name, it is that of API Gateway, as in Iceberg's own client.
std::string SigningName(const project::CatalogSettings& settings) {
  const std::string name = Lower(settings.Get("sigv4"));
  if (name == "true") {
    return "execute-api";
  }
  return name == "false" ? "" : name;
}

class RestCatalog final : public Remote, public std::enable_shared_from_this<RestCatalog> {
 public:
  explicit RestCatalog(const project::CatalogSettings& settings)
      : service_(settings, "/v1/oauth/tokens", SigningName(settings)) {}

  Found Open(const RemoteName& name, const Formats& formats) override {
    const auto find = [self = shared_from_this(), name,
                       formats]() -> std::optional<lake::IcebergPointer> {
      const std::optional<Json> loaded = self->Load(name);
      if (!loaded) {
        return std::nullopt;
      }
      self->UseCredentials(name, *loaded, formats);
      return lake::IcebergPointer{Member<std::string>(*loaded, "metadata-location").value_or(""),
                                  loaded->at("metadata")};
    };
    const std::string label = fmt::format("{}.{}", service_.settings().name, name.ToString());
    lake::TablePtr table = lake::OpenIcebergTable(formats.database, label, find);
    return {table->root() == label ? nullptr : table, true};
  }

  std::vector<std::string> ListTables(const std::string& schema) override {
    std::vector<std::string> names;
    // An empty token asks for the first page.
    for (std::optional<std::string> token = ""; token;) {
      Reply reply = service_.Get(NamespacePath({schema}) + "/tables?pageToken=" + Escaped(*token));
      if (reply.status == 404) {
        break;
      }
      const Json page = service_.Require("list " + schema, std::move(reply));
      for (const Json& table : Member<Json>(page, "identifiers").value_or(Json::array())) {
        names.push_back(table.at("name"));
      }
      token = Member<std::string>(page, "next-page-token");
      token = token == "" ? std::nullopt : token;
    }
    return names;
  }

  void Register(const RemoteName& name, const lake::Snapshot& snapshot) override {
    const lake::Table& table = *snapshot.table();
    if (!lake::IcebergVersion(snapshot.metadata())) {
      Unregister(name, table);
      return;
    }
    Reply last;
    for (int race = 0; race < kMostRaces; ++race) {
      // Ours is read after theirs, so that it is never the older.
      const Reply entry = service_.Get(TablePath(name));
      const auto ours = lake::ReadPublishedIceberg(table);
      if (!ours || (entry.is_ok() && ShowsSame(entry.body.at("metadata"), ours->metadata) &&
                    IsRootOf(entry.body["metadata"].at("location"), table))) {
        return;
      }
      last = Update(name, table, entry, *ours);
      if (last.is_ok() && ShowsSame(last.body.at("metadata"), ours->metadata)) {
        return;
      }
      if (!last.is_ok() && last.status != 409 && !last.is_inconclusive()) {
        break;
      }
    }
    service_.Fail("register " + name.ToString(), last);
  }

  bool Unregister(const RemoteName& name, const lake::Table& table) override {
    const Reply entry = service_.Get(TablePath(name));
    if (!PointsTo(entry, table)) {
      if (entry.status != 404) {
        service_.Require("load " + name.ToString(), entry);
      }
      return false;
    }
    Drop(name);
    return true;
  }

 private:
  // A server that cannot load a table, because that has been made again, names the missing file.
  static bool PointsTo(const Reply& entry, const lake::Table& table) {
    if (entry.is_ok()) {
      return IsRootOf(entry.body.at("metadata").at("location"), table);
    }
    constexpr std::string_view kEnding = ".metadata.json";
    const std::string& message = entry.message;
    const size_t start = message.find(table.root() + "/" + lake::kIcebergFolder + "/");
    const size_t end = message.find(kEnding, start);
    return end != std::string::npos &&
           !table.storage().Stat(message.substr(start, end + kEnding.size() - start));
  }

  Reply Update(const RemoteName& name, const lake::Table& table, const Reply& entry,
               const lake::IcebergPointer& ours) {
    if (!entry.is_ok() && !PointsTo(entry, table)) {
      return entry.status == 404 ? Create(name, ours, false) : entry;
    }
    if (!entry.is_ok()) {
      return Replace(name, ours);
    }
    const Json& theirs = entry.body.at("metadata");
    if (!PointsTo(entry, table)) {
      FailForOtherTable(service_.settings(), name, theirs.at("location"));
    }
    if (const Json commit = CommitBetween(theirs, ours.metadata); !commit.is_null()) {
      Reply reply = service_.Send("POST", TablePath(name), commit);
      if (reply.is_ok() ? ShowsSame(reply.body.at("metadata"), ours.metadata)
                        : reply.status != 400) {
        return reply;
      }
    }
    for (const Json& snapshot : Member<Json>(theirs, "snapshots").value_or(Json::array())) {
      if (!snapshot.value("summary", Json::object()).contains(lake::kPublishedVersionProperty)) {
        Warn(fmt::format(
            "another engine has written to {} through the catalog {}. That is given up, "
            "since the Delta table is the record.",
            name.ToString(), service_.settings().name));
        break;
      }
    }
    return Replace(name, ours);
  }

  Reply Create(const RemoteName& name, const lake::IcebergPointer& ours, bool overwrites) {
    Json request = {{"name", name.table}, {"metadata-location", ours.location}};
    if (overwrites) {
      request["overwrite"] = true;
    }
    for (size_t depth = 1; !overwrites && depth <= name.schema.size(); ++depth) {
      const std::vector<std::string> parts(name.schema.begin(),
                                           name.schema.begin() + static_cast<ptrdiff_t>(depth));
      if (service_.Get(NamespacePath(parts)).status == 404) {
        Reply reply = service_.Send("POST", Prefix() + "/namespaces", {{"namespace", parts}});
        if (!reply.is_ok() && reply.status != 409) {
          return reply;
        }
      }
    }
    return service_.Send("POST", NamespacePath(name.schema) + "/register", request);
  }

  // Not every server can do that in one step.
  Reply Replace(const RemoteName& name, const lake::IcebergPointer& ours) {
    // It may also load the old entry first, and miss its file.
    if (Reply reply = Create(name, ours, true);
        !std::set{400, 404, 406, 409}.contains(reply.status)) {
      return reply;
    }
    Drop(name);
    return Create(name, ours, false);
  }

  void Drop(const RemoteName& name) {
    const Reply reply =
        service_.Send("DELETE", TablePath(name) + "?purgeRequested=false", {}, {}, true);
    if (reply.status != 404) {
      service_.Require("drop " + name.ToString(), reply);
    }
  }

  std::optional<Json> Load(const RemoteName& name) {
    Reply reply = service_.Get(TablePath(name), {kWantsCredentials});
    // A server that has none to hand out may refuse the wish.
    if (reply.status == 400 || reply.status == 403) {
      reply = service_.Get(TablePath(name));
    }
    if (reply.status == 404 && reply.kind != "NotFoundException") {
      return std::nullopt;
    }
    Json loaded = service_.Require("load " + name.ToString(), std::move(reply));
    if (Member<Json>(loaded, "config").value_or(Json::object()).value("scan-planning-mode", "") ==
        "server") {
      throw Error("the catalog {} lets only its server plan scans of {}, and silt plans its own",
                  service_.settings().name, name.ToString());
    }
    return loaded;
  }

  void UseCredentials(const RemoteName& name, const Json& loaded, const Formats& formats) {
    const std::string location = loaded.at("metadata").at("location");
    // By the place that they are for, the prefix of the credentials that serve it.
    std::map<std::string, std::string> prefixes = {{location, ""}};
    for (const Json& credential :
         Member<Json>(loaded, "storage-credentials").value_or(Json::array())) {
      const std::string prefix = credential.at("prefix");
      std::string& chosen = prefixes[(location + "/").starts_with(prefix) ? location : prefix];
      chosen = prefix.size() > chosen.size() ? prefix : chosen;
    }
    for (const auto& [place, prefix] : prefixes) {
      UseVended(formats, place, GrantOfTable(loaded, prefix),
                [self = shared_from_this(), name, prefix] {
                  return GrantOfTable(self->Load(name).value_or(Json::object()), prefix);
                });
    }
  }

  // It asks the server how it wants to be addressed, the first time.
  const std::string& Prefix() {
    const std::scoped_lock lock(mutex_);
    if (prefix_.empty()) {
      const std::string warehouse = service_.settings().Get("warehouse");
      const Json answer = service_.Require(
          "read the configuration",
          service_.Get("/v1/config" +
                       (warehouse.empty() ? "" : "?warehouse=" + Escaped(warehouse))));
      Json config = Member<Json>(answer, "defaults").value_or(Json::object());
      config.update(Member<Json>(answer, "overrides").value_or(Json::object()));
      separator_ = config.value("namespace-separator", "%1F");
      prefix_ = storage::JoinPath("/v1", config.value("prefix", ""));
    }
    return prefix_;
  }

  std::string NamespacePath(std::vector<std::string> parts) {
    const std::string prefix = Prefix();
    std::ranges::transform(parts, parts.begin(), Escaped);
    return prefix + "/namespaces/" + Join(parts, separator_);
  }

  std::string TablePath(const RemoteName& name) {
    return NamespacePath(name.schema) + "/tables/" + Escaped(name.table);
  }

  Service service_;
  std::mutex mutex_;
  std::string prefix_;
  std::string separator_;
};

}  // namespace

std::shared_ptr<Remote> MakeRestCatalog(const project::CatalogSettings& settings) {
  return std::make_shared<RestCatalog>(settings);
}

}  // namespace silt::catalogs
