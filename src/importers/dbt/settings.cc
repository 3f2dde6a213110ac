#include "base/strings.h"
#include "importers/dbt/project.h"

namespace silt::importers::dbt {

void Settings::Apply(std::string_view key, const Value& value, const Place& place) {
  const std::string name = ReplaceAll(key.substr(key.starts_with('+') ? 1 : 0), "-", "_");
  if (name == "pre_hook" || name == "post_hook") {
    for (const Value& hook : value.Several()) {
      (name == "pre_hook" ? pre_hooks : post_hooks).push_back({hook["sql"].Or(hook), place});
    }
    return;
  }
  Value merged = value;
  if (name == "tags") {
    merged = Value::List(Peek(name).Several());
    std::ranges::copy(value.Several(), std::back_inserter(*merged.items));
  } else if (name == "column_types" && value.IsMap()) {
    merged = Value::Map();
    for (const Value& types : {Peek(name), value}) {
      for (const auto& [column, type] : types.Members()) {
        merged.Set(column, type);
      }
    }
  }
  entries[name] = {merged, place};
}

void Settings::ApplyAll(const Value& map, const std::string& file) {
  for (const auto& [key, value] : map.Members()) {
    Apply(key, value, {file, value.line});
  }
}

Value Settings::Peek(const std::string& key) const {
  return entries.contains(key) ? entries.at(key).value : Value();
}

Value Settings::Take(const std::string& key) {
  read_.insert(key);
  return Peek(key);
}

bool Settings::TakeFlag(const std::string& key, bool fallback) {
  const Value value = Take(key);
  return value.IsAbsent() ? fallback : value.IsTrue() && !EqualsIgnoreCase(value.text, "false");
}

Place Settings::PlaceOf(const std::string& key, const Place& fallback) const {
  return entries.contains(key) ? entries.at(key).place : fallback;
}

void Settings::ListUnread(Conversion& conversion) const {
  for (const auto& [key, setting] : entries) {
    if (!read_.contains(key) && !setting.value.IsAbsent()) {
      conversion.List(setting.place,
                      fmt::format("The setting {} has no counterpart here, and is left out", key),
                      "Check that nothing relies on it");
    }
  }
}

}  // namespace silt::importers::dbt
