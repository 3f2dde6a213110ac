#pragma once

#include <yaml-cpp/yaml.h>

#include <functional>
#include <set>

#include "project/config.h"

// For reading silt.yaml. All throw UsageError with the line.
namespace silt::project {

[[noreturn]] inline void FailAt(const YAML::Node& node, std::string_view message) {
  throw UsageError("{}:{}: {}", kConfigName, std::max(node.Mark().line, 0) + 1, message);
}

// A key with nothing after it counts as an empty map.
inline void ForEachEntry(
    const YAML::Node& map, std::string_view what,
    const std::function<void(const YAML::Node& key, const YAML::Node& value)>& visit) {
  if (!map.IsNull() && !map.IsMap()) {
    FailAt(map, fmt::format("{} must be a map of lines such as `key: value`", what));
  }
  std::set<std::string> seen;
  for (const auto& entry : map) {
    if (!seen.insert(entry.first.Scalar()).second) {
      FailAt(entry.first, fmt::format("{} is set twice", entry.first.Scalar()));
    }
    visit(entry.first, entry.second);
  }
}

inline Setting SettingOf(const YAML::Node& key, const YAML::Node& value) {
  if (!value.IsScalar()) {
    FailAt(key, fmt::format("{} must have one value", key.Scalar()));
  }
  return {.raw = value.Scalar(), .is_quoted = value.Tag() == "!", .line = key.Mark().line + 1};
}

}  // namespace silt::project
