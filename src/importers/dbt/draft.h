#pragma once

#include <string>
#include <vector>

#include "importers/dbt/renderer.h"

namespace silt::importers::dbt {

// A silt model in the making.
struct Draft {
  const Resource* resource = nullptr;
  std::string comment;
  // The header's lines after the name, such as "kind FULL".
  std::vector<std::string> properties;
  std::string query;
  std::vector<std::string> statements;
  std::vector<std::string> audits;
  std::vector<std::string> audit_definitions;
  std::vector<const Resource*> reads;
  bool uses_intervals = false;

  std::string ToText() const;
};

// Gives the draft the kind that the settings ask for. May change its query.
void Materialize(const Target& target, Settings& settings, Draft& draft, Conversion& conversion);
void MaterializeSnapshot(Settings& settings, Draft& draft, Conversion& conversion);
void MaterializeSeed(const ProjectFolder& original, Settings& settings, Draft& draft,
                     Conversion& conversion);
// The columns that a setting names, as SQL. Anything but plain columns is Unconvertible.
std::vector<std::string> TakeColumns(Settings& settings, const std::string& key,
                                     const Place& fallback);

// Turns the project's tests into audits of the drafts.
void AddTests(const Project& project, const Target& target, std::vector<Draft>& drafts,
              Conversion& conversion);

}  // namespace silt::importers::dbt
