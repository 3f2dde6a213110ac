#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace silt {

// Builds a JSON object from values that are JSON text already, so that numbers keep every digit.
class NestedJsonWriter {
 public:
  bool empty() const { return text_.empty(); }
  // `path` leads through nested objects. Paths with a common start must come together.
  void Add(const std::vector<std::string>& path, std::string_view json);
  std::string Finish() const;

 private:
  std::string text_;
  std::vector<std::string> open_;
};

}  // namespace silt
