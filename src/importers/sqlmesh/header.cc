#include "importers/sqlmesh/header.h"

#include <algorithm>

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/sql_text.h"

namespace silt::importers::sqlmesh {
namespace {

using Property = ClauseText::Property;

// A default of config.yaml as it would stand in a header.
std::string DefaultAsSql(const std::string& name, const Value& value) {
  std::vector<std::string> items;
  for (const auto& [key, member] : value.Members()) {
    if (name == "kind" && key != "name") {
      items.push_back(key + " " +
                      (member.IsList() ? Parenthesize(member.Texts()) : member.ToString()));
    } else if (name != "kind") {
      items.push_back(engine::QuoteText(key) + " = " + engine::QuoteText(member.ToString()));
    }
  }
  if (name == "kind") {
    return value["name"].Or(value).ToString() + (items.empty() ? "" : " " + Parenthesize(items));
  }
  if (value.IsMap() || value.IsList()) {
    return Parenthesize(value.IsMap() ? items : value.Texts());
  }
  return value.type == Value::Type::kBool ? Lower(value.ToString())
                                          : engine::QuoteText(value.ToString());
}

class HeaderConverter {
 public:
  HeaderConverter(ClauseText& header, Surroundings& around)
      : header_(header), around_(around), conversion_(around.conversion) {}

  std::string Convert(bool has_interval_macro) {
    AddDefaults();
    Refuse();
    kind_ = ConvertKind(header_, has_interval_macro, around_);
    ConvertSchedule(has_interval_macro || kind_ == "INCREMENTAL_BY_TIME_RANGE");
    ConvertLayout();
    ConvertGrain();
    ConvertAudits();
    if (Property* names = header_.Find("depends_on")) {
      names->value = Parenthesize(ListItems(names->value));
      names->is_removed = names->value == "()";
    }
    for (Property& property : header_.properties()) {
      if (!ContainsIgnoreCase(
              {"name", "kind", "description", "owner", "tags", "columns", "partitioned_by",
               "clustered_by", "physical_properties", "depends_on", "start", "end", "cron",
               "interval_unit", "allow_partials", "grain", "audits"},
              property.name)) {
        LeaveOut(property, conversion_);
      }
    }
    return kind_;
  }

 private:
  bool IsDefault(const Property& property) const {
    return property.place.file == around_.config.file;
  }

  // A default that does not apply to this model is no loss.
  void Drop(std::string_view name) {
    if (Property* property = header_.Find(name)) {
      property->is_removed = IsDefault(*property);
      LeaveOut(*property, conversion_);
    }
  }

  void AddDefaults() {
    for (const auto& [name, value] : around_.config.model_defaults.Members()) {
      Property* own = header_.Find(name);
      if (own == nullptr && !value.IsAbsent()) {
        header_.Add(name, DefaultAsSql(name, value), {around_.config.file, value.line});
      } else if (own != nullptr && (name == "audits" || name == "physical_properties")) {
        std::vector<std::string> items = ListItems(DefaultAsSql(name, value));
        std::ranges::copy(ListItems(own->value), std::back_inserter(items));
        own->value = Parenthesize(items);
      }
    }
  }

  void Refuse() {
    if (const auto enabled = header_.Take("enabled"); enabled && WordOf(*enabled) != "true") {
      throw Unconvertible(enabled->place,
                          WordOf(*enabled) == "false" ? "it is disabled"
                                                      : "whether it is enabled depends on a macro",
                          "To keep it, remove enabled and import again");
    }
    const auto dialect = header_.Take("dialect");
    const std::string name = dialect ? Split(WordOf(*dialect), ',')[0] : "duckdb";
    if (name != "duckdb" && !name.empty()) {
      conversion_.List(dialect->place,
                       fmt::format("The SQL is written for {}, and silt runs it as DuckDB's, "
                                   "untranslated",
                                   name),
                       "Run sqlmesh format --transpile duckdb on a copy, and import that");
    }
  }

  void ConvertSchedule(bool uses_intervals) {
    if (!uses_intervals) {
      for (const char* name : {"start", "end", "interval_unit", "allow_partials"}) {
        Drop(name);
      }
      if (kind_ == "VIEW" || kind_ == "SEED") {
        Drop("cron");
      } else if (header_.Find("cron") == nullptr) {
        conversion_.ListOnce(header_.place(),
                             "Models with no cron and no intervals run whenever an input has "
                             "changed, not once a day",
                             "Add cron '@daily' to those that should wait");
      }
      return;
    }
    for (const char* name : {"start", "end"}) {
      if (Property* bound = header_.Find(name)) {
        ConvertBound(*bound);
      }
    }
    if (header_.Find("start") == nullptr) {
      conversion_.List(header_.place(),
                       "This model has no start, so it begins yesterday, and not with the models "
                       "that it reads",
                       "Add start 'YYYY-MM-DD'");
    }
    if (header_.Find("cron") == nullptr && kind_ != "VIEW") {
      header_.Add("cron", "'@daily'", header_.place());
    }
  }

