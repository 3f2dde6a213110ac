#include "project/catalog_settings.h"

#include "base/strings.h"
#include "engine/warehouse.h"
#include "project/yaml.h"

namespace silt::project {

CatalogSettings CatalogSettings::Read(const YAML::Node& name, const YAML::Node& value) {
  static const std::map<std::string, std::vector<std::string>> kKeysByType = {
      {"glue", {"region", "catalog_id", "uri"}},
      {"iceberg_rest",
       {"uri", "warehouse", "token", "client_id", "client_secret", "scope", "token_uri", "sigv4",
        "region"}},
      {"unity", {"uri", "catalog", "token", "client_id", "client_secret", "scope", "token_uri"}}};
  CatalogSettings catalog{name.Scalar()};
  if (const auto fault = engine::NameFault({catalog.name, "t"})) {
    FailAt(name, fmt::format("{} cannot name a catalog: {}", catalog.name, *fault));
  }
  catalog.type = value.IsMap() && value["type"] ? Lower(value["type"].Scalar()) : "";
  if (!kKeysByType.contains(catalog.type)) {
    FailAt(name,
           fmt::format("the catalog {} needs a type: iceberg_rest, glue or unity", catalog.name));
  }
  std::vector<std::string> keys = kKeysByType.at(catalog.type);
  keys.insert(keys.end(), {"type", "register"});
  ForEachEntry(value, catalog.name, [&](const YAML::Node& key, const YAML::Node& setting) {
    if (std::ranges::count(keys, key.Scalar()) == 0) {
      FailAt(key, fmt::format("a catalog of type {} has no setting {}. {}", catalog.type,
                              key.Scalar(), Suggest(key.Scalar(), keys)));
    }
    catalog.settings[key.Scalar()] = SettingOf(key, setting);
  });
  if (catalog.type != "glue" && !catalog.settings.contains("uri")) {
    FailAt(name, fmt::format("the catalog {} needs a uri, such as https://host/api", catalog.name));
  }
  if (catalog.settings.contains("client_id") != catalog.settings.contains("client_secret")) {
    FailAt(name, "client_id and client_secret go together. Set both.");
  }
  const std::string registers = catalog.Get("register");
  if (!ContainsIgnoreCase({"", "true", "false"}, registers)) {
    FailAt(name, fmt::format("register is {}, and must be true or false", registers));
  }
  catalog.registers = !EqualsIgnoreCase(registers, "false");
  return catalog;
}

std::string CatalogSettings::Get(const std::string& key) const {
  const std::string value = settings.contains(key) ? settings.at(key).Resolve() : "";
  if (!value.empty() && (key == "token" || key == "client_secret")) {
    KeepSecret(value, "***");
  }
  return value;
}

}  // namespace silt::project
