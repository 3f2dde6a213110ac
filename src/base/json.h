#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace silt {

using Json = nlohmann::json;

// The member `key`, unless it is absent or null.
template <typename T>
std::optional<T> Member(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) {
    return std::nullopt;
  }
  return found->get<T>();
}

template <typename T>
void SetIfPresent(Json& object, const char* key, const std::optional<T>& value) {
  if (value) {
    object[key] = *value;
  }
}

// An array of what each item's ToJson gives.
template <typename Items>
Json ToJsonArray(const Items& items) {
  Json rows = Json::array();
  for (const auto& item : items) {
    rows.push_back(item.ToJson());
  }
  return rows;
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json TextOrNull(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

// One line of JSON. Bytes that are no UTF-8 become U+FFFD.
inline std::string ToText(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace silt
