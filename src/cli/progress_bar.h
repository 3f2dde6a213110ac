#pragma once

#include <string>
#include <thread>

#include "engine/engine.h"

namespace silt::cli {

// Shows on standard error how far the engine's query has got, for as long as this object lives. It
// stays away unless that is a terminal and the work takes a while.
class ProgressBar {
 public:
  ProgressBar(const engine::Engine& engine, std::string label);

 private:
  std::jthread thread_;
};

}  // namespace silt::cli
