#include "base/shared_library.h"

#include <dlfcn.h>

#include <array>
#include <climits>

#include "base/error.h"

namespace silt {

// A package has its libraries under names of their own, so that in a Python process they are not
// taken for other builds of them.
SharedLibrary::SharedLibrary(const char* file)
    : file_(file), handle_(dlopen(fmt::format("silt-{}", file).c_str(), RTLD_NOW)) {
  handle_ = handle_ != nullptr ? handle_ : dlopen(file, RTLD_NOW);
  if (handle_ == nullptr) {
    throw Error("cannot load {}: {}. Install silt again.", file, dlerror());
  }
}

std::string SharedLibrary::Folder() const {
  std::array<char, PATH_MAX> folder{};
  dlinfo(handle_, RTLD_DI_ORIGIN, folder.data());
  return folder.data();
}

void* SharedLibrary::Find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) {
    throw Error("{} lacks {}, so it is too old. Install silt again.", file_, symbol);
  }
  return address;
}

}  // namespace silt
