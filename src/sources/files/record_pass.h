#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "sources/files/batch.h"
#include "sources/files/record_reader.h"

namespace silt::sources::files {

// One reading of a batch's files, shared among threads. Each takes a file of its own while there
// are any, and then helps with the others'.
class RecordPass {
 public:
  enum class Purpose : uint8_t {
    kSample,  // Learns the shape from the start of the first files.
    kLearn,   // Learns the shape, and which files cannot be read.
    kRead,    // Throws BatchRevised on meeting what is still to be learned.
  };

  RecordPass(const BatchInput& input, Shape shape, SetAside set_aside, Purpose purpose);

  // Its Fill takes the shape's columns, kRescuedColumn and optionally _metadata, or else no
  // columns.
  std::unique_ptr<engine::RowReader> NewReader();
  // Reads everything on the engine's number of threads, and keeps no rows.
  void RunDry();
  double FractionDone() const;

  // Whether all files have been read to their ends. Only then is the rest known.
  bool is_complete() const { return is_complete_; }
  BatchOutcome& outcome() { return outcome_; }
  const SetAside& set_aside() const { return set_aside_; }

 private:
  class Reader;
  struct OpenFile {
    size_t index = 0;
    std::mutex mutex;
    std::unique_ptr<RecordReader> reader;
    bool is_done = false;
  };

  // Fills `block` from `file` or, when that is done, from another. Null when all are.
  std::shared_ptr<OpenFile> NextBlock(std::shared_ptr<OpenFile> file, Block& block);
  bool ReadBlock(OpenFile& file, Block& block);

  const BatchInput& input_;
  Purpose purpose_;
  const Shape start_shape_;
  const delta::Schema known_columns_;
  int64_t total_bytes_ = 1;
  std::atomic<int64_t> bytes_read_ = 0;
  std::atomic<bool> is_abandoned_ = false;

  std::mutex mutex_;
  size_t next_file_ = 0;
  std::vector<std::shared_ptr<OpenFile>> open_files_;
  int active_readers_ = 0;
  SetAside set_aside_;
  std::map<size_t, int64_t> rejected_last_lines_;
  BatchOutcome outcome_;
  bool is_complete_ = false;
};

}  // namespace silt::sources::files
