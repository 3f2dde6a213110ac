// AWS Glue's data catalog, which holds Iceberg tables and Delta tables. Its names are in lower
// case.

#include "base/strings.h"
#include "catalogs/remote.h"
#include "catalogs/service.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::catalogs {
namespace {

constexpr const char* kGlueMissing = "EntityNotFoundException";
constexpr const char* kGlueMetadataKey = "metadata_location";

std::string GlueText(const Json& table, const char* pointer) {
  const Json value = table.value(Json::json_pointer(pointer), Json());
  return value.is_string() ? value.get<std::string>() : "";
}

// Spark keeps a placeholder in the location of a Delta table, and the real one beside it.
std::string GlueLocation(const Json& table) {
  const std::string path = GlueText(table, "/StorageDescriptor/SerdeInfo/Parameters/path");
  return path.empty() ? GlueText(table, "/StorageDescriptor/Location") : path;
}

// What others have added to the entry stays.
Json GlueTableInput(const std::string& name, const lake::Snapshot& snapshot, const Json& old) {
  const auto iceberg = lake::IcebergVersion(snapshot.metadata())
                           ? lake::ReadPublishedIceberg(*snapshot.table())
                           : std::nullopt;
  const std::string location = UriOfRoot(*snapshot.table());
  Json columns = Json::array();
  for (const schema::Field& column : snapshot.schema()) {
    columns.push_back(
        {{"Name", Lower(column.name)},
         {"Type", ReplaceAll(HiveTypeOf(column.type), "timestamp_ntz", "timestamp")}});
  }
  Json input = {{"Name", name},
                {"TableType", "EXTERNAL_TABLE"},
                {"Parameters", old.value("Parameters", Json::object())},
                {"StorageDescriptor", {{"Location", location}, {"Columns", columns}}}};
  SetIfPresent(input, "Owner", Member<std::string>(old, "Owner"));
  SetIfPresent(input, "Description", Member<std::string>(old, "Description"));
  if (const auto& description = snapshot.metadata().description) {
    input["Description"] = Utf8Prefix(*description, 2048);
  }
  Json& parameters = input["Parameters"];
  parameters.update({{"EXTERNAL", "TRUE"}, {"table_type", iceberg ? "ICEBERG" : "DELTA"}});
  parameters.erase(kGlueMetadataKey);
  parameters.erase("spark.sql.sources.provider");
  if (iceberg) {
    parameters[kGlueMetadataKey] = iceberg->location;
  } else {
    parameters["spark.sql.sources.provider"] = "delta";
    input["StorageDescriptor"]["SerdeInfo"]["Parameters"]["path"] = location;
  }
  return input;
}

bool GlueShows(const Json& table, const Json& input) {
  const Json wanted = input.flatten();
  const Json::json_pointer columns("/StorageDescriptor/Columns");
  return table.value(columns, Json()).size() == input[columns].size() &&
         std::ranges::all_of(wanted.items(), [&](const auto& item) {
           return table.value(Json::json_pointer(item.key()), Json()) == item.value();
         });
}

class GlueCatalog final : public Remote, public std::enable_shared_from_this<GlueCatalog> {
 public:
  explicit GlueCatalog(const project::CatalogSettings& settings) : service_(settings, "", "glue") {}

  Found Open(const RemoteName& name, const Formats& formats) override {
    const std::optional<Json> table = Load(name);
    if (!table) {
      return {};
    }
    if (!GlueText(*table, "/Parameters/metadata_location").empty()) {
      const auto find = [self = shared_from_this(), name]() -> std::optional<lake::IcebergPointer> {
        const std::string location =
            GlueText(self->Load(name).value_or(Json::object()), "/Parameters/metadata_location");
        return location.empty()
                   ? std::nullopt
                   : std::optional(lake::IcebergPointer{storage::Resolve("/", location)});
      };
      const std::string label = fmt::format("{}.{}", service_.settings().name, name.ToString());
      return {lake::OpenIcebergTable(formats.database, label, find), true};
    }
    if (!ContainsIgnoreCase({GlueText(*table, "/Parameters/table_type"),
                             GlueText(*table, "/Parameters/classification"),
                             GlueText(*table, "/Parameters/spark.sql.sources.provider")},
                            "delta")) {
      throw Error(
          "{} in the catalog {} is no Iceberg or Delta table. Read its files with source FILES.",
          name.ToString(), service_.settings().name);
    }
    return {formats.delta.Open(storage::Resolve("/", GlueLocation(*table)))};
  }