  static void ConvertBound(Property& bound) {
    const bool is_quoted = bound.value.starts_with('\'') || bound.value.starts_with('"');
    std::string text = is_quoted ? Upper(WordOf(bound)) : bound.value;
    if (text.size() == std::string_view("20240115").size() && ParseInteger(text)) {
      text.insert(6, "-").insert(4, "-");
    }
    if (ParseIsoTime(text)) {
      bound.value = engine::QuoteText(text);
    } else if (text.find('@') == std::string::npos) {
      throw Unconvertible(
          bound.place,
          fmt::format("its {} is {}, and silt needs a fixed date", bound.name, bound.value),
          "Write it as 'YYYY-MM-DD', and import again");
    }
  }

  void ConvertLayout() {
    for (const char* name : {"partitioned_by", "clustered_by"}) {
      const Property* property = header_.Find(name);
      const auto is_plain = [](const std::string& item) {
        return PlainColumn(item) || item.starts_with('\'');
      };
      const bool are_plain =
          property != nullptr && std::ranges::all_of(ListItems(property->value), is_plain);
      if (!are_plain && kind_ == "INCREMENTAL_BY_PARTITION" &&
          name == std::string("partitioned_by")) {
        throw Unconvertible(property == nullptr ? header_.place() : property->place,
                            "its kind needs a partitioned_by of plain columns",
                            "Select the partition as a column, name that, and import again");
      }
      if (!are_plain || kind_ == "VIEW") {
        Drop(name);
      }
    }
    Property* properties = header_.Find("physical_properties");
    if (properties == nullptr || kind_ == "VIEW") {
      Drop("physical_properties");
      return;
    }
    std::vector<std::string> items = ListItems(properties->value);
    const size_t removed = std::erase_if(items, [](const std::string& item) {
      return !Lower(engine::Tokenize(item)[0].Value()).starts_with("delta");
    });
    if (removed > 0) {
      conversion_.List(properties->place,
                       "The physical_properties that are not Delta's are left out",
                       "Check that nothing relies on them");
      properties->value = Parenthesize(items);
    }
    properties->is_removed = items.empty();
  }

  void ConvertGrain() {
    const auto grains = header_.Take("grains");
    std::vector<std::string> keys = grains ? ListItems(grains->value) : std::vector<std::string>();
    if (header_.Find("grain") == nullptr && !keys.empty()) {
      header_.Add("grain", keys[0], grains->place);
      keys.erase(keys.begin());
    }
    if (!keys.empty()) {
      conversion_.List(grains->place, "A model has one grain in silt, so the others are left out",
                       "Check them with the audit unique_combination_of_columns");
    }
    Property* grain = header_.Find("grain");
    if (grain == nullptr) {
      return;
    }
    // The key of a history repeats by design.
    if (kind_.starts_with("SCD") ||
        !std::ranges::all_of(ListItems(grain->value), [](const std::string& item) {
          return PlainColumn(item) && Lower(item).find(" as ") == std::string::npos;
        })) {
      LeaveOut(*grain, conversion_);
      return;
    }
    conversion_.List(grain->place, "silt enforces this grain, which SQLMesh does not",
                     "Remove it if rows can share these columns");
  }

  void ConvertAudits() {
    Property* audits = header_.Find("audits");
    if (audits == nullptr) {
      return;
    }
    std::vector<std::string> calls = ListItems(audits->value);
    const size_t removed = std::erase_if(calls, [&](const std::string& call) {
      const std::string name = Lower(engine::Tokenize(call)[0].Value());
      const bool is_lost = around_.lost_audits.contains(name);
      if (is_lost) {
        conversion_.List(
            audits->place,
            fmt::format("The audit {} is not converted, so this use is left out", name),
            "Add it again once it is in audits/");
      }
      return is_lost;
    });
    if (removed > 0 || !audits->value.starts_with('(')) {
      audits->value = Parenthesize(calls);
    }
    audits->is_removed = calls.empty();
  }

  ClauseText& header_;
  Surroundings& around_;
  Conversion& conversion_;
  std::string kind_;
};

}  // namespace

void LeaveOut(Property& property, Conversion& conversion) {
  if (std::exchange(property.is_removed, true)) {
    return;
  }
  static const std::map<std::string, std::string> kRemedies = {
      {"cron_tz", "Write the cron in UTC, or set timezone, which also moves the intervals"},
      {"signals", "Let the scheduler that starts silt run wait for them"},
      {"na_values", "See the seed's option null_values"},
      {"on_destructive_change", "See on_schema_change"},
      {"on_additive_change", "See on_schema_change"},
      {"forward_only", "An edit always affects later rows only, until --full-refresh"},
      {"auto_restatement_cron", "Schedule silt backfill"},
      {"pre_statements", "Run them with silt sql before silt run"},
      {"post_statements", "Write them after the query of each model that needs them"}};
  conversion.List(
      property.place,
      fmt::format("The property {} has no counterpart here, and is left out", property.name),
      kRemedies.contains(property.name) ? kRemedies.at(property.name)
                                        : "Check that nothing relies on it");
}

std::string WordOf(const Property& property) {
  return Lower(engine::Tokenize(property.value)[0].Value());
}

std::string ConvertHeader(ClauseText& header, bool has_interval_macro, Surroundings& around) {
  return HeaderConverter(header, around).Convert(has_interval_macro);
}

}  // namespace silt::importers::sqlmesh
