#pragma once

#include <vector>

#include "sources/files/input_file.h"
#include "sources/files/ledger.h"
#include "storage/pattern.h"

namespace silt::sources::files {

// How the files that are there now differ from those in the ledger.
struct Arrivals {
  // New, grown, or to be loaded again. Oldest first.
  std::vector<InputFile> to_load;
  // Files that had to be read to tell that they bring nothing. Recording them saves doing so again.
  Ledger::Entries rechecked;
  int64_t rechecked_bytes = 0;
  // Whether a later run could judge them otherwise, unless they are recorded.
  bool must_be_recorded = false;
  // Loaded, unchanged, and past their retention time.
  std::vector<InputFile> to_clean;
  // The paths of the files that an earlier run has claimed for cleaning, and left so.
  std::vector<std::string> claimed;
  // The paths of files that are no data, and the names of unfinished ones.
  std::set<std::string> passed_over;
};

struct ArrivalRules {
  const Options& options;
  const Consumer& consumer;
  int64_t now_ms = 0;
  bool has_new_root = false;
};

// Throws for a file that was rewritten, unless the kind or on_change says what that means. Files
// may take over entries of the ledger that were set aside.
Arrivals FindArrivals(const Landing& landing, const storage::Pattern& pattern, Ledger& ledger,
                      const ArrivalRules& rules);

// The files that were loaded in one batch with any of `changed`, and are still as they were then.
std::vector<InputFile> FindCompanions(const Landing& landing, const Ledger& ledger,
                                      const Options& options,
                                      const std::vector<InputFile>& changed);

}  // namespace silt::sources::files
