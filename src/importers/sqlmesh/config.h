#pragma once

#include <map>
#include <set>
#include <string>

#include "importers/conversion.h"
#include "importers/value.h"

namespace silt::importers::sqlmesh {

// What config.yaml says to every model.
struct Config {
  std::string file;
  Value model_defaults;
  // The variables that hold lists, as SQL. silt has none such, so they are built in.
  std::map<std::string, std::string> lists;
};

// Gives the conversion its name, variables and environments. Throws a UsageError if the folder is
// no SQLMesh project.
Config ReadConfig(const ProjectFolder& original, Conversion& conversion);

}  // namespace silt::importers::sqlmesh
