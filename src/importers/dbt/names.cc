#include "importers/dbt/names.h"

#include <filesystem>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/sql_text.h"
#include "storage/path.h"

namespace silt::importers::dbt {
namespace {

// The read of a dbt-duckdb source's files. A relative path now starts at the silt project.
std::string ExternalRead(Renderer& renderer, const Resource& source, const std::string& way_back) {
  std::string location = renderer.jinja().Show(renderer.settings().Peek("external_location"));
  const bool is_old = renderer.settings().Peek("formatter").text == "oldstyle";
  const bool is_template = renderer.settings().Peek("formatter").text == "template";
  std::map<std::string, std::string> fields = {{"schema", source.schema},
                                               {"identifier", source.identifier}};
  for (const auto& [key, setting] : renderer.settings().entries) {
    fields.try_emplace(key, setting.value.ToString());
  }
  for (const auto& [key, value] : fields) {
    const std::string field = is_old ? "%(" + key + ")s" : (is_template ? "${" : "{") + key + "}";
    location = ReplaceAll(location, field, value);
    location = is_template ? ReplaceAll(location, "$" + key, value) : location;
  }
  if (location.find('(') == std::string::npos && !location.starts_with('\'')) {
    location = engine::QuoteText(location);
  }
  const std::vector<engine::Token> tokens = engine::Tokenize(location);
  const engine::Token& path = tokens[tokens.size() > 3 && tokens[1].Is("(") ? 2 : 0];
  const std::string text = path.kind == engine::TokenKind::kString ? path.Value() : "";
  if (!text.empty() && (IsWord("_" + text.substr(0, 1)) || text[0] == '.') &&
      !storage::IsUrl(text)) {
    const auto moved = (std::filesystem::path(way_back) / text).lexically_normal();
    location.replace(path.offset, path.text.size(), engine::QuoteText(moved.string()));
  }
  return renderer.Sql(location);
}

void NameSource(Renderer& renderer, const Target& target, const std::string& way_back,
                Resource& source, Conversion& conversion) {
  const Settings& settings = renderer.settings();
  source.database = settings.Peek("database").Or(Value::Text(target.database)).ToString();
  source.schema = settings.Peek("schema").Or(settings.Peek("source_name")).ToString();
  source.identifier = settings.Peek("identifier").Or(settings.Peek("name")).ToString();
  source.sql =
      (EqualsIgnoreCase(source.database, target.database) ? "" : SqlName(source.database) + ".") +
      SqlName(source.schema) + "." + SqlName(source.identifier);
  if (settings.Peek("external_location").IsTrue()) {
    source.sql = ExternalRead(renderer, source, way_back);
    conversion.List(source.place,
                    fmt::format("The source {} becomes a read of {}", source.name, source.sql),
                    "To load only new files, give its readers a FILES source");
  } else {
    conversion.List(source.place,
                    fmt::format("The source {} is read as the Delta table {} in the warehouse",
                                source.name, source.sql),
                    "Put that table there, or add a model of that name that loads it");
  }
  if (settings.Peek("freshness").IsTrue()) {
    conversion.List(settings.PlaceOf("freshness", source.place),
                    "The freshness of a source is not checked", "Check it with silt sql");
  }
}

void NameModel(Renderer& renderer, const Target& target, Resource& model) {
  const Settings& settings = renderer.settings();
  const Value node = Value::Map();
  node.Set("name", Value::Text(model.name));
  node.Set("version", Value::None());
  node.Set("resource_type", Value::Text(model.kind == Resource::Kind::kModel  ? "model"
                                        : model.kind == Resource::Kind::kSeed ? "seed"
                                                                              : "snapshot"));
  const auto generate = [&](const std::string& part) {
    jinja::Interpreter& jinja = renderer.jinja();
    const Value name = jinja.Call(renderer.Macro("generate_" + part + "_name"),
                                  {{settings.Peek(part).Or(Value::None()), node}});
    return std::string(Trim(jinja.Fix(name).ToString()));
  };
  const Value fixed_schema = settings.Peek("target_schema");
  model.database = target.database;
  model.schema = fixed_schema.IsText() ? fixed_schema.text : generate("schema");
  model.identifier = generate("alias");
  model.sql = SqlName(model.schema) + "." + SqlName(model.identifier);
}

// Stops at the first fault, which the real rendering finds again if it matters.
void SeekConfig(Renderer& renderer, const Resource& resource) {
  try {
    if (resource.body != nullptr) {
      renderer.jinja().Render(*resource.body, resource.place.file);
    }
  } catch (const Unconvertible&) {
    renderer.jinja().set_place(resource.place);
  }
}

}  // namespace

Target ReadTarget(const Project& project, Conversion& conversion) {
  Target target;
  if (!project.profile.IsMap()) {
    conversion.List({"dbt_project.yml", project.yaml["profile"].line},
                    "There is no profiles.yml with this project's profile beside this file, so the "
                    "target is taken for DuckDB with the schema main",
                    "For another, copy profiles.yml there and import again");
    return target;
  }
  const Resource nothing{.place = {"profiles.yml", project.profile.line}};
  Renderer renderer(project, target, nothing, {}, conversion);
  const auto read = [&](const Value& value, const std::string& fallback) {
    try {
      return value.IsAbsent() ? fallback : renderer.Text(value, {"profiles.yml", value.line});
    } catch (const Unconvertible&) {
      conversion.List(
          {"profiles.yml", value.line},
          fmt::format("This setting cannot be worked out, so it is taken for '{}'", fallback),
          "For another value, write that here and import again");
      return fallback;
    }
  };
  target.name = read(project.profile["target"], "default");
  const Value output = project.profile["outputs"][target.name];
  target.type = read(output["type"], target.type);
  target.schema = read(output["schema"].Or(output["dataset"]), target.schema);
  const std::string path = output["path"].ToString();
  const std::string_view file = storage::NameOf(path);
  const std::string stem(file.substr(0, file.find('.')));
  target.database =
      read(output["database"].Or(output["dbname"]).Or(output["catalog"]), IsWord(stem) ? stem : "");
  if (target.type != "duckdb") {
    conversion.List(
        {"profiles.yml", output["type"].line},
        fmt::format("The SQL is written for {}, and silt runs it as DuckDB's, untranslated",
                    target.type),
        "Check the functions and types that differ");
  }
  for (const char* key : {"attach", "extensions", "plugins", "secrets", "settings"}) {
    if (output[key].IsTrue()) {
      conversion.List({"profiles.yml", output[key].line},
                      fmt::format("The profile's {} setting is left out", key),
                      "Check that no model relies on it");
    }
  }
  return target;
}

void NameResources(Project& project, const Target& target, const std::string& destination,
                   Conversion& conversion) {
  const std::string way_back =
      std::filesystem::path(project.original.folder()).lexically_relative(destination).string();
  for (Resource& resource : project.resources) {
    if (resource.kind == Resource::Kind::kTest) {
      continue;
    }
    resource.sql = SqlName(target.schema) + "." + SqlName(resource.name);
    Renderer renderer(project, target, resource, {.executes = false}, conversion);
    try {
      renderer.Declare(resource.declared);
      SeekConfig(renderer, resource);
      resource.is_enabled = renderer.settings().TakeFlag("enabled", true);
      resource.event_time = renderer.settings().Peek("event_time").Or(Value::Text("")).ToString();
      if (resource.kind == Resource::Kind::kSource) {
        NameSource(renderer, target, way_back, resource, conversion);
      } else {
        NameModel(renderer, target, resource);
      }
    } catch (const Unconvertible& error) {
      resource.fault = resource.fault.value_or(error.note());
    } catch (const engine::SqlError& error) {
      resource.fault = {resource.place, error.what(), "Mend it, and import again"};
    }
  }
}

}  // namespace silt::importers::dbt
