#pragma once

#include <string>
#include <string_view>

// Values that must reach no message, log or file. Any thread may call these.
namespace silt {

// From now on, Redact shows `stand_in` in place of `value`.
void KeepSecret(const std::string& value, const std::string& stand_in);
std::string Redact(std::string text);

}  // namespace silt
