#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace silt {

SharedLibrary::SharedLibrary(const char* file) : file_(file), handle_(dlopen(file, RTLD_NOW)) {
  if (handle_ == nullptr) {
    throw Error("cannot load {}: {}. Install silt again.", file, dlerror());
  }
}

void* SharedLibrary::Find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) {
    throw Error("{} lacks {}, so it is too old. Install silt again.", file_, symbol);
  }
  return address;
}

}  // namespace silt
