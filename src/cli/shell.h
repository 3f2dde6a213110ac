#pragma once

#include <functional>
#include <string>

#include "engine/session.h"

namespace silt::cli {

// Reads statements from the terminal, with line editing and history, until Ctrl-D or "exit". An
// error is printed, and Ctrl-C stops the running statement; neither ends the shell.
void RunShell(engine::Session& session,
              const std::function<void(const std::string& statements)>& run);

}  // namespace silt::cli
