#pragma once

#include <set>
#include <string>

#include "importers/sqlmesh/clause_text.h"
#include "importers/sqlmesh/config.h"

namespace silt::importers::sqlmesh {

// What the conversion of one file's headers needs to know.
struct Surroundings {
  const ProjectFolder& original;
  const Config& config;
  Conversion& conversion;
  // The audits that were left out, in lower case.
  std::set<std::string> lost_audits;
};

// Makes the MODEL header silt's, and gives the kind's name. What cannot be done is Unconvertible.
std::string ConvertHeader(ClauseText& header, bool has_interval_macro, Surroundings& around);
// Makes the kind silt's, and gives its name.
std::string ConvertKind(ClauseText& header, bool has_interval_macro, Surroundings& around);

// Removes the property, and lists it.
void LeaveOut(ClauseText::Property& property, Conversion& conversion);
// The value without its quotes, in lower case.
std::string WordOf(const ClauseText::Property& property);

}  // namespace silt::importers::sqlmesh
