#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "table/change.h"

namespace silt::table {

inline constexpr std::string_view kQuarantineSuffix = "__quarantine";

// Stores what the batch of `change` rejected in the model's quarantine table, which is made if need
// be. `query` gives any of the columns reason, record, file_path and line.
//
// This is a commit of its own, made before the model's. Its rows carry the batch's number, so that
// those of a batch that was never committed are replaced by the next try. With `starts_over`, all
// earlier rows go too.
void Quarantine(const Change& change, const std::optional<std::string>& query, bool starts_over);

}  // namespace silt::table
