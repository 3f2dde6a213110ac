#include "catalogs/registrar.h"

#include "base/strings.h"
#include "lake/properties.h"
#include "storage/path.h"

namespace silt::catalogs {
namespace {

std::string RegistrationPath(const lake::Table& table) {
  return storage::JoinPath(table.root(), "_silt/catalogs.json");
}

Json ReadRegistration(const lake::Table& table) {
  const Json note = Json::parse(table.storage().ReadIfPresent(RegistrationPath(table)).value_or(""),
                                nullptr, false);
  return note.is_object() ? note : Json::object();
}

}  // namespace

Registrar::Registrar(const Remotes& remotes) {
  for (const auto& [name, entry] : remotes.by_name) {
    if (entry.settings.registers) {
      catalogs_.push_back(&entry);
    }
  }
}

std::string Registrar::Digest() const {
  std::vector<std::string> parts;
  for (const Remotes::Entry* catalog : catalogs_) {
    parts.push_back(catalog->settings.name);
    for (const char* key : {"type", "uri", "warehouse", "catalog", "catalog_id", "region"}) {
      parts.push_back(catalog->settings.Get(key));
    }
  }
  return parts.empty() ? "" : HashBytes(ToText(parts)).Hex();
}

bool Registrar::IsRegistered(const lake::Table& table, int64_t version) const {
  if (!has_catalogs()) {
    return true;
  }
  Json note = ReadRegistration(table);
  return note["place"] == HashBytes(Digest() + table.root()).Hex() &&
         note["commit"] == table.CommitDigest(version);
}

void Registrar::Register(const lake::TableName& model, const lake::Snapshot& snapshot) const {
  const lake::Table& table = *snapshot.table();
  const lake::Metadata& metadata = snapshot.metadata();
  const bool is_iceberg = lake::IcebergVersion(metadata).has_value();
  const Json definition = {schema::SchemaToJson(metadata.schema), metadata.partition_columns,
                           OrNull(metadata.description), is_iceberg};
  const Json note = {{"place", HashBytes(Digest() + table.root()).Hex()},
                     {"definition", HashBytes(ToText(definition)).Hex()},
                     {"commit", snapshot.commit_digest()}};
  Json old = ReadRegistration(table);
  std::vector<std::string> faults;
  // An entry for an Iceberg table names its snapshot, and one for a Delta table only its folder.
  for (const Remotes::Entry* catalog : catalogs_) {
    const bool names_snapshot = is_iceberg && catalog->settings.type != "unity";
    try {
      if (names_snapshot || old["place"] != note["place"] ||
          old["definition"] != note["definition"]) {
        catalog->remote->Register(RemoteName::Of(model), snapshot);
      }
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    } catch (const Json::exception& error) {
      faults.push_back(
          fmt::format("the catalog {} has given a reply that silt does not understand: {}",
                      catalog->settings.name, error.what()));
    }
  }
  if (!faults.empty()) {
    table.storage().Remove(RegistrationPath(table));
    throw Error("{}", Join(faults, "\n"));
  }
  table.storage().Replace(RegistrationPath(table), ToText(note));
}

std::vector<std::string> Registrar::Unregister(const lake::TableName& model,
                                               const lake::Table& table) const {
  std::vector<std::string> names;
  if (has_catalogs()) {
    table.storage().Remove(RegistrationPath(table));
  }
  for (const Remotes::Entry* catalog : catalogs_) {
    if (catalog->remote->Unregister(RemoteName::Of(model), table)) {
      names.push_back(catalog->settings.name);
    }
  }
  return names;
}

}  // namespace silt::catalogs
