#include "importers/sqlmesh/config.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/jinja/interpreter.h"
#include "importers/sql_text.h"
#include "storage/path.h"

namespace silt::importers::sqlmesh {
namespace {

// The file is Jinja before it is YAML. These stand for ${ and }, which YAML could take for a map.
constexpr std::string_view kEnvironmentStart = "silt_environment_start_";
constexpr std::string_view kEnvironmentEnd = "_silt_environment_end";

std::string RenderConfig(const ProjectFolder& original, const std::string& file,
                         std::set<int>& lines_with_defaults) {
  std::optional<jinja::Interpreter> jinja;
  const auto env_var = [&](const Arguments& given) {
    if (const Value fallback = given.Get(1, "default"); !fallback.IsAbsent()) {
      lines_with_defaults.insert(jinja->place().line);
      return fallback;
    }
    return Value::Text(
        fmt::format("{}{}{}", kEnvironmentStart, given.Get(0, "name").ToString(), kEnvironmentEnd));
  };
  const auto globals = [&](const std::string& name) {
    if (name == "user") {
      return Value::Object(name,
                           [&](const Arguments&) { return env_var({{Value::Text("USER")}}); });
    }
    return name == "env_var" ? Value::Object(name, env_var) : Value::Undefined(name);
  };
  const jinja::OnFixed ignore = [](const jinja::Mark& /*mark*/) {};
  jinja.emplace(globals, ignore);
  try {
    const jinja::Node tree = jinja::ParseTemplate(original.Text(file), {file});
    return jinja::WithoutMarks(jinja->Render(tree, file), ignore);
  } catch (const Unconvertible& error) {
    // The cause could quote a password.
    throw UsageError("{}: silt cannot run this Jinja. Write its result instead, and import again.",
                     error.note().place.ToString());
  }
}

class VariableReader {
 public:
  VariableReader(Config& config, const std::set<int>& lines_with_defaults, Conversion& conversion)
      : config_(config), lines_with_defaults_(lines_with_defaults), conversion_(conversion) {}

  void Read(const Value& map, Variables& variables) {
    for (const auto& [key, value] : map.Members()) {
      const std::string name = Lower(key);
      const Place place{config_.file, value.line};
      if (lines_with_defaults_.contains(value.line)) {
        conversion_.List(place,
                         fmt::format("{} takes the default of its environment variable", name),
                         "To read the environment, set it to '${NAME}' in silt.yaml");
      }
      if (value.IsScalar() && !IsSiltMacro(name)) {
        const std::string text = ReplaceAll(value.ToString(), kEnvironmentStart, "${");
        variables[name] = {value.IsText() ? ReplaceAll(text, kEnvironmentEnd, "}") : Lower(text),
                           value.IsText()};
      } else if (value.IsList() && &variables == &conversion_.variables) {
        AddList(name, value);
        conversion_.List(
            place,
            fmt::format("A silt variable holds one value, so {} is built into the SQL", name),
            "To change it, edit the models that use it");
      } else {
        conversion_.List(place, fmt::format("The variable {} is left out", name),
                         "Give it one value, under a name that is not one of silt's macros");
      }
    }
  }

 private:
  void AddList(const std::string& name, const Value& list) {
    std::vector<std::string> items;
    for (const Value& item : *list.items) {
      items.push_back(item.IsNumber() ? item.ToString() : engine::QuoteText(item.ToString()));
    }
    config_.lists[name] = "[" + Join(items, ", ") + "]";
  }

  Config& config_;
  const std::set<int>& lines_with_defaults_;
  Conversion& conversion_;
};

void ListOtherSettings(const Value& yaml, const std::string& file, Conversion& conversion) {
  for (const auto& [key, value] : yaml.Members()) {
    if (!ContainsIgnoreCase({"project", "variables", "gateways", "default_gateway",
                             "model_defaults", "disable_anonymized_analytics"},
                            key)) {
      conversion.List({file, value.line},
                      fmt::format("The setting {} has no counterpart, and is left out", key),
                      "Check that nothing relies on it");
    }
  }
  if (yaml["gateways"].IsTrue()) {
    conversion.List({file, yaml["gateways"].line},
                    "The gateways' connections, tables and state are left out, so every model "
                    "starts afresh",
                    "Set warehouse in silt.yaml, and keep any history that cannot be rebuilt");
  }
}

}  // namespace

Config ReadConfig(const ProjectFolder& original, Conversion& conversion) {
  Config config;
  for (const char* file :
       {"config.py", "sqlmesh.yml", "sqlmesh.yaml", "config.yml", "config.yaml"}) {
    config.file = original.Has(file) ? file : config.file;
  }
  conversion.name = storage::NameOf(original.folder());
  std::set<int> lines_with_defaults;
  const Value yaml =
      config.file.empty() || config.file == "config.py"
          ? Value()
          : ParseYaml(config.file, RenderConfig(original, config.file, lines_with_defaults));
  if (config.file.empty() ||
      (!yaml["model_defaults"].IsMap() && original.Files("models", {".sql", ".py"}).empty())) {
    throw UsageError(
        "{} is no SQLMesh project. Name the folder that holds config.yaml and models/.",
        original.folder());
  }
  if (original.Has("config.py")) {
    conversion.List({"config.py"}, "silt cannot read Python, so the settings here are left out",
                    "Put model_defaults and variables in a config.yaml, and import again");
  }
  conversion.name = yaml["project"].Or(Value::Text(conversion.name)).ToString();
  config.model_defaults = yaml["model_defaults"];
  ListOtherSettings(yaml, config.file, conversion);

  VariableReader reader(config, lines_with_defaults, conversion);
  reader.Read(yaml["variables"], conversion.variables);
  const Variables common = conversion.variables;
  const auto gateways = yaml["gateways"].Members();
  const std::string chosen =
      yaml["default_gateway"].Or(Value::Text(gateways.empty() ? "" : gateways[0].first)).ToString();
  for (const auto& [name, gateway] : gateways) {
    if (EqualsIgnoreCase(name, chosen)) {
      reader.Read(gateway["variables"], conversion.variables);
      conversion.variables["gateway"] = {Lower(name)};
    }
  }
  for (const auto& [name, gateway] : gateways) {
    if (!EqualsIgnoreCase(name, chosen)) {
      // An environment starts from the default gateway's values, and a gateway does not.
      Variables& variables = conversion.environments[name] = common;
      std::erase_if(variables, [&](const auto& entry) {
        return conversion.variables.at(entry.first) == entry.second;
      });
      reader.Read(gateway["variables"], variables);
      variables["gateway"] = {Lower(name)};
    }
  }
  return config;
}

}  // namespace silt::importers::sqlmesh
