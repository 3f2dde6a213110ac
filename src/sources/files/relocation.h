#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sources/files/input_file.h"
#include "sources/files/ledger.h"

// The ledger names files from the source's folder, which changes with the option path. Then its
// entries are set aside, as .<digest of the old folder>/<path>, for files to take over.
namespace silt::sources::files {

// Stands for the landing's folder in the progress.
std::string RootDigest(const Landing& landing);

// Sets aside the entries that were made under `old_root`, a RootDigest.
void SetEntriesAside(std::string_view old_root, Ledger& ledger);

// Gives entries that were set aside to files that have none: to one in the same place, or else to
// one with the same first bytes and name. If `takes_any_name`, all the same bytes will do too.
// Returns whether the ledger has changed.
bool Inherit(const Landing& landing, std::vector<InputFile> files, bool takes_any_name,
             Ledger& ledger);

}  // namespace silt::sources::files
