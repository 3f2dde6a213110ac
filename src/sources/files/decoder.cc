#include "sources/files/decoder.h"

#include <cerrno>

#include "base/strings.h"
#include "sources/files/input_file.h"

// Those of the C library. The environment's iconv.h would rename them to those of GNU libiconv.
extern "C" {
void* iconv_open(const char* to, const char* from);  // NOLINT(readability-identifier-naming)
int iconv_close(void* converter);                    // NOLINT(readability-identifier-naming)
// NOLINTNEXTLINE(readability-identifier-naming)
size_t iconv(void* converter, char** input, size_t* input_left, char** output, size_t* output_left);
}

namespace silt::sources::files {
namespace {

// Null for an unknown name. One with //IGNORE would drop bytes in silence.
std::shared_ptr<void> OpenConverter(const std::string& encoding) {
  if (encoding.empty() || encoding.find("//") != std::string::npos) {
    return nullptr;
  }
  void* converter = iconv_open("UTF-8", encoding.c_str());
  return reinterpret_cast<intptr_t>(converter) == -1
             ? nullptr
             : std::shared_ptr<void>(converter, iconv_close);
}

}  // namespace

bool Decoder::Knows(const std::string& encoding) {
  return OpenConverter(encoding) != nullptr;
}

Decoder::Decoder(const std::string& encoding) : converter_(OpenConverter(encoding)) {
  if (!converter_) {
    throw FileError("it is in {}, which iconv does not know. Set encoding", Excerpt(encoding));
  }
  const std::string name = ReplaceAll(Lower(encoding), "-", "");
  if (name.starts_with("utf16") || name.starts_with("ucs2")) {
    unit_bytes_ = 2;
  } else if (name.starts_with("utf32") || name.starts_with("ucs4")) {
    unit_bytes_ = 4;
  }
}

void Decoder::Append(std::string_view bytes, std::string& output) {
  pending_ += bytes;
  char* input = pending_.data();
  size_t left = pending_.size();
  for (int fault = 0; left > 0 && fault != EINVAL;) {
    std::array<char, 4096> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    char* end = buffer.data();
    size_t room = buffer.size();
    fault = iconv(converter_.get(), &input, &left, &end, &room) == SIZE_MAX ? errno : 0;
    output.append(buffer.data(), end);
    if (fault == EILSEQ) {
      const size_t skipped = std::min(unit_bytes_, left);
      output += '\xFF';
      input += skipped;
      left -= skipped;
    }
  }
  pending_.erase(0, pending_.size() - left);
}

void Decoder::Finish(std::string& output) {
  if (!pending_.empty()) {
    throw FileError(
        "it ends in the middle of a character, so it may still be being written, or have another "
        "encoding");
  }
  // Some encodings hold a letter back until they know that no accent follows.
  std::array<char, 16> buffer{};
  char* end = buffer.data();
  size_t room = buffer.size();
  iconv(converter_.get(), nullptr, nullptr, &end, &room);
  output.append(buffer.data(), end);
}

}  // namespace silt::sources::files
