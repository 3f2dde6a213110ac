#pragma once

#include <string>
#include <vector>

// Tables as bags of rows, in which a row may stand any number of times.
namespace silt::table {

inline constexpr const char* kWeightColumn = "__silt_weight";

// A query for the rows of which `plus` and `minus` hold different numbers, each once, with the
// difference in kWeightColumn. Both are SQL to follow FROM, and have these columns.
std::string BagDifference(const std::vector<std::string>& columns, const std::string& plus,
                          const std::string& minus);

}  // namespace silt::table
