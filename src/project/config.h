#pragma once

#include <map>
#include <optional>
#include <string>

#include "project/alert_target.h"
#include "project/catalog_settings.h"
#include "project/connection.h"
#include "storage/storage.h"

namespace silt::project {

inline constexpr const char* kConfigName = "silt.yaml";

// How to reach the Spark that runs models with engine spark.
struct SparkSettings {
  Setting master;
  Setting connect;
  Setting python;
  std::map<std::string, Setting> conf;
};

// The value of a variable. From then on, messages do not show it if it may be a secret.
std::string ResolveVariable(const std::string& name, const Setting& setting);

// silt.yaml, with one environment's overrides applied.
struct Config {
  std::string folder;  // Absolute.
  std::string name;
  std::string warehouse;  // Absolute.
  std::string branches;   // Absolute. The folder in which each branch has its own.
  int64_t branch_retention_ms = 0;
  bool deletion_vectors = true;
  std::map<std::string, Setting> variables;  // By name in lower case.
  Connections connections;
  SparkSettings spark;
  Setting python;
  Setting metrics_file;
  std::vector<AlertTarget> alerts;
  std::string iceberg;  // What models have for lake::property::kIceberg, if it is set.
  Catalogs catalogs;

  // Where branches lie unless silt.yaml names a folder.
  static std::string DefaultBranches(const std::string& warehouse);
  // Nothing if the folder holds no project. `warehouse` takes the place of the project's own.
  static std::optional<Config> Load(storage::Storage& storage, const std::string& folder,
                                    const std::optional<std::string>& environment,
                                    const std::optional<std::string>& warehouse = std::nullopt);
  // The same for the text of a silt.yaml.
  static Config Parse(const std::string& text, const std::string& folder,
                      const std::optional<std::string>& environment,
                      const std::optional<std::string>& warehouse);
};

}  // namespace silt::project
