#pragma once

#include <map>
#include <string>

#include "project/connection.h"

namespace YAML {  // NOLINT(readability-identifier-naming)
class Node;
}

namespace silt::project {

// An entry of `catalogs` in silt.yaml. It may hold secrets, so it must never be printed or stored.
struct CatalogSettings {
  std::string name;
  std::string type;
  bool registers = true;  // Whether models' tables are registered there.
  std::map<std::string, Setting> settings;

  // Throws UsageError.
  static CatalogSettings Read(const YAML::Node& name, const YAML::Node& value);
  // Empty if it is not set. From then on, messages do not show it if it is a secret.
  std::string Get(const std::string& key) const;
};
using Catalogs = std::map<std::string, CatalogSettings>;  // By name in lower case.

}  // namespace silt::project
