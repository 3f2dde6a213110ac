#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/strings.h"

namespace silt::engine {

// SQL for a BLOB that is equal just where all of these values, of the same types, are not distinct.
inline std::string ComparableBytesSql(const std::vector<std::string>& values) {
  // Without the text, short values would give a BIGINT.
  return fmt::format("create_sort_key('', 'ASC NULLS LAST', {}, 'ASC NULLS LAST')",
                     Join(values, ", 'ASC NULLS LAST', "));
}

}  // namespace silt::engine
