#pragma once

#include <string>
#include <string_view>

namespace silt::engine {

// The 16 bytes of the digest, for formats that prescribe it. It needs no database.
std::string Md5(std::string_view bytes);

}  // namespace silt::engine
