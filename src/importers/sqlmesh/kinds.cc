#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "importers/sql_text.h"
#include "importers/sqlmesh/header.h"
#include "storage/path.h"

namespace silt::importers::sqlmesh {
namespace {

// silt's kinds, with the options that they share with SQLMesh's.
const std::map<std::string, std::vector<std::string>>& SharedOptions() {
  static const std::map<std::string, std::vector<std::string>> kOptions = {
      {"VIEW", {}},
      {"FULL", {}},
      {"APPEND", {}},
      {"SEED", {"path", "csv_settings"}},
      {"INCREMENTAL_BY_PARTITION", {}},
      {"INCREMENTAL_BY_TIME_RANGE", {"time_column", "lookback", "batch_size"}},
      {"INCREMENTAL_BY_UNIQUE_KEY",
       {"unique_key", "when_matched", "merge_filter", "lookback", "batch_size"}},
      {"SCD_TYPE_2_BY_TIME",
       {"unique_key", "valid_from_name", "valid_to_name", "invalidate_hard_deletes", "batch_size",
        "time_data_type", "disable_restatement", "updated_at_name", "updated_at_as_valid_from"}},
      {"SCD_TYPE_2_BY_COLUMN",
       {"unique_key", "valid_from_name", "valid_to_name", "invalidate_hard_deletes", "batch_size",
        "time_data_type", "disable_restatement", "updated_at_name", "columns",
        "execution_time_as_valid_from"}}};
  return kOptions;
}

void RenameKind(ClauseText& kind, Conversion& conversion) {
  const auto takes_flag = [&](std::string_view name) {
    const auto option = kind.Take(name);
    return option && WordOf(*option) == "true";
  };
  const std::string name = kind.name();
  if (name == "EMBEDDED") {
    kind.Rename("VIEW");
  } else if (name == "SCD_TYPE_2") {
    kind.Rename("SCD_TYPE_2_BY_TIME");
  } else if (name == "INCREMENTAL_UNMANAGED") {
    kind.Rename(takes_flag("insert_overwrite") ? "INCREMENTAL_BY_PARTITION" : "APPEND");
  } else if (name == "MANAGED" || (name == "VIEW" && takes_flag("materialized"))) {
    kind.Rename("FULL");
    conversion.List(kind.place(), "This model, which the engine refreshed, becomes a FULL model",
                    "silt run refreshes it whenever an input has changed");
  } else if (!SharedOptions().contains(name)) {
    throw Unconvertible(kind.place(), fmt::format("silt lacks the kind {}", name),
                        "Choose the nearest of silt's kinds");
  }
}

void CopySeed(ClauseText& kind, Surroundings& around) {
  ClauseText::Property* path = kind.Find("path");
  const std::string written = path == nullptr ? "" : engine::Tokenize(path->value)[0].Value();
  const std::string& root = around.original.folder();
  const std::string file = storage::Relative(
      root, written.starts_with("$root/")
                ? storage::Resolve(root, written.substr(written.find('/') + 1))
                : storage::Resolve(storage::ParentOf(storage::Resolve(root, kind.place().file)),
                                   written));
  if (path == nullptr || !around.original.Has(file)) {
    throw Unconvertible(kind.place(), fmt::format("its seed file '{}' does not exist", written),
                        "Mend the path, and import again");
  }
  const std::string copy =
      file.starts_with("seeds/") ? file : "seeds/" + file.substr(file.starts_with('/') ? 1 : 0);
  around.conversion.files[copy] = around.original.Bytes(file);
  path->value = engine::QuoteText(copy);
}

void ConvertCsvSettings(ClauseText& kind, Conversion& conversion) {
  static const std::map<std::string, std::string> kNames = {{"delimiter", "delimiter"},
                                                            {"quotechar", "quote"},
                                                            {"escapechar", "escape"},
                                                            {"encoding", "encoding"}};
  const auto property = kind.Take("csv_settings");
  if (!property) {
    return;
  }
  ClauseText settings("csv_settings " + property->value, property->place);
  for (ClauseText::Property& setting : settings.properties()) {
    if (kNames.contains(setting.name)) {
      kind.Add(kNames.at(setting.name), setting.value, setting.place);
    } else {
      LeaveOut(setting, conversion);
    }
  }
}

// A date's format may be in the model's dialect, as in 'YYYY-MM-DD'.
void ConvertTimeFormat(ClauseText& kind) {
  ClauseText::Property* option = kind.Find("time_column");
  std::vector<std::string> parts = ListItems(option == nullptr ? "" : option->value);
  if (parts.size() != 2 || parts[1].find('%') != std::string::npos) {
    return;
  }
  std::string format = Upper(parts[1]);
  format = ReplaceAll(ReplaceAll(ReplaceAll(format, "YYYY", "%Y"), "MM", "%m"), "DD", "%d");
  if (format.find_first_not_of("%Ymd'-/._") == std::string::npos) {
    option->value = Parenthesize({parts[0], format});
  }
}

void CheckColumns(ClauseText& kind, const std::string& name) {
  ClauseText::Property* option = kind.Find(name);
  if (option == nullptr) {
    return;
  }
  const std::vector<std::string> items = ListItems(option->value);
  if (items == std::vector<std::string>{"*"}) {
    option->value = "*";
    return;
  }
  for (const std::string& item : items) {
    if (!PlainColumn(item) && !item.starts_with('\'')) {
      throw Unconvertible(
          option->place,
          fmt::format("its {} holds {}, which is no plain column", name, Excerpt(item)),
          "Select that as a column, name the column there, and import again");
    }
  }
}

}  // namespace

std::string ConvertKind(ClauseText& header, bool has_interval_macro, Surroundings& around) {
  ClauseText::Property* property = header.Find("kind");
  if (property == nullptr) {
    return "VIEW";
  }
  ClauseText kind(property->value, property->place);
  RenameKind(kind, around.conversion);
  const std::string name = kind.name();
  const bool uses_intervals = has_interval_macro || name == "INCREMENTAL_BY_TIME_RANGE";
  for (ClauseText::Property& option : kind.properties()) {
    const bool counts_intervals = option.name == "lookback" || option.name == "batch_size";
    if (counts_intervals && option.value == "0") {
      option.is_removed = true;
    } else if (!ContainsIgnoreCase(SharedOptions().at(name), option.name) ||
               (counts_intervals && !uses_intervals)) {
      LeaveOut(option, around.conversion);
    }
  }
  ConvertTimeFormat(kind);
  CheckColumns(kind, "unique_key");
  CheckColumns(kind, "columns");
  if (name == "SEED") {
    CopySeed(kind, around);
    ConvertCsvSettings(kind, around.conversion);
  } else if (name == "SCD_TYPE_2_BY_TIME") {
    // SQLMesh starts every new key in 1970, and silt by default only those of the first load.
    const ClauseText::Property* own_time = kind.Find("updated_at_as_valid_from");
    if (own_time == nullptr || WordOf(*own_time) != "true") {
      kind.Add("new_keys_from_epoch", "true", kind.place());
    }
  } else if (name == "INCREMENTAL_BY_UNIQUE_KEY") {
    around.conversion.ListOnce(kind.place(),
                               "In every model of this kind, silt takes NULL keys for equal, and "
                               "rows of one batch that share a key and differ are an error",
                               "Filter NULL keys and add order_by, if there can be such rows");
  }
  if (ClauseText::Property* clauses = kind.Find("when_matched");
      clauses != nullptr && !clauses->value.starts_with('(')) {
    clauses->value = Parenthesize({clauses->value});
  }
  property->value = kind.ToText();
  return name;
}

}  // namespace silt::importers::sqlmesh
