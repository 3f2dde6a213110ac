#pragma once

#include <optional>

#include "base/error.h"

namespace silt {

// A whole file or message cannot be read, as when it is cut short or of another format. The message
// leaves out which one.
class Unreadable : public Error {
 public:
  using Error::Error;

  Unreadable AtLine(int64_t line) && {
    line_ = line;
    return std::move(*this);
  }
  std::optional<int64_t> line() const { return line_; }
  std::string WithLine() const {
    return line_ ? fmt::format("at line {}, {}", *line_, what()) : what();
  }

 private:
  std::optional<int64_t> line_;
};

}  // namespace silt
