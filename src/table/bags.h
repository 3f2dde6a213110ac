#pragma once

#include <string>
#include <vector>

// Tables as bags of rows, in which a row may stand any number of times.
namespace silt::table {

inline constexpr const char* kWeightColumn = "__silt_weight";

// A query for the rows of `plus` with the weight 1, and those of `minus` with -1. Both are SQL to
// follow FROM, and have these columns.
std::string Weighted(const std::vector<std::string>& columns, const std::string& plus,
                     const std::string& minus);

// Each of the query's rows once, with the sum of its weights, unless that is 0.
std::string SumWeights(const std::vector<std::string>& columns, const std::string& query);

}  // namespace silt::table
