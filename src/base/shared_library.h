#pragma once

#include <string>

namespace silt {

// A library that is loaded when it is first used, so that runs which do not need it start sooner.
// It is never unloaded.
class SharedLibrary {
 public:
  // Throws Error if it cannot be loaded.
  explicit SharedLibrary(const char* file);
  void* Find(const char* symbol) const;
  std::string Folder() const;

 private:
  const char* file_;
  void* handle_;
};

}  // namespace silt

// The function `name`, as its header declares it, from the SharedLibrary that `library()` gives.
#define SILT_FROM_LIBRARY(library, name)                                                      \
  ([] {                                                                                       \
    static const auto kFunction = reinterpret_cast<decltype(&(name))>(library().Find(#name)); \
    return kFunction;                                                                         \
  }())
