#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/files/input_file.h"
#include "sources/files/ledger.h"

namespace silt::sources::files {

// A disk cannot delete a file on condition that it is unchanged. So a file is first claimed, by
// putting this before its name, and is checked when no new delivery can take its place.
inline constexpr std::string_view kClaimPrefix = ".silt-cleaning.";

// The path that a file had before it was claimed, or nothing if it is not claimed.
std::optional<std::string> ClaimedPath(std::string_view path);

// Archives or deletes those of the `due` files that have not changed since they were listed, and
// finishes with the `claimed` ones, which an earlier run has left. Returns how many it removed.
int64_t CleanAway(const Landing& landing, const Options& options, const Ledger& ledger,
                  const std::vector<std::string>& claimed, const std::vector<InputFile>& due);

}  // namespace silt::sources::files
