#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/dbt/draft.h"
#include "importers/dbt/names.h"
#include "importers/importers.h"
#include "importers/sql_text.h"

namespace silt::importers {
namespace dbt {
namespace {

void AddHooks(Renderer& renderer, Draft& draft, Conversion& conversion) {
  for (const Setting& hook : renderer.settings().pre_hooks) {
    conversion.List(hook.place, "silt runs nothing before a query, so this pre-hook is left out",
                    "Run it with silt sql, or after the query of a model that comes earlier");
  }
  for (const Setting& hook : std::vector(renderer.settings().post_hooks)) {
    try {
      if (hook.value.text.find("is_incremental") != std::string::npos) {
        throw Unconvertible(hook.place, "it depends on is_incremental()",
                            "Write it after the query, with @IF(@is_incremental, ...)");
      }
      const std::string sql =
          renderer.Sql(renderer.jinja().Show(renderer.Expand(hook.value, hook.place)));
      for (const std::string_view statement : engine::SplitStatements(sql)) {
        if (CanFollowCommit(statement) && draft.properties[0] != "kind VIEW") {
          draft.statements.emplace_back(statement);
        } else {
          conversion.List(hook.place,
                          fmt::format("silt cannot run this {} post-hook here, so it is left out",
                                      Upper(engine::Tokenize(statement)[0].text)),
                          "Check that nothing relies on it");
        }
      }
    } catch (const Unconvertible& error) {
      conversion.List(hook.place, "This post-hook is left out: " + error.note().problem,
                      error.note().remedy);
    }
  }
}

void AddDescriptions(Renderer& renderer, Draft& draft, Conversion& conversion) {
  const Value& properties = draft.resource->properties;
  const std::string& file = draft.resource->properties_file;
  const auto describe = [&](const Value& holder) {
    const Value description = holder["description"];
    try {
      return std::string(Trim(renderer.Text(description, {file, description.line})));
    } catch (const Unconvertible& error) {
      conversion.List(error.note().place,
                      "This description is kept as it is written, since " + error.note().problem,
                      error.note().remedy);
      return description.text;
    }
  };
  const auto list_others = [&](const Value& holder) {
    for (const auto& [key, value] : holder.Members()) {
      const bool is_read = ContainsIgnoreCase({"name", "description", "columns", "tests",
                                               "data_tests", "relation", "quote"},
                                              key) ||
                           (key == "config" && holder.items == properties.items);
      if (!is_read) {
        conversion.List(
            {file, value.line},
            fmt::format("The property {} has no counterpart here, and is left out", key),
            key == "constraints" ? "Write them as audits or constraints of the model"
                                 : "Check that nothing relies on it");
      }
    }
  };
  if (const std::string text = describe(properties); !text.empty()) {
    draft.properties.push_back("description " + engine::QuoteText(text));
  }
  list_others(properties);
  for (const Value& column : properties["columns"].Several()) {
    if (const std::string text = describe(column); !text.empty()) {
      draft.comment += CommentLines(column["name"].ToString() + ": " + text);
    }
    list_others(column);
  }
  std::vector<std::string> tags;
  for (const std::string& tag : renderer.settings().Take("tags").Texts()) {
    if (!ContainsIgnoreCase(tags, engine::QuoteText(tag))) {
      tags.push_back(engine::QuoteText(tag));
    }
  }
  if (!tags.empty()) {
    draft.properties.push_back("tags " + Parenthesize(tags));
  }
}

// A ref() in a comment is dbt's way to state a dependency.
void AddHiddenDependencies(Draft& draft) {
  std::vector<std::string> names;
  for (const Resource* read : draft.reads) {
    if (read->kind != Resource::Kind::kSource && !Mentions(draft.query, read->sql)) {
      names.push_back(read->sql);
    }
  }
  if (!names.empty()) {
    draft.properties.push_back("depends_on " + Parenthesize(names));
  }
}

Draft DraftModel(const Project& project, const Target& target, const Resource& resource,
                 Conversion& conversion) {
  Renderer renderer(project, target, resource, {}, conversion);
  Draft draft{.resource = &resource, .query = Unterminated(renderer.Render())};
  draft.reads = renderer.reads();
  Settings& settings = renderer.settings();
  if (settings.Peek("materialized").text == "incremental") {
    Renderer later(project, target, resource, {.is_incremental = true}, conversion);
    draft.query = MergeRenderings(draft.query, Unterminated(later.Render()));
    std::ranges::copy_if(later.reads(), std::back_inserter(draft.reads), [&](const Resource* read) {
      return std::ranges::count(renderer.reads(), read) == 0;
    });
  }
  if (resource.kind == Resource::Kind::kSeed) {
    MaterializeSeed(project.original, settings, draft, conversion);
  } else if (resource.kind == Resource::Kind::kSnapshot) {
    MaterializeSnapshot(settings, draft, conversion);
  } else {
    Materialize(target, settings, draft, conversion);
  }
  std::erase(draft.reads, &resource);
  AddHiddenDependencies(draft);
  AddHooks(renderer, draft, conversion);
  AddDescriptions(renderer, draft, conversion);
  for (const char* key : {"enabled", "schema", "target_schema", "alias", "event_time"}) {
    settings.Take(key);
  }
  settings.ListUnread(conversion);
  return draft;
}

std::string FileOf(const Resource& resource) {
  const std::string folder = resource.path.substr(0, resource.path.rfind('/') + 1);
  const char* section = resource.kind == Resource::Kind::kSeed ? "seeds/" : "snapshots/";
  return fmt::format("models/{}{}{}.sql", resource.kind == Resource::Kind::kModel ? "" : section,
                     folder, ReplaceAll(resource.name, "/", "_"));
}

}  // namespace

std::string Draft::ToText() const {
  std::vector<std::string> lines = properties;
  if (!audits.empty()) {
    lines.push_back(fmt::format("audits (\n    {}\n  )", Join(audits, ",\n    ")));
  }
  std::string text = fmt::format("{}MODEL (\n  name {},\n  {}\n);\n", comment, resource->sql,
                                 Join(lines, ",\n  "));
  text += query.empty() ? "" : "\n" + Terminated(query) + "\n";
  for (const std::string& statement : statements) {
    text += "\n" + Terminated(statement) + "\n";
  }
  for (const std::string& definition : audit_definitions) {
    text += "\n" + definition + "\n";
  }
  return text;
}

}  // namespace dbt

Conversion ConvertDbt(const ProjectFolder& original, const std::string& destination) {
  using dbt::Resource;
  Conversion conversion;
  dbt::Project project(original, conversion);
  conversion.name = project.name;
  const dbt::Target target = dbt::ReadTarget(project, conversion);
  dbt::NameResources(project, target, destination, conversion);
  std::vector<dbt::Draft> drafts;
  for (const Resource& resource : project.resources) {
    if (resource.kind == Resource::Kind::kTest || resource.kind == Resource::Kind::kSource) {
      continue;
    }
    std::optional<Note> fault = resource.fault;
    if (!resource.is_enabled) {
      fault = {resource.place, "it is disabled", "To keep it, enable it and import again"};
    }
    try {
      if (!fault) {
        drafts.push_back(dbt::DraftModel(project, target, resource, conversion));
      }
    } catch (const Unconvertible& error) {
      fault = error.note();
    } catch (const engine::SqlError& error) {
      fault = {resource.place, error.what(), "Mend its SQL"};
    }
    if (fault) {
      conversion.lost.push_back(
          {resource.is_enabled ? resource.sql : "", resource.place.file, *fault});
    }
  }
  dbt::AddTests(project, target, drafts, conversion);
  for (const dbt::Draft& draft : drafts) {
    const Resource& resource = *draft.resource;
    conversion.Add({resource.sql, resource.place, dbt::FileOf(resource), draft.ToText()});
  }
  return conversion;
}

}  // namespace silt::importers
