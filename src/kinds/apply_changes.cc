// APPLY_CHANGES: the table that events give when they are applied in their order, however they
// arrive.

#include "base/clock.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "kinds/event_log.h"
#include "table/change.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

class ApplyChanges final : public Kind {
 public:
  explicit ApplyChanges(const project::Clause& clause)
      : clause_(clause), sequence_(clause.Require("sequence_by", "updated_at")) {
    rule_.keys = clause.Require("keys", "id").Names();
    rule_.sequence_by = sequence_.Names();
    rule_.ignores_nulls = clause.Flag("ignore_null_updates", false);
    rule_.keeps_versions = clause.Choice("scd_type", {"1", "2"}) == "2";
    if (const project::Option* option = clause.Find("delete_when")) {
      rule_.delete_when = option->value();
    }
    if (const project::Option* option = Only("truncate_when", false)) {
      rule_.truncate_when = option->value();
    }
    if (const project::Option* option = Only("tombstone_retention", false)) {
      rule_.tombstone_ms = option->DurationMillis();
    }
    if (const project::Option* option = Only("track_history", true)) {
      ReadTracked(*option);
    }
    if (const project::Option* option = clause.Find("except_columns")) {
      excepted_ = option->Names();
      if (std::ranges::any_of(
              rule_.keys, [&](const auto& key) { return ContainsIgnoreCase(excepted_, key); })) {
        option->place().Fail("except_columns names a key, which the table needs");
      }
    }
  }

  project::KindTraits traits() const override {
    return WithCommonOptions(clause_, {.mode = project::WriteMode::kUpsert,
                                       .keeps_versions = rule_.keeps_versions,
                                       .redo = project::Redo::kReplacesRows});
  }
  std::vector<std::string> key_columns() const override { return rule_.keys; }
  std::vector<std::string> order_columns() const override { return rule_.sequence_by; }
  std::vector<std::string> needed_columns() const override {
    std::vector<std::string> names = rule_.keys;
    if (rule_.keeps_versions) {
      names.emplace_back(kStartColumn);
    }
    return names;
  }
  std::string current_condition() const override {
    return rule_.keeps_versions ? engine::QuoteName(kEndColumn) + " IS NULL" : "true";
  }

  schema::Schema TableColumns(schema::Schema columns) const override {
    schema::Schema offered = columns;
    offered.push_back({table::kSequenceColumn, {schema::TypeId::kLong}});
    offered.push_back({table::kChangeTypeColumn, {schema::TypeId::kString}});
    RequireColumns(*clause_.Find("keys"), rule_.keys, columns);
    RequireColumns(sequence_, rule_.sequence_by, offered);
    RequireColumns({"except_columns", "", clause_.place()}, excepted_, offered);
    RequireColumns({"track_history", "", clause_.place()}, rule_.listed, columns);
    std::erase_if(columns, [&](const schema::Field& column) {
      return ContainsIgnoreCase(excepted_, column.name);
    });
    schema::Schema parts;
    for (const std::string& name : rule_.sequence_by) {
      parts.push_back(
          {schema::FindField(offered, name)->name, schema::FindField(offered, name)->type});
    }
    if (rule_.keeps_versions) {
      const schema::DataType type =
          parts.size() == 1 ? parts[0].type : schema::DataType::Struct(parts);
      columns.insert(columns.end(), {{kStartColumn, type}, {kEndColumn, type}});
    }
    return columns;
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                         lake::Operation& operation) const override {
    RequireColumns(sequence_, rule_.sequence_by, rows.columns);
    const table::RowCounts counts = ApplyEvents(change, rule_, rows, state);
    operation = MergeOperation(rule_.keys, counts);
    return counts;
  }

  std::string PurgeState(table::Change& change, table::KindState& state) const override {
    return table::DescribeTombstones(PurgeEvents(change, rule_, state));
  }

 private:
  // An option that only one of the two types has.
  const project::Option* Only(const char* name, bool with_versions) const {
    const project::Option* option = clause_.Find(name);
    if (option != nullptr && rule_.keeps_versions != with_versions) {
      option->place().Fail(
          fmt::format("{} goes only with scd_type {}", name, with_versions ? 2 : 1));
    }
    return option;
  }

  // (a, b), or * EXCEPT (a, b)
  void ReadTracked(const project::Option& option) {
    const std::vector<std::string> items = option.Expressions();
    rule_.tracks_only_listed = items.empty() || !items[0].starts_with('*');
    if (rule_.tracks_only_listed) {
      rule_.listed = option.Names();
      return;
    }
    project::Option(option.name(), items[0], option.place()).Read([&](engine::TokenReader& reader) {
      reader.Expect("*");
      if (reader.Accept("EXCEPT") || reader.Accept("EXCLUDE")) {
        rule_.listed = reader.NameList();
      }
    });
  }

  project::Clause clause_;
  project::Option sequence_;
  EventRule rule_;
  std::vector<std::string> excepted_;
};

}  // namespace

std::unique_ptr<Kind> MakeApplyChanges(const project::Model& model) {
  model.kind.Allow({"keys", "sequence_by", "delete_when", "truncate_when", "ignore_null_updates",
                    "except_columns", "scd_type", "track_history", "tombstone_retention",
                    "disable_restatement"});
  return std::make_unique<ApplyChanges>(model.kind);
}

}  // namespace silt::kinds
