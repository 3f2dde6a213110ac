#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "engine/session.h"

namespace silt::cli {

// A sink that prints as "table", "csv" or "json", by handing `write` the text in large pieces.
std::unique_ptr<engine::ResultSink> MakeResultPrinter(std::string_view format,
                                                      std::function<void(std::string_view)> write);

}  // namespace silt::cli
