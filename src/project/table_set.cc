#include "project/table_set.h"

#include <fnmatch.h>

#include "base/strings.h"
#include "project/header.h"
#include "table/quarantine.h"

namespace silt::project {
namespace {

// Any name in a database must give one that a table can have here.
std::string AsFolderName(std::string part) {
  std::ranges::replace_if(part, [](char c) { return c == '.' || c == '/' || c == '\\'; }, '_');
  return (part.empty() || part.starts_with('_') ? "t" : "") + part +
         (Lower(part).ends_with(table::kQuarantineSuffix) ? "_" : "");
}

}  // namespace

bool HasWildcard(std::string_view pattern) {
  return pattern.find_first_of("*?[") != std::string_view::npos;
}

bool MatchesName(const std::string& pattern, const std::vector<std::string>& name) {
  const std::vector<std::string> parts = Split(pattern, '.');
  for (size_t i = 1; i <= std::min(parts.size(), name.size()); ++i) {
    const std::string& wanted = parts[parts.size() - i];
    const std::string& part = name[name.size() - i];
    if (!EqualsIgnoreCase(wanted, part) &&
        fnmatch(wanted.c_str(), part.c_str(), FNM_CASEFOLD | FNM_NOESCAPE) != 0) {
      return false;
    }
  }
  return true;
}

std::optional<TableSet> TableSet::Find(const std::string& file, std::string_view text,
                                       const Library& library) {
  if (Lower(text).find("tables") == std::string::npos) {
    return std::nullopt;
  }
  const Clause header = HeaderText::Read(file, text, library).clause;
  const Option* option = header.Find("source");
  if (option == nullptr) {
    return std::nullopt;
  }
  Clause source = ReadNested(*option);
  if (source.Find("tables") == nullptr) {
    source.Refuse({"exclude_tables"}, "without tables");
    return std::nullopt;
  }
  return TableSet(header, std::move(source));
}

TableSet::TableSet(const Clause& header, Clause source)
    : source_(std::move(source)), included_(source_.Find("tables")->Patterns()) {
  const Place& place = source_.Find("tables")->place();
  if (!ContainsIgnoreCase({"CDC", "SNAPSHOT", "TABLE"}, source_.name())) {
    place.Fail(fmt::format("{} has no option tables. CDC, SNAPSHOT and TABLE do.", source_.name()));
  }
  source_.Require("connection", "shop");
  for (const char* name : {"table", "query", "types"}) {
    if (const Option* option = source_.Find(name)) {
      option->place().Fail(fmt::format(
          "{} is for one table, and cannot go with tables. Give that table a model of its own, "
          "which takes the place of the one that this file makes.",
          name));
    }
  }
  if (const Option* excluded = source_.Find("exclude_tables")) {
    excluded_ = excluded->Patterns();
  }
  const Option& name = header.Require("name", "'bronze.{table}'");
  if (!name.value().starts_with('\'') || name.value().find("{table}") == std::string::npos) {
    name.place().Fail(
        "with tables, each table needs a name of its own. Write it in quotes, as in "
        "'bronze.{table}' or '{schema}.{table}'.");
  }
  name_pattern_ = name.Text();
}

bool TableSet::Includes(const ListedTable& table) const {
  const auto brings = [&](const std::string& pattern) {
    const std::vector<std::string> parts = Split(pattern, '.');
    return MatchesName(pattern, table.name) && (parts.size() > 1 || table.is_on_path) &&
           (table.is_ordinary || !HasWildcard(parts.back()));
  };
  const auto matches = [&](const std::string& pattern) { return MatchesName(pattern, table.name); };
  return std::ranges::any_of(included_, brings) && std::ranges::none_of(excluded_, matches);
}

Instance TableSet::InstanceFor(const std::vector<std::string>& table) const {
  Instance instance{.table = table};
  const std::string schema = table.size() > 1 ? table[0] : "main";
  for (const std::string& part : Split(name_pattern_, '.')) {
    instance.name.push_back(
        AsFolderName(ReplaceAll(ReplaceAll(part, "{schema}", schema), "{table}", table.back())));
  }
  return instance;
}

}  // namespace silt::project
