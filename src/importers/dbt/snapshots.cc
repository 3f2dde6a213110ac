#include "base/strings.h"
#include "importers/dbt/draft.h"
#include "importers/sql_text.h"

namespace silt::importers::dbt {
namespace {

bool InvalidatesDeletes(Settings& settings, const Place& place) {
  const std::string choice = settings.Take("hard_deletes").ToString();
  if (choice == "new_record") {
    throw Unconvertible(settings.PlaceOf("hard_deletes", place),
                        "silt's history has no row for a delete, as hard_deletes: new_record asks",
                        "Use hard_deletes: invalidate, and import again");
  }
  if (settings.Take("dbt_valid_to_current").IsTrue()) {
    throw Unconvertible(settings.PlaceOf("dbt_valid_to_current", place),
                        "silt ends current rows with NULL, not with dbt_valid_to_current",
                        "Remove the setting, import again, and fill the end in a view");
  }
  return settings.TakeFlag("invalidate_hard_deletes", false) || choice == "invalidate";
}

}  // namespace

void MaterializeSnapshot(Settings& settings, Draft& draft, Conversion& conversion) {
  const Place& place = draft.resource->place;
  const Value names = settings.Take("snapshot_meta_column_names");
  const auto name_of = [&](const char* column) {
    return SqlName(names[column].Or(Value::Text(column)).ToString());
  };
  settings.Take("materialized");
  const std::string strategy = settings.Take("strategy").ToString();
  std::vector<std::string> keys = TakeColumns(settings, "unique_key", place);
  const std::vector<std::string> updated_at = TakeColumns(settings, "updated_at", place);
  const bool checks = strategy == "check" && settings.Peek("check_cols").IsTrue();
  if (keys.empty() || (!checks && (strategy != "timestamp" || updated_at.empty()))) {
    throw Unconvertible(settings.PlaceOf("strategy", place),
                        "a snapshot needs a unique_key, and the strategy timestamp with updated_at "
                        "or check with check_cols",
                        "Set them, and import again");
  }
  std::vector<std::string> options = {"unique_key " + Parenthesize(keys)};
  if (checks) {
    const bool checks_all = settings.Take("check_cols").text == "all";
    options.push_back(
        "columns " + (checks_all ? "*" : Parenthesize(TakeColumns(settings, "check_cols", place))));
  }
  if (updated_at.empty()) {
    options.emplace_back("execution_time_as_valid_from true");
    conversion.List(place, "Without updated_at, this snapshot lacks dbt_scd_id and dbt_updated_at",
                    "Use the key with dbt_valid_from in their place");
  } else {
    options.push_back("updated_at_name " + updated_at[0]);
    options.emplace_back("updated_at_as_valid_from true");
    std::vector<std::string> parts;
    keys.push_back(updated_at[0]);
    parts.reserve(keys.size());
    for (const std::string& key : keys) {
      parts.push_back(fmt::format("coalesce({}::TEXT, '')", key));
    }
    draft.query = fmt::format("SELECT\n  *,\n  md5({}) AS {},\n  {} AS {}\nFROM (\n{}\n)",
                              Join(parts, " || '|' || "), name_of("dbt_scd_id"), updated_at[0],
                              name_of("dbt_updated_at"), draft.query);
  }
  options.push_back("valid_from_name " + name_of("dbt_valid_from"));
  options.push_back("valid_to_name " + name_of("dbt_valid_to"));
  if (InvalidatesDeletes(settings, place)) {
    options.emplace_back("invalidate_hard_deletes true");
  }
  draft.properties.push_back(fmt::format("kind SCD_TYPE_2_BY_{} (\n    {}\n  )",
                                         checks ? "COLUMN" : "TIME", Join(options, ",\n    ")));
  conversion.List(place, "The history that dbt has gathered for this snapshot is not copied",
                  "Keep dbt's table, since silt's history starts with its first run");
}

}  // namespace silt::importers::dbt
