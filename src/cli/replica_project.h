#pragma once

#include <map>
#include <string>

#include "sources/databases/readiness.h"

namespace silt::cli {

// A project that replicates all tables of a database.
struct ReplicaProject {
  // It asks the database, and writes nothing.
  static ReplicaProject For(const std::string& url);

  std::map<std::string, std::string> files;  // By path.
  std::vector<std::string> variables;        // Those that the user must export.
  sources::databases::Readiness readiness;
};

}  // namespace silt::cli
