#pragma once

#include <optional>
#include <string>

#include "sources/files/byte_stream.h"
#include "sources/records/utf8.h"

namespace silt::sources::files {

// A file's text from its start, as UTF-8 with no byte-order mark. Where a UTF-8 file holds invalid
// bytes, they come through, to be refused with their line.
class TextStream {
 public:
  TextStream(const Landing& landing, const InputFile& file, std::optional<Encoding> encoding);

  // Appends the text of about `size` bytes. Returns false at the end.
  bool Append(std::string& output, size_t size);
  const ByteStream& bytes() const { return bytes_; }

 private:
  void Begin(std::string& output, size_t start);
  void DecodeUtf16(std::string& output, size_t start, bool is_last);

  ByteStream bytes_;
  std::optional<Encoding> encoding_;  // Unknown for as long as the text is ASCII.
  bool has_begun_ = false;
  std::optional<bool> ends_lines_with_cr_;
  std::string undecoded_;
};

using records::EscapeInvalidUtf8;
using records::IsUtf8;

}  // namespace silt::sources::files
