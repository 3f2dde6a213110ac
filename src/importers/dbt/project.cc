#include "importers/dbt/project.h"

#include <algorithm>

#include "base/strings.h"
#include "storage/path.h"

namespace silt::importers::dbt {
namespace {

using ResourceKind = Resource::Kind;

constexpr const char* kProjectFile = "dbt_project.yml";

std::string StemOf(std::string_view path) {
  const std::string_view name = storage::NameOf(path);
  return std::string(name.substr(0, name.rfind('.')));
}

// Without a +, only these keys take a map and yet are no folder.
bool IsSetting(const std::string& key, const Value& value) {
  return key.starts_with('+') || (!value.IsMap() && !value.IsAbsent()) ||
         ContainsIgnoreCase({"column_types", "persist_docs", "meta", "grants", "contract",
                             "quoting", "partition_by", "pre-hook", "post-hook"},
                            key);
}

std::string BelowFolder(const ProjectFolder& original, const std::string& folder,
                        const std::string& file) {
  return storage::Relative(storage::Resolve(original.folder(), folder),
                           storage::Resolve(original.folder(), file));
}

}  // namespace

Project::Project(const ProjectFolder& files, Conversion& conversion)
    : original(files), conversion_(conversion) {
  if (!original.Has(kProjectFile)) {
    throw UsageError("{} is no dbt project. Name the folder that holds {}.", original.folder(),
                     kProjectFile);
  }
  yaml = ParseYaml(kProjectFile, original.Text(kProjectFile));
  if (!yaml["name"].IsText()) {
    throw UsageError("{}:1: the project has no name, which dbt needs. Add one.", kProjectFile);
  }
  name = yaml["name"].text;
  if (original.Has("profiles.yml")) {
    profile = ParseYaml("profiles.yml", original.Text("profiles.yml"))[yaml["profile"].ToString()];
  }
  ReadPackages();
  std::vector<std::string> folders = Folders("macro-paths", "macros");
  for (const std::string& folder : folders) {
    ReadMacros(name, folder);
  }
  const std::map<ResourceKind, std::vector<std::string>> places = {
      {ResourceKind::kModel, Folders("model-paths", "models")},
      {ResourceKind::kSeed, Folders("seed-paths", "seeds")},
      {ResourceKind::kSnapshot, Folders("snapshot-paths", "snapshots")},
      {ResourceKind::kTest, Folders("test-paths", "tests")}};
  for (const auto& [kind, own_folders] : places) {
    for (const std::string& folder : own_folders) {
      ReadFolder(kind, folder);
      folders.push_back(folder);
    }
  }
  std::ranges::copy(yaml["docs-paths"].Texts(), std::back_inserter(folders));
  std::set<std::string> seen;
  for (const std::string& folder : folders) {
    for (const std::string& file : original.Files(folder, {".yml", ".yaml", ".md"})) {
      if (file.ends_with(".md")) {
        ReadDocs(file);
      } else if (seen.insert(file).second) {
        ReadProperties(file, BelowFolder(original, folder, file));
      }
    }
  }
  ListTheRest();
}

std::vector<std::string> Project::Folders(const std::string& key,
                                          const std::string& fallback) const {
  return yaml[key].Or(Value::Text(fallback)).Texts();
}

const jinja::Node& Project::Parse(const std::string& file, std::string_view text, int line) {
  return trees_.emplace_back(jinja::ParseTemplate(text, {file, line}));
}

const Resource* Project::Find(std::string_view wanted, bool is_source) const {
  const Resource* found = nullptr;
  for (const Resource& resource : resources) {
    if (resource.name == wanted && resource.kind != ResourceKind::kTest &&
        (resource.kind == ResourceKind::kSource) == is_source &&
        (found == nullptr || resource.is_enabled)) {
      found = &resource;
    }
  }
  return found;
}

Settings Project::Inherited(const std::string& section, std::string_view path,
                            const std::string& resource) const {
  std::vector<std::string> steps = Split(path, '/');
  steps.back() = name;
  std::ranges::rotate(steps, steps.end() - 1);
  std::ranges::copy(Split(resource, '.'), std::back_inserter(steps));
  Settings settings;
  Value level = section == "tests" ? yaml["data_tests"].Or(yaml[section]) : yaml[section];
  for (size_t depth = 0; level.IsMap(); ++depth) {
    const std::string next = depth < steps.size() ? steps[depth] : "";
    for (const auto& [key, value] : level.Members()) {
      if (key != next && IsSetting(key, value)) {
        settings.Apply(key, value, {kProjectFile, value.line});
      }
    }
    level = level[next];
  }
  return settings;
}

Resource& Project::Add(ResourceKind kind, const std::string& resource, const Place& place,
                       const std::string& path) {
  static const std::map<ResourceKind, std::string> kSections = {
      {ResourceKind::kModel, "models"},
      {ResourceKind::kSeed, "seeds"},
      {ResourceKind::kSnapshot, "snapshots"},
      {ResourceKind::kTest, "tests"},
      {ResourceKind::kSource, "sources"}};
  return resources.emplace_back(
      Resource{.kind = kind,
               .name = resource,
               .place = place,
               .path = path,
               .declared = Inherited(kSections.at(kind), path, resource)});
}

void Project::ReadMacros(const std::string& package, const std::string& folder) {
  for (const std::string& file : original.Files(folder, {".sql"})) {
    try {
      for (const jinja::Node& node : Parse(file, original.Text(file)).children) {
        if (node.kind == jinja::Node::Kind::kMacro) {
          packages[package].try_emplace(node.text, MacroDefinition{&node, file});
        }
      }
    } catch (const Unconvertible& error) {
      conversion_.List(error.note().place,
                       "The macros of this file cannot be read: " + error.note().problem,
                       error.note().remedy);
    }
  }
}

void Project::ReadPackages() {
  for (const auto& [package, text] : BuiltInMacros()) {
    for (const jinja::Node& node : Parse("", text).children) {
      if (node.kind == jinja::Node::Kind::kMacro) {
        packages[package][node.text] = {&node, ""};
      }
    }
  }
  const std::string folder = Folders("packages-install-path", "dbt_packages").at(0);
  for (const std::string& file : original.Files(folder, {kProjectFile})) {
    if (std::ranges::count(BelowFolder(original, folder, file), '/') != 1) {
      continue;
    }
    const Value package = ParseYaml(file, original.Text(file));
    const std::string root = storage::ParentOf(file);
    for (const std::string& macros : package["macro-paths"].Or(Value::Text("macros")).Texts()) {
      ReadMacros(package["name"].ToString(), storage::JoinPath(root, macros));
    }
    if (!original.Files(storage::JoinPath(root, "models"), {".sql"}).empty()) {
      conversion_.List({file}, "The models of this package are left out",
                       "Copy those that you need into the dbt project, and import again");
    }
  }
}

void Project::ReadDocs(const std::string& file) {
  try {
    for (const jinja::Node& node : Parse(file, original.Text(file)).children) {
      if (node.kind == jinja::Node::Kind::kDefinition && node.text.starts_with("docs ")) {
        docs[Split(node.text, ' ')[1]] = Trim(node.children[0].text);
      }
    }
  } catch (const Unconvertible& error) {
    conversion_.List(error.note().place,
                     "The docs of this file cannot be read: " + error.note().problem,
                     error.note().remedy);
  }
}

void Project::ReadFolder(ResourceKind kind, const std::string& folder) {
  if (kind == ResourceKind::kTest) {
    ReadMacros(name, storage::JoinPath(folder, "generic"));
  }
  const std::map<ResourceKind, std::vector<std::string>> endings = {
      {ResourceKind::kModel, {".sql", ".py"}},
      {ResourceKind::kSeed, {".csv"}},
      {ResourceKind::kSnapshot, {".sql"}},
      {ResourceKind::kTest, {".sql"}}};
  for (const std::string& file : original.Files(folder, endings.at(kind))) {
    const std::string path = BelowFolder(original, folder, file);
    if (kind == ResourceKind::kTest &&
        (path.starts_with("generic/") || path.starts_with("fixtures/"))) {
      continue;
    }
    try {
      if (file.ends_with(".py")) {
        throw Unconvertible({file}, "it is a Python model", "Write it as SQL");
      }
      const jinja::Node* body =
          kind == ResourceKind::kSeed ? nullptr : &Parse(file, original.Text(file));
      if (kind != ResourceKind::kSnapshot) {
        Add(kind, StemOf(file), {file}, path).body = body;
        continue;
      }
      for (const jinja::Node& node : body->children) {
        if (node.kind == jinja::Node::Kind::kDefinition) {
          Add(kind, Split(node.text, ' ')[1], {file, node.line}, path).body = node.children.data();
        }
      }
    } catch (const Unconvertible& error) {
      Add(kind, StemOf(file), {file}, path).fault = error.note();
    }
  }
}

void Project::ReadProperties(const std::string& file, const std::string& path) {
  static const std::map<std::string, ResourceKind> kKinds = {{"models", ResourceKind::kModel},
                                                             {"seeds", ResourceKind::kSeed},
                                                             {"snapshots", ResourceKind::kSnapshot},
                                                             {"data_tests", ResourceKind::kTest}};
  for (const auto& [section, entries] : ParseYaml(file, original.Text(file)).Members()) {
    if (section != "sources" && !kKinds.contains(section)) {
      if (section != "version" && section != "macros" && section != "anchors") {
        conversion_.List({file, entries.line},
                         fmt::format("silt has no {}, so they are left out", section),
                         "Keep them in dbt if you need them");
      }
      continue;
    }
    for (const Value& entry : entries.Several()) {
      if (section == "sources") {
        ReadSource(entry, file, path);
      } else {
        Describe(kKinds.at(section), entry, file, path);
      }
    }
  }
}

void Project::Describe(ResourceKind kind, const Value& entry, const std::string& file,
                       const std::string& path) {
  const std::string wanted = entry["name"].ToString();
  if (kind == ResourceKind::kSnapshot && entry["relation"].IsText()) {
    Resource& snapshot = Add(kind, wanted, {file, entry.line}, path);
    try {
      snapshot.body = &Parse(file, "SELECT * FROM {{ " + entry["relation"].text + " }}",
                             entry["relation"].line);
    } catch (const Unconvertible& error) {
      snapshot.fault = error.note();
    }
  }
  const auto found = std::ranges::find_if(resources, [&](const Resource& resource) {
    return resource.kind == kind && resource.name == wanted;
  });
  if (found == resources.end()) {
    conversion_.List({file, entry.line},
                     fmt::format("No file has the name {}, so its settings, tests and versions are "
                                 "left out",
                                 wanted),
                     "Give each entry the name of a file, and import again");
    return;
  }
  found->properties = entry;
  found->properties_file = file;
  found->declared.ApplyAll(entry["config"], file);
}

void Project::ReadSource(const Value& source, const std::string& file, const std::string& path) {
  for (const Value& table : source["tables"].Several()) {
    Resource& resource =
        Add(ResourceKind::kSource, source["name"].ToString() + "." + table["name"].ToString(),
            {file, table.line}, path);
    resource.properties = table;
    resource.properties_file = file;
    Settings& settings = resource.declared;
    settings.Apply("source_name", source["name"], resource.place);
    settings.Apply("name", table["name"], resource.place);
    for (const Value& level : {source, table}) {
      for (const char* key : {"database", "schema", "identifier", "freshness"}) {
        if (level[key].type != Value::Type::kUndefined) {
          settings.Apply(key, level[key], {file, level[key].line});
        }
      }
      for (const Value& map : {level["meta"], level["config"]["meta"], level["config"]}) {
        settings.ApplyAll(map, file);
      }
    }
  }
}

void Project::ListTheRest() {
  for (const char* key : {"on-run-start", "on-run-end"}) {
    if (yaml[key].IsTrue()) {
      conversion_.List({kProjectFile, yaml[key].line},
                       fmt::format("silt has no {}, so these statements are left out", key),
                       "Run them with silt sql, before or after silt run");
    }
  }
  for (const std::string& folder : Folders("analysis-paths", "analyses")) {
    for (const std::string& file : original.Files(folder, {".sql"})) {
      conversion_.List({file}, "This analysis is left out",
                       "Compile it with dbt, and run the result with silt sql -f");
    }
  }
  for (const std::string& folder : Folders("function-paths", "functions")) {
    for (const std::string& file : original.Files(folder, {".sql", ".py"})) {
      conversion_.List({file}, "This function is left out",
                       "Write it as a CREATE MACRO statement in macros/");
    }
  }
}

}  // namespace silt::importers::dbt
