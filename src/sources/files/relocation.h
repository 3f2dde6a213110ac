#pragma once

#include <string>
#include <string_view>

#include "sources/files/input_file.h"
#include "sources/files/ledger.h"
#include "storage/pattern.h"

// The ledger names files from the source's folder, which changes with the option path. Entries that
// no file in the new folder takes over are set aside, as .<digest of the old folder>/<path>.
namespace silt::sources::files {

// Stands for the landing's folder in the progress.
std::string RootDigest(const Landing& landing);

// The name under which the entry of the file at this place was set aside, or an empty one.
std::string FindSetAside(const Landing& landing, const Ledger& ledger, std::string_view path);

// Renames the entries that were made under `old_root`, a RootDigest. Each goes to the file in its
// old place, or else to one with its bytes.
void Relocate(const Landing& landing, const storage::Pattern& pattern, std::string_view old_root,
              Ledger& ledger);

}  // namespace silt::sources::files
