#pragma once

#include <set>
#include <string>

#include "importers/dbt/project.h"
#include "importers/jinja/interpreter.h"

namespace silt::importers::dbt {

// The output of profiles.yml that is in use.
struct Target {
  std::string name = "dev";
  std::string type = "duckdb";
  std::string database;
  std::string schema = "main";
};

// Runs one resource's Jinja once, among dbt's names. Notes and variables go to the conversion.
class Renderer {
 public:
  struct Mode {
    // False while only config() is sought, when other resources have no names yet.
    bool executes = true;
    bool is_incremental = false;
    // The model that is to be written @this_model, if it is not the resource.
    const Resource* host = nullptr;
  };

  Renderer(const Project& project, const Target& target, const Resource& resource, Mode mode,
           Conversion& conversion);
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;

  // Starts from the declared settings, with the Jinja in them run.
  void Declare(const Settings& declared);
  // Declares the resource's settings and runs its body. Gives SQL.
  std::string Render();
  // The value with the Jinja in its texts run.
  Value Expand(const Value& value, const Place& place);
  // Expands, and fixes any variable.
  std::string Text(const Value& value, const Place& place);
  // Marked text as SQL.
  std::string Sql(std::string_view text);
  // `name` may start with a package. Undefined if there is no such macro.
  Value Macro(const std::string& name);
  Value Relation(const Resource& resource);

  jinja::Interpreter& jinja() { return jinja_; }
  Settings& settings() { return settings_; }
  // What ref() and source() were asked for.
  const std::vector<const Resource*>& reads() const { return reads_; }

 private:
  Value Global(const std::string& name);
  void DefineGlobals();
  void DefineAdapter();
  Value Ref(const Arguments& arguments);
  Value Read(const std::string& name, bool is_source);
  Value Var(const Arguments& arguments);
  Value EnvVar(const Arguments& arguments);
  Value Config(const Arguments& arguments);
  Value Dispatch(const Arguments& arguments);
  Value Settable(Value value, const std::string& name, const Place& place);
  void OnFixed(const jinja::Mark& mark);

  const Project& project_;
  const Target& target_;
  const Resource& resource_;
  Mode mode_;
  Conversion& conversion_;
  jinja::Interpreter jinja_;
  std::map<std::string, Value> globals_;
  Settings settings_;
  std::vector<const Resource*> reads_;
};

// One query that is `first` on a model's first run and `later` afterwards.
std::string MergeRenderings(std::string_view first, std::string_view later);

}  // namespace silt::importers::dbt
