#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schema/types.h"

namespace silt::lake {

using Properties = std::map<std::string, std::string, std::less<>>;

// A table's definition: all that it has besides its rows.
struct Metadata {
  std::string id;
  std::optional<std::string> name;
  std::optional<std::string> description;
  schema::Schema schema;
  std::vector<std::string> partition_columns;
  Properties configuration;
  std::optional<int64_t> created_ms;
  // The names that lead to each column by which every writer is to cluster the rows.
  std::vector<std::vector<std::string>> clustering_columns;
};

}  // namespace silt::lake
