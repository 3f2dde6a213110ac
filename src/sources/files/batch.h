#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sources/files/input_file.h"
#include "sources/files/shape.h"

namespace silt::sources::files {

// Records and files that could not be read, kept in a scratch file on their way to the quarantine
// table. Threads may share it.
class Rejects {
 public:
  explicit Rejects(engine::Engine& engine);

  // Without a line, it is the whole file that is rejected.
  void Add(const std::string& location, std::optional<int64_t> line, std::string_view record,
           std::string_view reason);
  int64_t count() const { return count_; }
  // A query for table::Quarantine, or nothing if there are none. Nothing may be added afterwards.
  std::optional<std::string> Query() const;

 private:
  storage::Storage& storage_;
  std::string path_;
  std::mutex mutex_;
  std::unique_ptr<storage::WritableFile> file_;
  int64_t count_ = 0;
  size_t longest_ = 0;
};

// What reading all of a batch has shown.
struct BatchOutcome {
  Shape shape;
  std::vector<FileOutcome> files;  // In the batch's order.
  int64_t rows = 0;
  int64_t rescued_rows = 0;
  std::shared_ptr<Rejects> rejects;
};

// The files that are left out of a batch, by index, each with why it cannot be read. An empty
// reason stands for a file that has vanished.
using SetAside = std::map<size_t, std::string>;

struct BatchInput {
  engine::Engine& engine;
  const Landing& landing;
  const Options& options;
  std::vector<InputFile> files;
  Shape shape;  // As the batches before have left it.

  // Runs `read` for the file at `index`. If that has vanished, or cannot be read and such files are
  // quarantined, it is added to `set_aside`. Returns whether it was read.
  bool Attempt(size_t index, SetAside& set_aside, const std::function<void()>& read) const;
  void Record(const SetAside& set_aside, BatchOutcome& outcome) const;
};

// Files on their way to @source. The calls are those of Feed.
class Batch {
 public:
  virtual ~Batch() = default;
  virtual std::optional<engine::Relation> Rows() = 0;
  virtual bool LookCloser() { return false; }
  virtual BatchOutcome Finish() = 0;
};

// The first is for Parquet, which DuckDB scans, and the second for all other formats.
std::unique_ptr<Batch> MakeParquetBatch(BatchInput input);
std::unique_ptr<Batch> MakeRecordBatch(BatchInput input);

}  // namespace silt::sources::files
