// CMake needs one source file to build the shared precompiled header.
#include "base/precompiled.h"
