#include <algorithm>

#include "base/json.h"
#include "base/strings.h"
#include "importers/importers.h"
#include "importers/sql_text.h"
#include "importers/value.h"
#include "project/config.h"
#include "storage/path.h"

namespace silt::importers {
namespace {

// A JSON string is a YAML string.
std::string YamlText(const std::string& text) {
  return IsWord(text) && !EqualsIgnoreCase(text, "null") ? text : ToText(text);
}

std::string VariableLines(const Variables& variables, std::string_view indent) {
  std::string lines = variables.empty() ? "" : fmt::format("{}variables:\n", indent);
  for (const auto& [name, variable] : variables) {
    lines += fmt::format("{}  {}: {}\n", indent, YamlText(name),
                         variable.is_text ? ToText(variable.value) : variable.value);
  }
  return lines;
}

std::string ConfigText(const std::optional<std::string>& present, const Conversion& conversion) {
  std::string text = present.value_or("");
  const Value settings = ParseYaml(project::kConfigName, text);
  // Lines cannot be added to a map that is indented or in braces.
  const std::vector<std::string> lines = Split(text, '\n');
  const bool takes_lines = std::ranges::all_of(settings.Members(), [&](const auto& member) {
    return lines.at(member.second.line - 1).starts_with(member.first);
  });
  if (!takes_lines) {
    text.clear();
    for (const auto& [key, value] : settings.Members()) {
      text += fmt::format("{}: {}\n", key, YamlText(value.ToString()));
    }
  }
  text += text.empty() || text.ends_with('\n') ? "" : "\n";
  text += settings["name"].IsAbsent() ? fmt::format("name: {}\n", YamlText(conversion.name)) : "";
  text += settings["warehouse"].IsAbsent() ? "warehouse: warehouse\n" : "";
  text += VariableLines(conversion.variables, "");
  text += conversion.environments.empty() ? "" : "environments:\n";
  for (const auto& [name, variables] : conversion.environments) {
    text += fmt::format("  {}:\n{}", YamlText(name), VariableLines(variables, "    "));
  }
  return text;
}

bool IsBlankProject(storage::Storage& storage, const std::string& folder, const std::string& text) {
  const Value settings = ParseYaml(project::kConfigName, text);
  const auto is_basic = [](const auto& member) {
    return (member.first == "name" || member.first == "warehouse") && member.second.IsScalar();
  };
  return (settings.IsAbsent() || settings.IsMap()) &&
         std::ranges::all_of(settings.Members(), is_basic) &&
         ProjectFolder(storage, folder).Files("models", {".sql"}).empty();
}

[[noreturn]] void FailInTheWay(const std::string& path) {
  throw UsageError(
      "{} exists already, and silt import overwrites nothing. Run it in a new folder, or name one "
      "with --project.",
      path);
}

}  // namespace

std::vector<std::string> WriteProject(storage::Storage& storage, const std::string& destination,
                                      const Conversion& conversion) {
  const auto path_of = [&](std::string_view file) { return storage::JoinPath(destination, file); };
  if (const auto info = storage.Stat(destination); info && !info->is_folder) {
    FailInTheWay(destination);
  }
  std::map<std::string, std::string> files = conversion.files;
  for (const ConvertedModel& model : conversion.models) {
    files[model.file] = model.text;
  }
  const std::string config_path = path_of(project::kConfigName);
  const auto present = storage.ReadIfPresent(config_path);
  if (present && !IsBlankProject(storage, destination, *present)) {
    FailInTheWay(config_path);
  }
  std::vector<std::string> names;
  for (const auto& [file, text] : files) {
    if (storage.Stat(path_of(file))) {
      FailInTheWay(path_of(file));
    }
    names.push_back(file);
  }
  const std::string config = ConfigText(present, conversion);
  for (const auto& [file, text] : files) {
    storage.WriteNew(path_of(file), text);
  }
  if (!present) {
    storage.WriteNew(config_path, config);
  } else if (config != *present) {
    storage.Replace(config_path, config);
  }
  names.emplace_back(project::kConfigName);
  return names;
}

}  // namespace silt::importers
