#pragma once

#include <string>

#include "engine/session.h"

namespace silt::cli {

// Writes the query's rows as an Excel workbook, and returns their number. Text is never a formula,
// and a number with more digits than Excel keeps is text.
int64_t WriteWorkbook(engine::Session& session, const std::string& query, const std::string& path);

}  // namespace silt::cli
