#pragma once

#include <string>

#include "importers/dbt/renderer.h"

namespace silt::importers::dbt {

// Takes only the name, type, database and schema from the profile.
Target ReadTarget(const Project& project, Conversion& conversion);

// Runs each resource's config(), and fills in what is known then.
void NameResources(Project& project, const Target& target, const std::string& destination,
                   Conversion& conversion);

}  // namespace silt::importers::dbt