  std::vector<std::string> ListTables(const std::string& schema) override {
    std::vector<std::string> names;
    Json request = {{"DatabaseName", Lower(schema)}};
    do {
      Reply reply = Call("GetTables", request);
      if (reply.kind == kGlueMissing) {
        break;
      }
      const Json page = service_.Require("list " + schema, std::move(reply));
      for (const Json& table : page.value("TableList", Json::array())) {
        names.push_back(table.at("Name"));
      }
      request["NextToken"] = GlueText(page, "/NextToken");
    } while (!request.value("NextToken", "").empty());
    return names;
  }

  void Register(const RemoteName& name, const lake::Snapshot& snapshot) override {
    Reply last;
    for (int race = 0; race < kMostRaces; ++race) {
      const std::optional<Json> table = Load(name);
      if (table && !IsRootOf(GlueLocation(*table), *snapshot.table())) {
        FailForOtherTable(service_.settings(), name, GlueLocation(*table));
      }
      Json request = {{"DatabaseName", Lower(name.FlatSchema())},
                      {"TableInput", GlueTableInput(Lower(name.table), snapshot,
                                                    table.value_or(Json::object()))}};
      if (table && GlueShows(*table, request["TableInput"])) {
        return;
      }
      if (table) {
        request["SkipArchive"] = true;
        SetIfPresent(request, "VersionId", Member<std::string>(*table, "VersionId"));
      }
      last = Call(table ? "UpdateTable" : "CreateTable", request);
      if (last.is_ok()) {
        return;
      }
      if (!table && last.kind == kGlueMissing) {
        last = Call("CreateDatabase", {{"DatabaseInput", {{"Name", request["DatabaseName"]}}}});
      }
      if (!last.is_ok() && !last.is_inconclusive() &&
          !ContainsIgnoreCase(
              {"AlreadyExistsException", "ConcurrentModificationException", kGlueMissing},
              last.kind)) {
        break;
      }
    }
    service_.Fail("register " + name.ToString(), last);
  }

  bool Unregister(const RemoteName& name, const lake::Table& table) override {
    const std::optional<Json> entry = Load(name);
    if (!entry || !IsRootOf(GlueLocation(*entry), table)) {
      return false;
    }
    service_.Require("drop " + name.ToString(), Call("DeleteTable", KeyOf(name)));
    return true;
  }

 private:
  static Json KeyOf(const RemoteName& name) {
    return {{"DatabaseName", Lower(name.FlatSchema())}, {"Name", Lower(name.table)}};
  }

  Reply Call(const std::string& action, Json request) {
    if (const std::string id = service_.settings().Get("catalog_id"); !id.empty()) {
      request["CatalogId"] = id;
    }
    return service_.Send(
        "POST", "/", request,
        {"Content-Type: application/x-amz-json-1.1", "X-Amz-Target: AWSGlue." + action},
        action.starts_with("Get"));
  }

  std::optional<Json> Load(const RemoteName& name) {
    Reply reply = Call("GetTable", KeyOf(name));
    if (reply.kind == kGlueMissing) {
      return std::nullopt;
    }
    return service_.Require("load " + name.ToString(), std::move(reply)).at("Table");
  }

  Service service_;
};

}  // namespace

std::shared_ptr<Remote> MakeGlueCatalog(const project::CatalogSettings& settings) {
  return std::make_shared<GlueCatalog>(settings);
}

}  // namespace silt::catalogs
