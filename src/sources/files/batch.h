#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/files/input_file.h"
#include "sources/records/pass.h"

namespace silt::sources::files {

using records::Shape;

struct BatchOutcome : records::Outcome {
  std::vector<FileOutcome> files;  // In the batch's order.
};

// The files that are left out of a batch, by index, each with why it cannot be read. An empty
// reason stands for a file that has vanished.
using SetAside = std::map<size_t, std::string>;

// By the index of a file that has columns or values: NameKey of those columns that have a place.
using NamesByFile = std::map<size_t, std::vector<size_t>>;
size_t NameKey(std::string_view name);

struct BatchInput {
  engine::Session& session;
  const Landing& landing;
  const Options& options;
  std::vector<InputFile> files;
  Shape shape;  // As the batches before have left it.

  int64_t size_bytes() const;
  // Runs `read` for the file at `index`. If that has vanished, or cannot be read and such files are
  // quarantined, it is added to `set_aside`. Returns whether it was read.
  bool Attempt(size_t index, SetAside& set_aside, const std::function<void()>& read) const;
  // Treats as unreadable the files that share no column with the table, nor with one that does.
  void SetStrangersAside(NamesByFile names, SetAside& set_aside) const;
  void Record(const SetAside& set_aside, BatchOutcome& outcome) const;
};

// Files on their way to @source. The calls are those of Feed.
class Batch {
 public:
  virtual ~Batch() = default;
  virtual std::optional<engine::Relation> Rows() = 0;
  virtual bool InferFromWholeBatch() { return false; }
  virtual bool LeaveOutDamage() { return false; }
  virtual BatchOutcome Finish() = 0;
};

// The first is for Parquet, which DuckDB scans, and the second for all other formats.
std::unique_ptr<Batch> MakeParquetBatch(BatchInput input);
std::unique_ptr<Batch> MakeRecordBatch(BatchInput input);

}  // namespace silt::sources::files
