#pragma once

#include <string>
#include <string_view>

namespace silt::sources::records {

bool IsUtf8(std::string_view text);
// The length of the valid character of several bytes at the start of `text`, or 0.
size_t SequenceLength(std::string_view text);
// The text with each byte that is no UTF-8 written as \xNN.
std::string EscapeInvalidUtf8(std::string_view text);

}  // namespace silt::sources::records
