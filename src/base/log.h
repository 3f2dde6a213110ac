#pragma once

#include <string_view>

#include "base/json.h"

// What silt says on standard error: lines of text, or of JSON.
namespace silt {

void UseJsonLogs();
bool HasJsonLogs();

// `level` is info, warning or error. Only a line of JSON has the details.
void Log(std::string_view level, std::string_view message, Json details = Json::object());
// Something went wrong without failing the command.
void Warn(std::string_view message);

}  // namespace silt
