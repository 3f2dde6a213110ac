#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace silt::sources::files {

// Turns bytes into UTF-8 with iconv. What is not valid becomes the byte 0xFF, which no UTF-8 has.
class Decoder {
 public:
  static bool Knows(const std::string& encoding);

  explicit Decoder(const std::string& encoding);
  // A character that `bytes` cut is kept for the next call.
  void Append(std::string_view bytes, std::string& output);
  // Throws FileError if one is left.
  void Finish(std::string& output);

 private:
  std::shared_ptr<void> converter_;
  size_t unit_bytes_ = 1;
  std::string pending_;
};

}  // namespace silt::sources::files
