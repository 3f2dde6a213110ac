#pragma once

#include <map>
#include <string>
#include <vector>

#include "sources/files/input_file.h"
#include "sources/files/ledger.h"

namespace silt::sources::files {

// Finds the loaded files that have been renamed, moved, rotated or compressed within the source's
// folder. Such a file starts with the bytes that were loaded, and has left its old place. Since a
// new delivery may do so too, its inode, its time or its name must also show where it comes from.
//
// `files` are those that are not as the ledger has them. Returns the entries to use in place of the
// ledger's: for their new paths, and as passed on for their old ones.
std::map<std::string, LoadedFile, std::less<>> FindMoves(const Landing& landing,
                                                         const Ledger& ledger,
                                                         const std::vector<InputFile>& files);

}  // namespace silt::sources::files
