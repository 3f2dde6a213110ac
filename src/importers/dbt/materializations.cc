#include <algorithm>

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/dbt/draft.h"
#include "importers/sql_text.h"

namespace silt::importers::dbt {
namespace {

// The condition or expression with silt's names for the two sides of a merge.
std::string WithMergeAliases(std::string_view sql) {
  std::string text;
  size_t copied = 0;
  for (const engine::Token& token : engine::Tokenize(sql)) {
    if (token.IsAny({"DBT_INTERNAL_DEST", "DBT_INTERNAL_SOURCE"})) {
      text.append(sql.substr(copied, token.offset - copied));
      text.append(token.Is("DBT_INTERNAL_DEST") ? "target" : "source");
      copied = token.end();
    }
  }
  return text.append(sql.substr(copied));
}

std::string AllOf(std::vector<std::string> conditions) {
  for (std::string& condition : conditions) {
    condition = conditions.size() > 1 ? Parenthesize({condition}) : condition;
  }
  return WithMergeAliases(Join(conditions, " AND "));
}

class Incremental {
 public:
  Incremental(Settings& settings, Draft& draft, Conversion& conversion)
      : settings_(settings), draft_(draft), conversion_(conversion) {}

  void Convert(const Target& target) {
    const std::string strategy =
        settings_.Take("incremental_strategy").Or(Value::Text(DefaultStrategy(target))).ToString();
    const bool is_keyed = strategy == "merge" || strategy == "delete+insert";
    if (strategy == "append" || (is_keyed && !settings_.Peek("unique_key").IsTrue())) {
      Append();
    } else if (is_keyed) {
      Keyed(strategy == "merge");
    } else if (strategy == "insert_overwrite") {
      InsertOverwrite();
    } else if (strategy == "microbatch") {
      Microbatch();
    } else {
      Fail("incremental_strategy", fmt::format("silt lacks the strategy {}", strategy),
           "Choose the nearest of silt's kinds");
    }
    Refuse({"incremental_predicates", "predicates"}, strategy);
    static const std::map<std::string, std::string> kSchemaChanges = {
        {"append_new_columns", "add_new_columns"}, {"sync_all_columns", "sync"}, {"fail", "fail"}};
    const auto change = kSchemaChanges.find(settings_.Take("on_schema_change").ToString());
    draft_.properties.push_back("on_schema_change " +
                                (change == kSchemaChanges.end() ? "ignore" : change->second));
  }

 private:
  static std::string DefaultStrategy(const Target& target) {
    if (ContainsIgnoreCase({"duckdb", "postgres", "redshift"}, target.type)) {
      return "delete+insert";
    }
    return ContainsIgnoreCase({"spark", "trino"}, target.type) ? "append" : "merge";
  }

  Place PlaceOf(const std::string& key) const {
    return settings_.PlaceOf(key, draft_.resource->place);
  }

  [[noreturn]] void Fail(const std::string& key, std::string problem, std::string remedy) const {
    throw Unconvertible(PlaceOf(key), std::move(problem), std::move(remedy));
  }

  // For settings that decide which rows the table has, and so cannot just be left out.
  void Refuse(const std::vector<std::string>& keys, std::string_view strategy) const {
    for (const std::string& key : keys) {
      if (settings_.Peek(key).IsTrue()) {
        Fail(key, fmt::format("silt has no {} for the strategy {}", key, strategy),
             "Express it in the query, or with when_matched, merge_filter or delete_when");
      }
    }
  }

  void Append() {
    draft_.properties.emplace_back("kind APPEND");
    if (draft_.query.find("@is_incremental") == std::string::npos) {
      conversion_.List(draft_.resource->place,
                       "dbt appends this query's rows on every run, and silt only when an input "
                       "has changed",
                       "To append each row once, give the model a source, such as STREAM");
    }
  }

