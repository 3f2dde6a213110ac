#pragma once

#include <map>
#include <optional>
#include <string>

#include "storage/storage.h"

namespace silt::project {

inline constexpr const char* kConfigName = "silt.yaml";

// A value of silt.yaml. Its ${NAME}s are read from the environment only when it is used.
struct Setting {
  std::string raw;
  bool is_quoted = false;
  int line = 0;

  std::string Resolve() const;
};

// silt.yaml, with one environment's overrides applied.
struct Config {
  std::string folder;  // Absolute.
  std::string name;
  std::string warehouse;  // Absolute.
  bool deletion_vectors = true;
  std::map<std::string, Setting> variables;  // By name in lower case.

  // Nothing if the folder holds no project.
  static std::optional<Config> Load(storage::Storage& storage, const std::string& folder,
                                    const std::optional<std::string>& environment);
};

}  // namespace silt::project
