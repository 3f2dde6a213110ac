#include "project/table_set.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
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

bool IsOfMessages(const Clause& source) {
  return source.name() == "KAFKA" || source.name() == "KINESIS";
}

bool NamesEachTable(const Option* name) {
  return name != nullptr && name->value().starts_with('\'') &&
         name->value().find("{table}") != std::string::npos;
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
  if (Lower(text).find("tables") == std::string::npos &&
      text.find("{table}") == std::string::npos) {
    return std::nullopt;
  }
  const Clause header = HeaderText::Read(file, text, library).clause;
  const Option* option = header.Find("source");
  if (option == nullptr) {
    return std::nullopt;
  }
  Clause source = ReadNested(*option);
  if (source.Find("tables") == nullptr &&
      !(IsOfMessages(source) && NamesEachTable(header.Find("name")))) {
    source.Refuse({"exclude_tables"}, "without tables");
    return std::nullopt;
  }
  return TableSet(header, std::move(source));
}

TableSet::TableSet(const Clause& header, Clause source) : source_(std::move(source)) {
  if (const Option* tables = source_.Find("tables")) {
    included_ = tables->Patterns();
    if (!reads_events() && !ContainsIgnoreCase({"CDC", "SNAPSHOT", "TABLE"}, source_.name())) {
      tables->place().Fail(fmt::format(
          "{} has no option tables. CDC, SNAPSHOT, TABLE, KAFKA and KINESIS do.", source_.name()));
    }
  }
  if (reads_events()) {
    CheckEventOptions();
  }
  const Option* kind = header.Find("kind");
  is_replica_ = kind != nullptr && ReadNested(*kind).name() == "REPLICA";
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
  if (!NamesEachTable(&name)) {
    name.place().Fail(
        "with tables, each table needs a name of its own. Write it in quotes, as in "
        "'bronze.{table}' or '{schema}.{table}'.");
  }
  name_pattern_ = name.Text();
}

bool TableSet::reads_events() const {
  return IsOfMessages(source_);
}

void TableSet::CheckEventOptions() const {
  source_.Require("envelope", "debezium").Choice({"debezium", "dms", "goldengate"});
  const Option* start = source_.Find("starting_offsets");
  if (start != nullptr && !EqualsIgnoreCase(start->Text(), "earliest") &&
      !ParseIsoTime(start->Text())) {
    start->place().Fail(
        "a table that is found later must be read from its first event, so starting_offsets must "
        "here be earliest, or a time such as '2024-01-15 10:00:00'");
  }
}

std::optional<std::string> TableSet::FaultOf(const ListedTable& table) const {
  if (!table.fault.empty()) {
    return table.fault;
  }
  if (!reads_events() || !is_replica_ || !table.key.empty() || source_.Find("key") != nullptr) {
    return std::nullopt;
  }
  return fmt::format(
      "the messages of {} name no key. If it has one, have the producer send it (for DMS, with "
      "IncludeControlDetails), or name it in the option key. If not, add the table to "
      "exclude_tables, or write a model of its own for it with kind APPEND.",
      Join(table.name, "."));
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

Instance TableSet::InstanceFor(const ListedTable& listed) const {
  const std::vector<std::string>& table = listed.name;
  Instance instance{.table = table};
  if (!listed.topic.empty() && source_.Find("topic") != nullptr) {
    instance.options = {{"topic", engine::QuoteText(listed.topic)}, {"exclude_topics", ""}};
  }
  if (reads_events() && is_replica_ && (!listed.key.empty() || source_.Find("key") == nullptr)) {
    // The model of a table without a key is only checked, and never reads.
    instance.options["key"] =
        "(" + (listed.key.empty() ? "id" : engine::QuoteNames(listed.key)) + ")";
  }
  const std::string schema = table.size() > 1 ? table.rbegin()[1] : "main";
  for (const std::string& part : Split(name_pattern_, '.')) {
    instance.name.push_back(
        AsFolderName(ReplaceAll(ReplaceAll(part, "{schema}", schema), "{table}", table.back())));
  }
  return instance;
}

}  // namespace silt::project
