#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/secrets.h"

namespace silt {

enum class ExitCode : uint8_t { kDone = 0, kFailed = 1, kUsage = 2, kBusy = 3 };

// A run, connection or statement failed. The message gives the place, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(Redact(fmt::format(format, std::forward<Args>(args)...))) {}

  virtual ExitCode exit_code() const { return ExitCode::kFailed; }
};

// It may pass, as a lost connection does, so the work is tried again.
class TransientError : public Error {
 public:
  using Error::Error;
};

// The command line or the project is wrong.
class UsageError : public Error {
 public:
  using Error::Error;
  ExitCode exit_code() const override { return ExitCode::kUsage; }
};

// Another run holds the model.
class BusyError : public Error {
 public:
  using Error::Error;
  ExitCode exit_code() const override { return ExitCode::kBusy; }
};

[[noreturn]] void InvariantBroken(const char* condition, const char* file, int line);

}  // namespace silt

// Stops the process, in release builds too, rather than write from a state that must not exist.
#define SILT_CHECK(condition) \
  ((condition) ? void() : ::silt::InvariantBroken(#condition, __FILE_NAME__, __LINE__))
