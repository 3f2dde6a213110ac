#include "catalogs/unity_commits.h"

#include "base/clock.h"
#include "base/error.h"

namespace silt::catalogs {
namespace {

// The catalog spells the parts of a nested type with hyphens.
void RespellType(Json& type) {
  static const std::map<std::string, std::string> kSpellings = {
      {"elementType", "element-type"},
      {"containsNull", "contains-null"},
      {"keyType", "key-type"},
      {"valueType", "value-type"},
      {"valueContainsNull", "value-contains-null"}};
  for (const auto& [own, theirs] : kSpellings) {
    if (type.contains(own)) {
      RespellType(type[theirs] = Json(type[own]));
      type.erase(own);
    }
  }
  if (type.contains("fields")) {
    for (Json& field : type["fields"]) {
      RespellType(field.at("type"));
    }
  }
}

// The catalog must be told all that the commit changes in the table's definition.
void AddMetadataUpdates(const Json& old, const Json& now, Json& updates) {
  if (now.at("schemaString") != old.at("schemaString")) {
    updates.push_back(UnityColumnsUpdate(Json::parse(now["schemaString"].get<std::string>())));
  }
  if (now.at("partitionColumns") != old.at("partitionColumns")) {
    updates.push_back(
        {{"action", "set-partition-columns"}, {"partition-columns", now["partitionColumns"]}});
  }
  if (now.value("description", Json()) != old.value("description", Json())) {
    updates.push_back({{"action", "set-table-comment"},
                       {"comment", Member<std::string>(now, "description").value_or("")}});
  }
  Json set = Json::object();
  Json removed = Json::array();
  for (const auto& [key, value] : now.at("configuration").items()) {
    if (old.at("configuration").value(key, Json()) != value) {
      set[key] = value;
    }
  }
  for (const auto& [key, value] : old.at("configuration").items()) {
    if (!now["configuration"].contains(key)) {
      removed.push_back(key);
    }
  }
  if (!set.empty()) {
    updates.push_back({{"action", "set-properties"}, {"updates", set}});
  }
  if (!removed.empty()) {
    updates.push_back({{"action", "remove-properties"}, {"removals", removed}});
  }
}

class UnityArbiter final : public lake::Arbiter {
 public:
  UnityArbiter(std::shared_ptr<Service> service, std::string path, std::string label,
               std::string table_id)
      : service_(std::move(service)),
        path_(std::move(path)),
        label_(std::move(label)),
        table_id_(std::move(table_id)) {}

  Verdicts Load() override {
    const Json table = service_->Require("load " + label_, service_->Get(path_));
    if (table.at("metadata").at("table-uuid") != table_id_) {
      throw Error("{} was dropped and made again while silt was running. Start silt again.",
                  label_);
    }
    Verdicts verdicts{table.at("latest-table-version")};
    for (const Json& commit : Member<Json>(table, "commits").value_or(Json::array())) {
      verdicts.staged[commit.at("version")] = commit.at("file-name");
    }
    return verdicts;
  }

  void Propose(const Proposal& proposal) override {
    Json updates = Json::array({{{"action", "add-commit"},
                                 {"commit",
                                  {{"version", proposal.version},
                                   {"timestamp", proposal.time_ms},
                                   {"file-name", proposal.file_name},
                                   {"file-size", proposal.size_bytes},
                                   {"file-modification-timestamp", NowMillis()}}}}});
    if (!proposal.metadata.is_null()) {
      AddMetadataUpdates(proposal.old_metadata, proposal.metadata, updates);
    }
    if (const Json& protocol = proposal.protocol; !protocol.is_null()) {
      updates.push_back({{"action", "set-protocol"},
                         {"protocol",
                          {{"min-reader-version", protocol.at("minReaderVersion")},
                           {"min-writer-version", protocol.at("minWriterVersion")},
                           {"reader-features", protocol.at("readerFeatures")},
                           {"writer-features", protocol.at("writerFeatures")}}}});
    }
    if (!proposal.domains.empty()) {
      Json domains = proposal.domains;
      for (Json& domain : domains) {
        domain.erase("domainName");
      }
      updates.push_back({{"action", "set-domain-metadata"}, {"updates", domains}});
    }
    const Reply reply =
        service_->Send("POST", path_, UnityUpdateRequest(table_id_, std::move(updates)));
    if (!reply.is_ok() && reply.status != 409 && !reply.is_inconclusive()) {
      service_->Fail("commit to " + label_, reply);
    }
  }

  void ReportPublished(int64_t version) override {
    const Json update = {{"action", "set-latest-backfilled-version"},
                         {"latest-published-version", version}};
    service_->Require(
        "report on " + label_,
        service_->Send("POST", path_, UnityUpdateRequest(table_id_, Json::array({update})), {},
                       true));
  }

 private:
  std::shared_ptr<Service> service_;
  std::string path_;
  std::string label_;
  std::string table_id_;
};

}  // namespace

std::shared_ptr<lake::Arbiter> MakeUnityArbiter(std::shared_ptr<Service> service, std::string path,
                                                std::string label, std::string table_id) {
  return std::make_shared<UnityArbiter>(std::move(service), std::move(path), std::move(label),
                                        std::move(table_id));
}

Json UnityColumnsUpdate(Json schema) {
  RespellType(schema);
  return {{"action", "set-columns"}, {"columns", std::move(schema)}};
}

Json UnityUpdateRequest(const std::string& table_id, Json updates) {
  return {{"requirements", Json::array({{{"type", "assert-table-uuid"}, {"uuid", table_id}}})},
          {"updates", std::move(updates)}};
}

}  // namespace silt::catalogs
