#pragma once

#include <functional>
#include <string>

#include "engine/engine.h"

namespace silt::cli {

// Reads statements from the terminal, with line editing and history, until Ctrl-D or "exit". An
// error is printed, and Ctrl-C stops the running statement; neither ends the shell.
void RunShell(engine::Engine& engine,
              const std::function<void(const std::string& statements)>& run);

}  // namespace silt::cli
