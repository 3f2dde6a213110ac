#pragma once

#include "sources/files/input_file.h"

namespace silt::sources::files {

// Gives an Excel workbook the stand-in of its sheet as CSV. Throws FileError.
void ConvertWorkbook(engine::Session& session, const storage::ReadableFile& bytes,
                     const Options& options, Allowance& allowance, InputFile& file);

}  // namespace silt::sources::files
