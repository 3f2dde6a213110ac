#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/session.h"

namespace silt::sources::records {

// Records and files that could not be read, kept in a scratch file on their way to the quarantine
// table. Threads may share it.
class Rejects {
 public:
  explicit Rejects(engine::Session& session);
  Rejects(const Rejects&) = delete;
  Rejects& operator=(const Rejects&) = delete;
  ~Rejects();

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

}  // namespace silt::sources::records
