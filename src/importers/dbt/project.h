#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "importers/jinja/syntax.h"

// A dbt project as its files state it, before any Jinja is run.
namespace silt::importers::dbt {

struct Setting {
  Value value;
  Place place;
};

// A resource's config. It remembers what was read, so that the rest can be listed.
class Settings {
 public:
  // Hooks and tags add up. Any other key replaces its earlier value.
  void Apply(std::string_view key, const Value& value, const Place& place);
  void ApplyAll(const Value& map, const std::string& file);

  // Undefined if it is not set.
  Value Peek(const std::string& key) const;
  Value Take(const std::string& key);
  bool TakeFlag(const std::string& key, bool fallback);
  Place PlaceOf(const std::string& key, const Place& fallback) const;
  void ListUnread(Conversion& conversion) const;

  std::map<std::string, Setting> entries;
  std::vector<Setting> pre_hooks;
  std::vector<Setting> post_hooks;

 private:
  std::set<std::string> read_;
};

struct Resource {
  enum class Kind : uint8_t { kModel, kSeed, kSnapshot, kTest, kSource };

  Kind kind = Kind::kModel;
  std::string name;  // source.table for a source.
  Place place;
  // Below the folder that dbt_project.yml names.
  std::string path;
  const jinja::Node* body = nullptr;
  // Its entry in a YAML file.
  Value properties;
  std::string properties_file;
  // What dbt_project.yml and that entry give.
  Settings declared;
  std::optional<Note> fault;

  // These are known once config() has run.
  bool is_enabled = true;
  std::string database;
  std::string schema;
  std::string identifier;
  std::string event_time;
  // What stands for it after FROM.
  std::string sql;
};

struct MacroDefinition {
  const jinja::Node* node = nullptr;
  std::string file;
};
using Macros = std::map<std::string, MacroDefinition>;

// Throws a UsageError if there is no dbt_project.yml.
class Project {
 public:
  Project(const ProjectFolder& files, Conversion& conversion);

  const Resource* Find(std::string_view wanted, bool is_source) const;
  // The settings that a section of dbt_project.yml gives to the file at `path`.
  Settings Inherited(const std::string& section, std::string_view path,
                     const std::string& resource) const;

  const ProjectFolder& original;
  Value yaml;
  std::string name;
  // The entry of profiles.yml, if there is one.
  Value profile;
  std::map<std::string, Macros> packages;
  std::map<std::string, std::string> docs;
  std::deque<Resource> resources;

 private:
  std::vector<std::string> Folders(const std::string& key, const std::string& fallback) const;
  const jinja::Node& Parse(const std::string& file, std::string_view text, int line = 1);
  void ReadMacros(const std::string& package, const std::string& folder);
  void ReadDocs(const std::string& file);
  void ReadFolder(Resource::Kind kind, const std::string& folder);
  void ReadProperties(const std::string& file, const std::string& path);
  void Describe(Resource::Kind kind, const Value& entry, const std::string& file,
                const std::string& path);
  void ReadSource(const Value& source, const std::string& file, const std::string& path);
  void ReadPackages();
  void ListTheRest();
  Resource& Add(Resource::Kind kind, const std::string& resource, const Place& place,
                const std::string& path);

  Conversion& conversion_;
  std::deque<jinja::Node> trees_;
};

// Jinja for the macros and generic tests that silt supplies, by package.
const std::map<std::string, std::string_view>& BuiltInMacros();

}  // namespace silt::importers::dbt
