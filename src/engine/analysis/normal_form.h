#pragma once

#include <string>
#include <string_view>

namespace silt::engine {

// The same text for SQL that differs only in spacing, comments and the letter case of keywords.
// Digests of it are stored, so it must never change.
std::string NormalForm(std::string_view sql);

}  // namespace silt::engine
