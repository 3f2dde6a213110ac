#pragma once

#include <string>
#include <vector>

namespace silt::cli {

struct CommandWords {
  std::string name;
  std::string summary;
  std::vector<std::string> options;  // With their dashes.
};

// A script for bash, zsh or fish. It completes commands, options, models and files.
std::string CompletionScript(const std::string& shell, const std::vector<CommandWords>& commands);

}  // namespace silt::cli
