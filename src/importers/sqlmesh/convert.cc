#include <algorithm>
#include <span>

#include "base/strings.h"
#include "importers/importers.h"
#include "importers/sql_text.h"
#include "importers/sqlmesh/header.h"
#include "importers/sqlmesh/macros.h"
#include "importers/sqlmesh/statements.h"

namespace silt::importers {
namespace sqlmesh {
namespace {

using Statements = std::span<Statement>;

// Makes a SqlError in the statement Unconvertible.
template <typename Action>
auto Within(const Statement& statement, const Action& action) {
  try {
    return action();
  } catch (const engine::SqlError& error) {
    throw Unconvertible(statement.place, error.what(), "Mend its SQL");
  }
}

// Removes the @DEF statements, and expands the others. Gives the query.
Statement* ExpandAll(Statements statements, MacroExpander& macros, Conversion& conversion) {
  Statement* query = nullptr;
  for (Statement& statement : statements) {
    if (statement.StartsWith("JINJA_QUERY_BEGIN") ||
        statement.StartsWith("JINJA_STATEMENT_BEGIN")) {
      throw Unconvertible(statement.place, "it holds Jinja",
                          "Put the SQL that sqlmesh render gives in its place, with @ macros");
    }
    if (Within(statement, [&] { return macros.Define(statement.sql, statement.place); })) {
      statement.Remove();
    }
    // Such a statement cannot be the query, and so may fail alone.
    const bool is_extra = query != nullptr || !(statement.IsQuery() || statement.StartsWith("@"));
    try {
      statement.sql =
          Within(statement, [&] { return macros.Expand(statement.sql, statement.place); });
    } catch (const Unconvertible& error) {
      if (!is_extra) {
        throw;
      }
      conversion.List(error.note().place, "This statement is left out: " + error.note().problem,
                      error.note().remedy);
      statement.Remove();
    }
    query = query == nullptr && statement.IsQuery() ? &statement : query;
  }
  return query;
}

// The statements are an AUDIT header and what follows it. Removes them if it cannot be converted.
bool ConvertAudit(Statements statements, Surroundings& around) {
  Statement& first = statements[0];
  std::string name;
  try {
    ClauseText header = Within(first, [&] { return ClauseText(first.sql, first.place); });
    name = header.Find("name") == nullptr ? "" : WordOf(*header.Find("name"));
    for (const char* flag : {"standalone", "skip"}) {
      if (const auto property = header.Take(flag); property && WordOf(*property) == "true") {
        throw Unconvertible(property->place, fmt::format("silt's audits have no {}", flag),
                            "To run it, make it a plain audit of one model");
      }
    }
    if (const auto* dialect = header.Find("dialect");
        dialect != nullptr && WordOf(*dialect) == "duckdb") {
      header.Take("dialect");
    }
    MacroExpander macros(around.config.lists, true, around.conversion);
    if (ExpandAll(statements.subspan(1), macros, around.conversion) == nullptr) {
      throw Unconvertible(first.place, "it has no query", "Add one");
    }
    for (ClauseText::Property& property : header.properties()) {
      if (!ContainsIgnoreCase({"name", "blocking", "defaults"}, property.name)) {
        LeaveOut(property, around.conversion);
      }
    }
    first.sql = header.ToText();
    return true;
  } catch (const Unconvertible& error) {
    around.lost_audits.insert(name);
    const std::string copy = "unconverted/" + first.place.file;
    around.conversion.files[copy] = around.original.Bytes(first.place.file);
    around.conversion.List(
        error.note().place,
        fmt::format("The audit {} is not converted: {}", name, error.note().problem),
        fmt::format("{}. Its file is copied to {}", error.note().remedy, copy));
    std::ranges::for_each(statements, &Statement::Remove);
    return false;
  }
}

// Gives how many were converted.
int ConvertAudits(Statements statements, Surroundings& around) {
  const auto is_header = [](const Statement& each) { return each.StartsWith("AUDIT ("); };
  int count = 0;
  for (auto first = std::ranges::find_if(statements, is_header); first != statements.end();) {
    const auto last = std::find_if(first + 1, statements.end(), is_header);
    count += ConvertAudit({first, last}, around) ? 1 : 0;
    first = last;
  }
  return count;
}

// Leaves the statements that silt can run after the commit.
void SiftStatements(Statements statements, const Statement* query, bool is_view,
                    Conversion& conversion) {
  bool is_before = query != nullptr;
  bool is_virtual = false;
  for (Statement& statement : statements) {
    is_before = is_before && &statement != query;
    if (statement.sql.empty() || &statement == query) {
      continue;
    }
    if (engine::TokenReader reader(statement.sql);
        reader.Accept("@ IF (") && reader.Peek().text == "'evaluating'" && reader.Peek(1).Is("=") &&
        reader.Peek(2).text == "'evaluating'" && reader.Peek(3).Is(",")) {
      const size_t start = reader.Peek(4).offset;
      statement.sql = Trim(statement.sql.substr(start, statement.sql.size() - start - 1));
    }
    is_virtual = is_virtual || statement.StartsWith("ON_VIRTUAL_UPDATE_BEGIN");
    const bool stays = !is_before && !is_virtual && !is_view && CanFollowCommit(statement.sql);
    is_virtual = is_virtual && !statement.StartsWith("ON_VIRTUAL_UPDATE_END");
    if (stays) {
      continue;
    }
    if (is_before) {
      conversion.List(statement.place,
                      "silt runs nothing before a query, so this statement is left out",
                      "Run it with silt sql, or after the query of a model that comes earlier");
    } else {
      conversion.List(statement.place, "silt cannot run this statement here, so it is left out",
                      "Check that nothing relies on it");
    }
    statement.Remove();
  }
}

bool HasIntervalMacro(std::string_view sql) {
  for (size_t at = sql.find('@'); at != std::string_view::npos; at = sql.find('@', at + 1)) {
    const std::string_view rest = sql.substr(at + (sql.substr(at).starts_with("@{") ? 2 : 1));
    size_t length = 0;
    while (length < rest.size() && IsWord(rest.substr(0, length + 1))) {
      ++length;
    }
    if (IsIntervalMacro(rest.substr(0, length))) {
      return true;
    }
  }
  return false;
}

// The SQL without its comments.
std::string CodeOf(const Statement* query) {
  std::string code;
  for (const engine::Token& token :
       engine::Tokenize(query == nullptr ? "" : std::string_view(query->sql))) {
    code.append(token.text).append(token.IsAny({"@", "{"}) ? "" : " ");
  }
  return code;
}

void ListExternal(const Place& place, const std::string& name, Conversion& conversion) {
  conversion.List(
      place,
      fmt::format("The external model {} is read as the Delta table of that name in the "
                  "warehouse, without its audits",
                  name),
      "Put that table there, or add a model of that name that loads it");
}

// Sets `name` as soon as it is known.
void ConvertModel(const std::string& file, Surroundings around, std::string& name) {
  std::vector<Statement> statements = ReadStatements(around.original, file);
  Statement& first = statements[0];
  if (!first.StartsWith("MODEL (")) {
    throw Unconvertible(first.place, "it has no MODEL header", "Add one");
  }
  ClauseText header = Within(first, [&] { return ClauseText(first.sql, first.place); });
  if (const auto* blueprints = header.Find("blueprints")) {
    throw Unconvertible(blueprints->place, "silt has no blueprints", "Write a file for each model");
  }
  if (header.Find("name") == nullptr) {
    // As SQLMesh's infer_names does.
    const std::vector<std::string> steps = Split(file.substr(0, file.rfind('.')), '/');
    header.Add("name", SqlName(steps[steps.size() - 2]) + "." + SqlName(steps.back()), first.place);
  }
  MacroExpander macros(around.config.lists, false, around.conversion);
  const auto expand = [&](ClauseText::Property& property) {
    property.value = Within(first, [&] { return macros.Expand(property.value, property.place); });
  };
  expand(*header.Find("name"));
  name = header.Find("name")->value;
  name = name.starts_with('\'') ? engine::Tokenize(name)[0].Value() : name;
  if (const auto* kind = header.Find("kind"); kind != nullptr && WordOf(*kind) == "external") {
    ListExternal(first.place, name, around.conversion);
    return;
  }
  const Statements body(statements.begin() + 1,
                        std::ranges::find_if(statements, [](const Statement& each) {
                          return each.StartsWith("AUDIT (");
                        }));
  const Statement* query = ExpandAll(body, macros, around.conversion);
  for (ClauseText::Property& property : header.properties()) {
    if (property.name != "name") {
      expand(property);
    }
  }
  ConvertAudits(statements, around);
  const std::string kind =
      Within(first, [&] { return ConvertHeader(header, HasIntervalMacro(CodeOf(query)), around); });
  if (query == nullptr && kind != "SEED") {
    throw Unconvertible(first.place, "it has no query", "Add one");
  }
  SiftStatements(body, query, kind == "VIEW", around.conversion);
  first.sql = header.ToText();
  first.end = first.end.empty() ? ";" : first.end;
  around.conversion.Add({name, first.place, file, JoinStatements(statements)});
}

// The name in @model("a.b", ...), if it is written so.
std::string PythonModelName(const std::string& code) {
  const size_t start = code.find_first_of("\"'", code.find("@model("));
  const size_t end = start == std::string::npos ? start : code.find(code[start], start + 1);
  const std::string name = end == std::string::npos ? "" : code.substr(start + 1, end - start - 1);
  return std::ranges::all_of(Split(name, '.'), IsWord) ? name : "";
}

void TakeOtherFiles(const ProjectFolder& original, Conversion& conversion) {
  const std::map<std::string, std::pair<std::string, std::string>> folders = {
      {"macros",
       {"These Python or Jinja macros are", "Write those in use as CREATE MACRO in macros/"}},
      {"metrics", {"These metrics are", "Write those in use as views"}},
      {"signals", {"These signals are", "Let the scheduler that starts silt run wait for them"}},
      {"materializations", {"This materialization is", "Choose the nearest of silt's kinds"}},
      {"linter", {"These linter rules are", "See silt check"}}};
  for (const auto& [folder, texts] : folders) {
    for (const std::string& file : original.Files(folder, {".py", ".sql", ".yaml", ".yml"})) {
      if (!Trim(original.Text(file)).empty()) {
        conversion.List({file}, texts.first + " left out", texts.second);
      }
    }
  }
  for (const std::string& file : original.Files("tests", {".yaml", ".yml", ".csv"})) {
    conversion.files[file] = original.Bytes(file);
  }
  std::vector<std::string> files = original.Files("external_models", {".yaml", ".yml"});
  files.insert(files.end(), {"external_models.yaml", "schema.yaml"});
  for (const std::string& file : files) {
    for (const Value& entry :
         (original.Has(file) ? ParseYaml(file, original.Text(file)) : Value()).Several()) {
      ListExternal({file, entry.line}, entry["name"].ToString(), conversion);
    }
  }
}

// Every project with a gateway has @gateway, but few use it.
void DropUnusedGateway(Conversion& conversion) {
  const auto uses = [](const std::string& text) {
    return Lower(text).find("gateway") != std::string::npos;
  };
  if (std::ranges::none_of(conversion.models, uses, &ConvertedModel::text) &&
      std::ranges::none_of(std::views::values(conversion.files), uses)) {
    conversion.variables.erase("gateway");
    for (auto& [name, variables] : conversion.environments) {
      variables.erase("gateway");
    }
  }
}

}  // namespace
}  // namespace sqlmesh

Conversion ConvertSqlmesh(const ProjectFolder& original) {
  Conversion conversion;
  const sqlmesh::Config config = sqlmesh::ReadConfig(original, conversion);
  sqlmesh::Surroundings around{original, config, conversion};
  for (const std::string& file : original.Files("audits", {".sql"})) {
    try {
      std::vector<sqlmesh::Statement> statements = sqlmesh::ReadStatements(original, file);
      if (sqlmesh::ConvertAudits(statements, around) > 0) {
        conversion.files[file] = sqlmesh::JoinStatements(statements);
      }
    } catch (const Unconvertible& error) {
      conversion.List(error.note().place, "These audits are left out: " + error.note().problem,
                      error.note().remedy);
    }
  }
  for (const std::string& file : original.Files("models", {".sql", ".py"})) {
    const std::string text = original.Text(file);
    std::string name;
    try {
      if (Trim(text).empty()) {
        continue;
      }
      if (file.ends_with(".py")) {
        name = sqlmesh::PythonModelName(text);
        throw Unconvertible({file}, "it is a Python model", "Write it as SQL");
      }
      sqlmesh::ConvertModel(file, around, name);
    } catch (const Unconvertible& error) {
      conversion.lost.push_back({name, file, error.note()});
    } catch (const engine::SqlError& error) {
      conversion.lost.push_back({"", file, {{file}, error.what(), "Mend its SQL"}});
    }
  }
  sqlmesh::TakeOtherFiles(original, conversion);
  sqlmesh::DropUnusedGateway(conversion);
  return conversion;
}

}  // namespace silt::importers
