#pragma once

#include <memory>
#include <string>

#include "base/decompress.h"
#include "sources/files/archive.h"
#include "sources/files/input_file.h"

namespace silt::sources::files {

// A file's bytes from its start, decompressed if it is gzip, zstd, bzip2 or xz.
class ByteStream {
 public:
  ByteStream(const Landing& landing, const InputFile& file);

  // Appends about `size` bytes, and fewer only at the end. Returns false if there were none.
  bool Append(std::string& output, size_t size);
  // Goes on behind the lines that earlier batches have loaded, if they lie ahead and that can be
  // done. Returns whether it did.
  bool SkipLoaded();
  // Of the file's own bytes, once all have been read.
  Digest digest() const { return has_skipped_ ? input_.digest_listed : hasher_.digest(); }
  int64_t bytes_read() const { return offset_; }

 private:
  void AppendRaw(std::string& output, size_t size);
  void AppendUnpacked(std::string& output, size_t size);
  void CheckNotOverwritten() const;

  const Landing& landing_;
  InputFile input_;
  std::unique_ptr<storage::ReadableFile> file_;
  int64_t size_bytes_;
  int64_t offset_ = 0;
  Hasher hasher_;
  bool has_skipped_ = false;
  std::unique_ptr<Decompressor> decompressor_;
  std::unique_ptr<ArchiveReader> unpacker_;
  Allowance allowance_;
  std::string compressed_;
  std::string_view unread_;
};

}  // namespace silt::sources::files
