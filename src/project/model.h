#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/query_facts.h"
#include "project/config.h"
#include "project/options.h"

namespace silt::project {

// One file of models/: a MODEL header and a query. Sources and kinds read their own clauses.
struct Model {
  engine::TableName name;
  Place place;  // Of the header.
  std::optional<Clause> source;
  Clause kind{"VIEW", {}};

  std::optional<std::string> description;
  std::vector<std::string> partitioned_by;
  delta::Properties properties;
  // The first option that only a stored table has a use for.
  std::optional<Option> layout_option;

  // With variables expanded, and kSourcePlaceholder for @source.
  std::string query;
  int query_line = 1;
  // Lines are the file's, and @source is left out.
  engine::QueryFacts facts;
  // Changes with anything that the table depends on, and not with comments or spacing.
  std::string digest;

  std::string DisplayName() const { return engine::DisplayName(name); }
  // The query, reading `relation` for @source.
  std::string QueryOver(std::string_view relation) const;

  // `file` is the path from the project's folder. Throws UsageError.
  static Model Parse(const std::string& file, std::string_view text, const Config& config);
};

// The paths of the model files from the project's folder, sorted.
std::vector<std::string> FindModelFiles(storage::Storage& storage, const Config& config);

}  // namespace silt::project