  void Keyed(bool merges) {
    const std::vector<std::string> keys = TakeColumns(settings_, "unique_key", PlaceOf(""));
    conversion_.ListOnce(PlaceOf("unique_key"),
                         "In every model with a unique_key, silt takes NULL keys for equal, which "
                         "dbt does not",
                         "Fill or filter NULL keys if there can be any");
    if (!merges) {
      draft_.properties.push_back(
          fmt::format("kind INCREMENTAL_BY_PARTITION (partition_key {})", Parenthesize(keys)));
      return;
    }
    conversion_.ListOnce(PlaceOf("unique_key"),
                         "In every merge, rows of one run that share a key and differ are an error",
                         "Add order_by to the kind if there can be any");
    Refuse({"merge_clauses", "merge_insert_condition", "merge_on_using_columns"}, "merge");
    std::vector<std::string> options = {"unique_key " + Parenthesize(keys)};
    if (const std::string clause = WhenMatched(keys); !clause.empty()) {
      options.push_back(clause);
    }
    for (const char* key : {"incremental_predicates", "predicates"}) {
      if (const Value predicates = settings_.Peek(key); predicates.IsTrue()) {
        options.push_back("merge_filter " + AllOf(predicates.Texts()));
        settings_.entries.erase(key);
        break;
      }
    }
    draft_.properties.push_back(
        fmt::format(fmt::runtime(options.size() == 1 ? "kind {} ({})" : "kind {} (\n    {}\n  )"),
                    "INCREMENTAL_BY_UNIQUE_KEY", Join(options, ",\n    ")));
  }

  std::string WhenMatched(const std::vector<std::string>& keys) {
    std::vector<std::string> columns = TakeColumns(settings_, "merge_update_columns", PlaceOf(""));
    std::vector<std::string> kept = TakeColumns(settings_, "merge_exclude_columns", PlaceOf(""));
    const Value condition = settings_.Take("merge_update_condition");
    const Value expressions = settings_.Take("merge_update_set_expressions");
    if (columns.empty() && kept.empty() && !condition.IsTrue() && !expressions.IsTrue()) {
      return "";
    }
    if (columns.empty()) {
      const auto all = OutputColumns(draft_.query);
      if (!all) {
        Fail("merge_exclude_columns", "the columns to update cannot be told from the query's text",
             "List them in merge_update_columns, and import again");
      }
      std::ranges::transform(*all, std::back_inserter(columns), SqlName);
      std::ranges::copy(keys, std::back_inserter(kept));
    }
    std::vector<std::string> assignments;
    for (const auto& [column, expression] : expressions.Members()) {
      kept.push_back(SqlName(column));
      assignments.push_back(
          fmt::format("target.{} = {}", kept.back(), WithMergeAliases(expression.ToString())));
    }
    for (const std::string& column : columns) {
      if (!ContainsIgnoreCase(kept, column)) {
        assignments.push_back(fmt::format("target.{0} = source.{0}", column));
      }
    }
    return fmt::format("when_matched (WHEN MATCHED{} THEN UPDATE SET {})",
                       condition.IsTrue() ? " AND " + AllOf(condition.Texts()) : "",
                       Join(assignments, ", "));
  }

  void InsertOverwrite() {
    const Value partition = settings_.Peek("partition_by");
    const bool is_daily = partition["data_type"].Or(Value::Text("date")).text == "date" &&
                          partition["granularity"].Or(Value::Text("day")).text == "day";
    if (!partition.IsTrue() || !is_daily) {
      Fail("incremental_strategy", "insert_overwrite needs a partition_by of plain columns here",
           "Select the partition as a column and name that, or make the model a table");
    }
    Refuse({"partitions"}, "insert_overwrite");
    settings_.Apply("partition_by", partition["field"].Or(partition), PlaceOf("partition_by"));
    draft_.properties.emplace_back("kind INCREMENTAL_BY_PARTITION");
    draft_.properties.push_back("partitioned_by " +
                                Parenthesize(TakeColumns(settings_, "partition_by", PlaceOf(""))));
  }

