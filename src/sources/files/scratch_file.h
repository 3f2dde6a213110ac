#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/session.h"

namespace silt::sources::files {

// How many bytes one delivered file may unpack to, so that it cannot fill the disk.
class Allowance {
 public:
  explicit Allowance(int64_t packed_bytes);
  // Throws FileError once it is used up.
  void Spend(size_t bytes);

 private:
  int64_t left_;
};

// A file on the local disk that is read in place of another, and removed with this object.
class ScratchFile {
 public:
  explicit ScratchFile(engine::Session& session);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  const std::string& path() const { return path_; }
  int64_t size_bytes() const { return size_bytes_; }
  void Append(std::string_view bytes);
  // Must follow the last Append.
  void Close();

 private:
  void Flush();

  storage::Storage& storage_;
  std::string path_;
  std::unique_ptr<storage::WritableFile> file_;
  std::string buffer_;
  int64_t size_bytes_ = 0;
};

}  // namespace silt::sources::files
