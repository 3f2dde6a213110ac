#pragma once

#include <vector>

#include "sources/files/arrivals.h"

namespace silt::sources::files {

// AWS DMS writes no record of a truncation or a reload to S3. It deletes the table's files, and for
// a reload writes those of the full load again. Throws if the files show either.
void RefuseDmsReload(const Landing& landing, const storage::Pattern& pattern, const Ledger& ledger,
                     const Options& options, const std::vector<InputFile>& to_load);

}  // namespace silt::sources::files
