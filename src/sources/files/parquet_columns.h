#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sources/files/input_file.h"

namespace silt::sources::files {

// A Parquet file as DuckDB can be trusted to read it.
struct ParquetColumns {
  std::string location;
  std::shared_ptr<const ScratchFile> copy;  // If that is the location.
  // A decimal of over 38 digits is text. Fields that may have large integers say so in their
  // metadata.
  schema::Schema schema;
  std::vector<std::string> own_types;  // As DuckDB reads them.

  // Throws FileError.
  static ParquetColumns Read(engine::Session& session, const Landing& landing,
                             const InputFile& file);
};

}  // namespace silt::sources::files
