#include "lake/table.h"

#include <numeric>

namespace silt::lake {

std::vector<int64_t> Table::VersionsBetween(int64_t first, int64_t last) const {
  std::vector<int64_t> versions(std::max<int64_t>(last - first + 1, 0));
  std::iota(versions.begin(), versions.end(), first);
  return versions;
}

}  // namespace silt::lake