  void Microbatch() {
    // How much of an ISO time each unit keeps.
    static const std::map<std::string, size_t> kUnits = {
        {"year", 4}, {"month", 7}, {"day", 10}, {"hour", 13}};
    const std::vector<std::string> column = TakeColumns(settings_, "event_time", PlaceOf(""));
    const std::string unit = settings_.Take("batch_size").ToString();
    const auto begin = ParseIsoTime(settings_.Take("begin").ToString());
    if (column.size() != 1 || !kUnits.contains(unit) || !begin) {
      Fail("incremental_strategy", "microbatch needs event_time, batch_size and a date as begin",
           "Set them, and import again");
    }
    std::string start = unit == "hour" ? "0000-01-01T00:00:00" : "0000-01-01";
    start.replace(0, kUnits.at(unit), FormatIsoTime(begin->micros), 0, kUnits.at(unit));
    const std::string lookback = settings_.Take("lookback").Or(Value::Integer(1)).ToString();
    // Each of dbt's batches is a query of its own, which an aggregate would notice.
    draft_.properties.push_back(
        fmt::format("kind INCREMENTAL_BY_TIME_RANGE (time_column {}, {}batch_size 1)", column[0],
                    lookback == "0" ? "" : fmt::format("lookback {}, ", lookback)));
    draft_.properties.push_back("start " + engine::QuoteText(ReplaceAll(start, "T", " ")));
    draft_.properties.push_back("interval_unit " + engine::QuoteText(unit));
    draft_.properties.emplace_back("allow_partials true");
    draft_.uses_intervals = true;
    conversion_.ListOnce(PlaceOf("incremental_strategy"),
                         "In every microbatch model, lookback counts from the oldest period that "
                         "is unfinished, not from the clock, so silt may take late rows that dbt "
                         "would miss",
                         "Lower lookback by one if it runs just once a period");
  }

  Settings& settings_;
  Draft& draft_;
  Conversion& conversion_;
};

// A layout that silt cannot give is left unread, and so is listed.
void AddLayout(Settings& settings, Draft& draft) {
  const auto is_plain = [&](const std::string& key) {
    const std::vector<std::string> names = settings.Peek(key).Texts();
    return !names.empty() && std::ranges::all_of(names, IsWord);
  };
  const bool is_partitioned = std::ranges::any_of(
      draft.properties, [](const std::string& line) { return line.starts_with("partitioned_by"); });
  if (!is_partitioned && is_plain("partition_by")) {
    draft.properties.push_back(
        "partitioned_by " +
        Parenthesize(TakeColumns(settings, "partition_by", draft.resource->place)));
  }
  if (is_plain("cluster_by")) {
    draft.properties.push_back(
        "clustered_by " + Parenthesize(TakeColumns(settings, "cluster_by", draft.resource->place)));
  }
}

}  // namespace

std::vector<std::string> TakeColumns(Settings& settings, const std::string& key,
                                     const Place& fallback) {
  std::vector<std::string> columns;
  for (const std::string& item : SplitAtCommas(Join(settings.Take(key).Texts(), ","))) {
    const auto column = PlainColumn(item);
    if (!column) {
      throw Unconvertible(
          settings.PlaceOf(key, fallback),
          fmt::format("its {} holds {}, which is no plain column", key, Excerpt(item)),
          "Select that as a column, name the column there, and import again");
    }
    columns.push_back(SqlName(*column));
  }
  return columns;
}

void Materialize(const Target& target, Settings& settings, Draft& draft, Conversion& conversion) {
  const std::string name = settings.Take("materialized").Or(Value::Text("view")).ToString();
  const Place place = settings.PlaceOf("materialized", draft.resource->place);
  if (name == "incremental") {
    Incremental(settings, draft, conversion).Convert(target);
    AddLayout(settings, draft);
    return;
  }
  // dbt ignores these too, and a folder often sets them for all its models.
  settings.Take("on_schema_change");
  settings.Take("incremental_strategy");
  if (name == "view" || name == "ephemeral") {
    draft.properties.emplace_back("kind VIEW");
    return;
  }
  if (name == "materialized_view") {
    conversion.List(place, "This materialized view becomes a FULL model",
                    "silt run refreshes it whenever an input has changed");
  } else if (name != "table") {
    throw Unconvertible(place, fmt::format("silt lacks the materialization {}", name),
                        name == "external" ? "Make it a FULL model with a COPY after its query"
                                           : "Choose the nearest of silt's kinds");
  }
  draft.properties.emplace_back("kind FULL");
  AddLayout(settings, draft);
}

}  // namespace silt::importers::dbt
