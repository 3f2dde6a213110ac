#include "importers/dbt/renderer.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/sql_text.h"

namespace silt::importers::dbt {
namespace {

Value Constant(const std::string& name, const Value& result) {
  return Value::Object(name, [result](const Arguments& /*arguments*/) { return result; });
}

}  // namespace

Renderer::Renderer(const Project& project, const Target& target, const Resource& resource,
                   Mode mode, Conversion& conversion)
    : project_(project),
      target_(target),
      resource_(resource),
      mode_(mode),
      conversion_(conversion),
      jinja_(std::bind_front(&Renderer::Global, this), std::bind_front(&Renderer::OnFixed, this)) {
  jinja_.set_place(resource.place);
  DefineGlobals();
  DefineAdapter();
}

void Renderer::DefineGlobals() {
  const auto define = [&](const std::string& name, Value::Function call) {
    globals_[name] = Value::Object(name, std::move(call));
  };
  const auto text = [this](const Value& value) { return jinja_.Fix(value).ToString(); };
  define("ref", std::bind_front(&Renderer::Ref, this));
  define("var", std::bind_front(&Renderer::Var, this));
  define("env_var", std::bind_front(&Renderer::EnvVar, this));
  define("config", std::bind_front(&Renderer::Config, this));
  define("source", [=, this](const Arguments& given) {
    return Read(text(given.Get(0, "source_name")) + "." + text(given.Get(1, "table_name")), true);
  });
  define("return", [this](const Arguments& given) -> Value { jinja_.Return(given.Get(0)); });
  define("is_incremental",
         [this](const Arguments& /*given*/) { return Value::Bool(mode_.is_incremental); });
  define("doc", [=, this](const Arguments& given) {
    const std::string name = text(given.Get(1).Or(given.Get(0)));
    if (!project_.docs.contains(name)) {
      jinja_.Fail(fmt::format("there is no docs block {}", name), "Write the text in its place");
    }
    return Value::Text(project_.docs.at(name));
  });
  const Value get = Value::Object("get", [=, this](const Arguments& given) {
    return settings_.Peek(text(given.Get(0))).Or(given.Get(1, "default").Or(Value::None()));
  });
  globals_["config"].Set("get", get);
  globals_["config"].Set("require", get);
  define("exceptions", nullptr);
  globals_["exceptions"].Set("warn", Constant("warn", Value::Text("")));
  globals_["exceptions"].Set(
      "raise_compiler_error", Value::Object("raise", [=, this](const Arguments& given) -> Value {
        jinja_.Fail("its Jinja raises the error: " + text(given.Get(0, "msg")), "Mend the cause");
      }));
  globals_["log"] = globals_["print"] = Constant("log", Value::Text(""));
  globals_["execute"] = Value::Bool(mode_.executes);
  globals_["project_name"] = Value::Text(project_.name);
  define("model", nullptr);
  globals_["model"].Set("name", Value::Text(resource_.name));
  Value started = Value::Text("the start of the run");
  started.variable = "execution_tstz";
  started.is_unknown = true;
  globals_["run_started_at"] = started;
}

void Renderer::DefineAdapter() {
  const Value target = globals_["target"] = Value::Object("target");
  Value name = Value::Text(target_.name);
  name.variable = "target_name";
  target.Set("name", name);
  target.Set("schema", Value::Text(target_.schema));
  target.Set("database", Value::Text(target_.database));
  // Whatever the profile says, the SQL will run in DuckDB.
  target.Set("type", Value::Text("duckdb"));
  const Value adapter = globals_["adapter"] = Value::Object("adapter");
  adapter.Set("type", Constant("type", target["type"]));
  adapter.Set("dispatch", Value::Object("dispatch", std::bind_front(&Renderer::Dispatch, this)));
  adapter.Set("quote", Value::Object("quote", [this](const Arguments& given) {
                return Value::Text(engine::QuoteName(jinja_.Fix(given.Get(0)).ToString()));
              }));
}

Value Renderer::Global(const std::string& name) {
  if (globals_.contains(name)) {
    return globals_[name];
  }
  if (name == "this") {
    return Relation(mode_.host != nullptr ? *mode_.host : resource_);
  }
  if (const Value macro = Macro(name); macro.call) {
    return macro;
  }
  if (project_.packages.contains(name)) {
    const Value package = globals_[name] = Value::Map();
    for (const auto& [member, definition] : project_.packages.at(name)) {
      package.Set(member, jinja_.Macro(*definition.node, definition.file));
    }
    return package;
  }
  if (ContainsIgnoreCase({"run_query", "statement", "load_result", "load_relation"}, name)) {
    jinja_.Fail(fmt::format("{} asks the database while the SQL is being written", name),
                "Write it as a subquery, a PIVOT or COLUMNS(...)");
  }
  if (ContainsIgnoreCase(
          {"flags", "graph", "modules", "api", "builtins", "invocation_id", "invocation_args_dict",
           "selected_resources", "dbt_version", "schema", "database", "should_full_refresh"},
          name)) {
    jinja_.Fail(fmt::format("{} has no counterpart in silt", name));
  }
  return Value::Undefined(name);
}

Value Renderer::Macro(const std::string& name) {
  const std::vector<std::string> parts = Split(name, '.');
  std::vector<std::string> order = {parts[0]};
  if (parts.size() == 1) {
    order = {project_.name, "dbt"};
    std::ranges::copy(std::views::keys(project_.packages), std::back_inserter(order));
  }
  for (const std::string& package : order) {
    const auto macros = project_.packages.find(package);
    if (macros == project_.packages.end() || !macros->second.contains(parts.back())) {
      continue;
    }
    // A package's macros call each other without its name, but silt's stand-ins never do.
    const MacroDefinition& definition = macros->second.at(parts.back());
    if (parts.size() > 1 || package == "dbt" || !definition.file.empty()) {
      return jinja_.Macro(*definition.node, definition.file);
    }
  }
  return Value::Undefined(name);
}

Value Renderer::Dispatch(const Arguments& arguments) {
  const std::string name = arguments.Get(0, "macro_name").ToString();
  const Value package = arguments.Get(1, "macro_namespace");
  const std::string prefix = package.IsText() ? package.text + "." : "";
  return Macro(prefix + "duckdb__" + name)
      .Or(Macro(prefix + "default__" + name))
      .Or(Macro("dbt." + name))
      .Or(Value::Undefined("default__" + name));
}

Value Renderer::Relation(const Resource& resource) {
  Value relation = Value::Object(resource.sql);
  if (&resource == (mode_.host != nullptr ? mode_.host : &resource_)) {
    relation.variable = "this_model";
  }
  relation.Set("name", Value::Text(resource.identifier));
  relation.Set("identifier", relation["name"]);
  relation.Set("table", relation["name"]);
  relation.Set("schema", Value::Text(resource.schema));
  relation.Set("database", Value::Text(resource.database));
  relation.Set("is_cte", Value::Bool(false));
  // dbt_utils knows a relation by this.
  const Value metadata = Value::Map();
  metadata.Set("type", Value::Text("Relation"));
  relation.Set("get", Constant("get", metadata));
  relation.Set("render", Constant("render", Value::Text(jinja_.Show(relation))));
  return relation;
}

Value Renderer::Read(const std::string& name, bool is_source) {
  if (!mode_.executes) {
    return Relation(resource_);
  }
  const Resource* found = project_.Find(name, is_source);
  if (found == nullptr || !found->is_enabled) {
    jinja_.Fail(fmt::format("the project has no {}{} {}", found == nullptr ? "" : "enabled ",
                            is_source ? "source" : "model", name),
                "Mend the name, or write the table's name in its place");
  }
  if (found->kind == Resource::Kind::kSource && found->fault) {
    jinja_.Fail(fmt::format("its source {} cannot be named: {}", name, found->fault->problem),
                found->fault->remedy);
  }
  if (std::ranges::count(reads_, found) == 0) {
    reads_.push_back(found);
  }
  Value relation = Relation(*found);
  if (settings_.Peek("incremental_strategy").text == "microbatch" && !found->event_time.empty()) {
    relation.text =
        fmt::format("(SELECT * FROM {0} WHERE {1} >= @interval_start AND {1} < @interval_end)",
                    relation.text, found->event_time);
  }
  return relation;
}

Value Renderer::Ref(const Arguments& arguments) {
  const Value version = arguments.named["v"].Or(arguments.named["version"]);
  const std::string first = jinja_.Fix(arguments.Get(0)).ToString();
  const std::string second = jinja_.Fix(arguments.Get(1)).ToString();
  const std::string name =
      second.empty() ? first : (first == project_.name ? "" : first + ".") + second;
  return Read(name + (version.IsAbsent() ? "" : "_v" + jinja_.Fix(version).ToString()), false);
}

Value Renderer::Settable(Value value, const std::string& name, const Place& place) {
  if (!value.IsScalar() || !value.variable.empty() || !IsWord(name)) {
    return value;
  }
  value = jinja_.Fix(value);
  value.variable = (IsSiltMacro(name) ? "var_" : "") + Lower(name);
  if (IsSiltMacro(name)) {
    conversion_.ListOnce(place,
                         fmt::format("@{} has a meaning of its own in silt, so the variable is "
                                     "called {}",
                                     name, value.variable),
                         "Set it under that name in silt.yaml");
  }
  return value;
}

Value Renderer::Var(const Arguments& arguments) {
  const std::string name = jinja_.Fix(arguments.Get(0, "name")).ToString();
  const Value variables = project_.yaml["vars"];
  Value value = variables[project_.name][name].Or(variables[name]);
  const Place place = value.IsAbsent() ? jinja_.place() : Place{"dbt_project.yml", value.line};
  if (value.type == Value::Type::kUndefined) {
    value = arguments.Get(1, "default");
  } else if (value.IsText()) {
    value = Expand(value, place);
  }
  if (value.type == Value::Type::kUndefined) {
    jinja_.Fail(fmt::format("the variable {} has no value", name),
                "Give it one under vars in dbt_project.yml, and import again");
  }
  if (value.IsList() || value.IsMap()) {
    conversion_.List(
        place, fmt::format("A silt variable holds one value, so {} is built into the SQL", name),
        "To change it, edit the models that use it");
  }
  return Settable(value, name, place);
}

// The environment is never read, since it may hold secrets.
Value Renderer::EnvVar(const Arguments& arguments) {
  const std::string name = jinja_.Fix(arguments.Get(0, "var")).ToString();
  if (const Value fallback = arguments.Get(1, "default"); !fallback.IsAbsent()) {
    conversion_.List(
        jinja_.place(),
        fmt::format("The default of the environment variable {} is taken for its value", name),
        fmt::format("To read the environment, set the variable to '${{{}}}' in silt.yaml", name));
    return Settable(fallback, name, jinja_.place());
  }
  Value value = Settable(Value::Text("${" + name + "}"), name, jinja_.place());
  value.is_unknown = true;
  if (value.variable.empty()) {
    OnFixed(jinja::Mark::Of(value, jinja_.place().line));
  }
  return value;
}

Value Renderer::Config(const Arguments& arguments) {
  for (const auto& [key, value] : arguments.Get(0).Members()) {
    settings_.Apply(key, jinja_.Fix(value), jinja_.place());
  }
  for (const auto& [key, value] : arguments.named.Members()) {
    const Place place{jinja_.place().file, jinja_.in_macro() ? jinja_.place().line : value.line};
    settings_.Apply(key, key.ends_with("_hook") ? value : jinja_.Fix(value), place);
  }
  return Value::Text("");
}

void Renderer::OnFixed(const jinja::Mark& mark) {
  const Place place{jinja_.place().file, mark.line};
  if (mark.kind == jinja::Mark::Kind::kUnknown) {
    throw Unconvertible(place, fmt::format("the text of its SQL depends on {}", mark.text),
                        "Use that only inside a 'string', or give env_var() a default");
  }
  const bool is_internal = mark.variable == "this_model" ||
                           mark.variable == "surrogate_key_treat_nulls_as_empty_strings";
  if (!is_internal) {
    conversion_.List(place,
                     fmt::format("The variable {} is more than a value here, so its present value "
                                 "is built in",
                                 mark.variable),
                     "To change it, edit the model, or use @IF or @{name} there");
  }
}

Value Renderer::Expand(const Value& value, const Place& place) {
  if (value.IsText() && value.text.find('{') != std::string::npos && value.variable.empty()) {
    return jinja_.Expand(value.text, place);
  }
  if (!value.IsList() && !value.IsMap()) {
    return value;
  }
  Value expanded = value;
  expanded.items = Value::List(*value.items).items;
  for (Value& item : *expanded.items) {
    item = Expand(item, place);
  }
  return expanded;
}

std::string Renderer::Text(const Value& value, const Place& place) {
  return value.IsAbsent() ? "" : jinja_.Fix(Expand(value, place)).ToString();
}

std::string Renderer::Sql(std::string_view text) {
  return jinja::PlaceMarks(text, conversion_.variables, std::bind_front(&Renderer::OnFixed, this));
}

void Renderer::Declare(const Settings& declared) {
  settings_ = declared;
  for (auto& [key, setting] : settings_.entries) {
    // These end up in SQL, where their variables can stay settable.
    const bool is_sql = key == "external_location" || key == "where";
    setting.value = Expand(setting.value, setting.place);
    setting.value = is_sql ? setting.value : jinja_.Fix(setting.value);
  }
  jinja_.set_place(resource_.place);
}

std::string Renderer::Render() {
  Declare(resource_.declared);
  return resource_.body == nullptr ? "" : Sql(jinja_.Render(*resource_.body, resource_.place.file));
}

}  // namespace silt::importers::dbt
