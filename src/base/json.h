#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace silt {

// The library would cast any number to an integer, however large. This refuses one that does not
// fit, as it does a value of the wrong type.
template <std::signed_integral T>
struct CheckedInteger {
  // NOLINTBEGIN(readability-identifier-naming)
  template <typename Value>
  static void from_json(const Value& value, T& integer) {
    using Limits = std::numeric_limits<T>;
    if (value.is_number()) {
      // Its mantissa holds each 64-bit integer exactly.
      const auto number = value.template get<long double>();
      if (!(number >= Limits::min() && number <= Limits::max())) {
        throw Value::out_of_range::create(406, "the number " + value.dump() + " is out of range",
                                          &value);
      }
    }
    nlohmann::from_json(value, integer);
  }

  template <typename Value>
  static void to_json(Value& value, T integer) noexcept {
    nlohmann::to_json(value, integer);
  }
  // NOLINTEND(readability-identifier-naming)
};

}  // namespace silt

// Unlike a partial specialization, these fail to compile if the library was used before them.
template <>
struct nlohmann::adl_serializer<int32_t> : silt::CheckedInteger<int32_t> {};
template <>
struct nlohmann::adl_serializer<int64_t> : silt::CheckedInteger<int64_t> {};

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
