#pragma once

#include <memory>
#include <string>

#include "sources/files/archive.h"
#include "sources/files/input_file.h"

namespace silt::sources::files {

// Undoes a compression piece by piece. Its calls throw FileError for damaged data.
class Decompressor {
 public:
  enum class Codec : uint8_t { kGzip, kDeflate, kZstd };
  static std::unique_ptr<Decompressor> For(Codec codec);

  virtual ~Decompressor() = default;
  // Takes from the front of `input`, and appends at most `room` bytes to `output`.
  virtual void Run(std::string_view& input, std::string& output, size_t room) = 0;
  // Whether the input so far ends where a compressed stream does.
  virtual bool is_complete() const = 0;
};

enum class BlockCodec : uint8_t { kSnappy, kGzip, kDeflate, kZstd, kBzip2OrXz };
// All of a block at once. Throws FileError if it is damaged, or larger than `most_bytes`.
std::string DecompressBlock(BlockCodec codec, std::string_view packed, size_t most_bytes);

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
