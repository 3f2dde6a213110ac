#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace silt {

std::string EncodeBase64(std::string_view bytes);
std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace silt
