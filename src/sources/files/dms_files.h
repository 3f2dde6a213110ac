#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sources/files/record_reader.h"

// The CSV and Parquet files that AWS DMS writes to S3. Their names and lines order their rows, so
// it does not matter when a file arrives.
namespace silt::sources::files {

// What the path of such a file tells.
struct DmsFileName {
  enum class Content : uint8_t { kFullLoad, kChanges, kTransactions };

  Content content = Content::kFullLoad;
  int64_t position = 0;  // That of a row is this plus its line.
  // The schema and the table. A file of transactions names them in each row instead.
  std::vector<std::string> table;
  bool is_wanted = true;  // Whether it may hold rows of the model's table.

  // Nothing if DMS gives no file such a name.
  static std::optional<DmsFileName> Read(std::string_view location, const Options& options);
};

// Gives a Parquet file a stand-in of JSON lines, and its stated types. Throws FileError.
void ConvertDmsParquet(engine::Session& session, const Landing& landing, const Options& options,
                       InputFile& file);

// For a CSV file, or for such a stand-in.
std::unique_ptr<RecordReader> OpenDmsFile(const ReadContext& context);

}  // namespace silt::sources::files
