#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "storage/storage.h"

struct archive;

// Zip, tar, bzip2 and xz, through libarchive, which is loaded on first use.
namespace silt::sources::files {

// Its calls throw FileError for damaged data.
class ArchiveReader {
 public:
  enum class Kind : uint8_t {
    kMembers,
    kStream,  // Compressed bytes, as one member.
  };
  // Gives some bytes from an offset on, and none at the end. A stream asks for each byte once.
  using Fetch = std::function<std::string(int64_t offset)>;

  // For the members of a file, which must outlive it.
  static ArchiveReader Of(const storage::ReadableFile& file);

  ArchiveReader(Kind kind, int64_t size_bytes, Fetch fetch);
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;
  ~ArchiveReader();

  // Moves to the next member that is a file, and returns its path.
  std::optional<std::string> NextMember();
  // Appends the member's next `size` bytes, and fewer only at its end. Returns false for none.
  bool Append(std::string& output, size_t size);

 private:
  void Open();
  int64_t Checked(int64_t status) const;

  Kind kind_;
  int64_t size_bytes_;
  Fetch fetch_;
  archive* archive_;
  bool is_open_ = false;
  bool has_member_ = false;
  int64_t offset_ = 0;
  std::string piece_;
  std::exception_ptr failure_;  // Of fetch_.
};

// Makes a zip archive in memory.
class ZipWriter {
 public:
  ZipWriter();
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter();

  void BeginMember(const char* path);
  void Append(std::string_view bytes);
  std::string Finish();

 private:
  void Check(int64_t status) const;

  archive* archive_;
  std::string bytes_;
};

}  // namespace silt::sources::files
