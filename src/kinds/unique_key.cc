// INCREMENTAL_BY_UNIQUE_KEY: keeps the newest row of each key.

#include "base/log.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "kinds/custom_merge.h"
#include "kinds/kind.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

class UniqueKey final : public Kind {
 public:
  UniqueKey(const project::Clause& clause, std::string model_name)
      : model_name_(std::move(model_name)),
        column_options_({clause.Require("unique_key", "id")}),
        merge_(CustomMerge::Read(clause)) {
    rule_.keys = column_options_[0].Names();
    if (const project::Option* order_by = clause.Find("order_by")) {
      column_options_.push_back(*order_by);
      rule_.order_by = order_by->Names();
      const auto is_key = [&](const auto& name) { return ContainsIgnoreCase(rule_.keys, name); };
      if (std::ranges::all_of(rule_.order_by, is_key)) {
        order_by->place().Fail(
            "rows of one key are equal in these columns, so they would order nothing. "
            "Name a column such as a version or a time of change.");
      }
    }
    if (const project::Option* delete_when = clause.Find("delete_when")) {
      rule_.delete_when = delete_when->value();
    }
    rule_.deletes_missing = clause.Flag("delete_missing", false);
    traits_ = WithCommonOptions(
        clause, {.mode = project::WriteMode::kUpsert,
                 .deletes_missing = rule_.deletes_missing,
                 .runs_on_spark = true,
                 .batch_dependence = BatchDependence(),
                 .redo = rule_.order_by.empty() ? project::Redo::kOverwritesLaterRows
                                                : project::Redo::kReplacesRows});
    // Its clauses may add up, unless a lookback says that a row can be applied twice.
    if (clause.Find("when_matched") != nullptr && traits_.lookback == 0) {
      traits_.redo = project::Redo::kRepeatsRows;
    }
  }

  project::KindTraits traits() const override { return traits_; }
  std::vector<std::string> key_columns() const override { return rule_.keys; }
  std::vector<std::string> order_columns() const override { return rule_.order_by; }

  schema::Schema TableColumns(schema::Schema columns) const override {
    for (const project::Option& option : column_options_) {
      RequireColumns(option, option.Names(), columns);
    }
    return columns;
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& state,
                         lake::Operation& operation) const override {
    const table::RowCounts counts = Apply(change, rows, state);
    operation = MergeOperation(rule_.keys, counts);
    return counts;
  }

  std::string PurgeState(table::Change& change, table::KindState& state) const override {
    return table::DescribeTombstones(
        table::StateRows(change, state.segments["tombstones"]).Count());
  }

 private:
  table::RowCounts Apply(table::Change& change, const Rows& rows, table::KindState& state) const {
    const bool is_plain = !rule_.delete_when && !merge_;
    table::UpsertRule rule = rule_;
    rule.takes_change_rows = rows.are_changes;
    rule.on_null = rows.on_null;
    if (rows.delegate != nullptr) {
      return is_plain ? Delegated(change, rows, rule) : Apply(change, Computed(rows), state);
    }
    if (rows.seem_distinct && !change.has_rows() && is_plain) {
      return Stream(change, rows);
    }
    if (rows.have_cheap_keys && !change.has_rows() && is_plain) {
      if (const auto counts = StreamIfDistinct(change, rows)) {
        return *counts;
      }
    }
    if (rule.delete_when) {
      rule.delete_when = project::ExpandBatchMacros(*rule.delete_when, rows.bindings);
    }
    // Change rows come in order, so nothing older can follow a deletion.
    const bool has_tombstones = rule.delete_when && !rule.order_by.empty() && !rows.are_changes;
    const bool are_all = rows.is_comparison || !rows.truncations.empty();
    const bool may_slice =
        change.has_rows() && !has_tombstones && !merge_ && !are_all && !rule.deletes_missing;
    table::UpsertBatch batch(change, rule, rows.columns, SinceTruncation(rows), may_slice);
    if (has_tombstones) {
      ForgetOtherTombstones(state);
      batch.ApplyTombstones(change, state.segments["tombstones"]);
    }
    // order_by has chosen among the batch's rows. No stored row can be newer than those.
    table::UpsertRule against_table = rule;
    against_table.deletes_missing |= are_all;
    if (are_all || rows.are_current) {
      against_table.order_by.clear();
    }
    table::RowCounts counts = merge_ ? merge_->Run(change, against_table, batch, rows.bindings)
                                     : table::Upsert(change, against_table, batch);
    while (batch.NextSlice()) {
      counts += table::Upsert(change, against_table, batch);
    }
    return counts.Of(batch.query_size(), counts.written());
  }

  // The batch stays with the other engine, so its NULL keys are looked for in what that wrote.
  static table::RowCounts Delegated(table::Change& change, const Rows& rows,
                                    const table::UpsertRule& rule) {
    const table::RowCounts counts = rows.delegate->Upsert(change, rows, rule);
    const engine::Relation written = change.WrittenRows();
    for (const std::string& key : rule.keys) {
      if (rule.on_null &&
          change.session().QueryInteger(fmt::format("SELECT 1 FROM {} WHERE {} IS NULL LIMIT 1",
                                                    written.sql(), engine::QuoteName(key))) != 0) {
        rule.on_null(key);
      }
    }
    return counts;
  }

  // Those of another key or order mean nothing to this one.
  void ForgetOtherTombstones(table::KindState& state) const {
    const auto meaning = [](const Json& shape) {
      std::vector<std::string> keys = shape[0];
      std::ranges::sort(keys, {}, Lower);
      return Lower(ToText({keys, shape[1]}));
    };
    const Json shape = Json::array({rule_.keys, rule_.order_by});
    const Json before = std::exchange(state.marks, shape);
    if (!state.segments["tombstones"].empty() && meaning(before) != meaning(shape)) {
      Warn(
          fmt::format("{}: unique_key or order_by has changed, so earlier deletions are forgotten, "
                      "and an older row may bring its key back. --full-refresh avoids that.",
                      model_name_));
      state.segments.clear();
    }
  }

  // Into an empty table, without holding the rows.
  table::RowCounts Stream(table::Change& change, const Rows& rows) const {
    engine::Session& session = change.session();
    session.warehouse().RecordRead(*change.table(), lake::AnyFile);
    const int64_t count = AppendRows(change, rows).inserted;
    const engine::Relation written = change.WrittenRows();
    if (session.QueryInteger(fmt::format("SELECT count(*) FROM (SELECT DISTINCT {} FROM {})",
                                         engine::QuoteNames(rule_.keys), written.sql())) != count) {
      throw NotDistinct("the rows share keys");
    }
    return {.inserted = count};
  }

  // The same after a look at the keys, for rows that are too many to hold and sort cheaply.
  std::optional<table::RowCounts> StreamIfDistinct(table::Change& change, const Rows& rows) const {
    constexpr int64_t kLeastRows = 1'000'000;
    engine::Session& session = change.session();
    const std::string keys = engine::QuoteNames(rule_.keys);
    std::string is_plain = "true";
    for (const auto* names : {&rule_.keys, &rule_.order_by}) {
      for (const std::string& name : *names) {
        is_plain += " AND " + engine::QuoteName(name) + " IS NOT NULL";
      }
    }
    if (rows.are_changes) {
      is_plain +=
          fmt::format(" AND {} = {}", table::kChangeTypeColumn, engine::QuoteText(table::kInsert));
    }
    const std::string summary = fmt::format("count(*), sum(hash({}))", keys);
    const std::string from = "FROM " + engine::Enclose(rows.query);
    const engine::Row given =
        session.Query(fmt::format("SELECT {}, bool_and({}) {}", summary, is_plain, from))[0];
    const int64_t count = engine::IntegerOf(given[0]);
    if (count < kLeastRows || given[2] != "true" ||
        session.QueryInteger(
            fmt::format("SELECT count(*) FROM (SELECT DISTINCT {} {})", keys, from)) != count) {
      return std::nullopt;
    }
    session.warehouse().RecordRead(*change.table(), lake::AnyFile);
    AppendRows(change, rows);
    const engine::Relation written = change.WrittenRows();
    if (session.Query(fmt::format("SELECT {}, true FROM {}", summary, written.sql()))[0] != given) {
      throw NotDistinct("the keys that were written are not those that were looked at");
    }
    return table::RowCounts{.inserted = count};
  }

  const char* BatchDependence() const {
    if (merge_) {
      return "when_matched and merge_filter act on what earlier batches left";
    }
    return rule_.deletes_missing ? "each batch deleted the keys that it lacked" : nullptr;
  }

  std::string model_name_;
  std::vector<project::Option> column_options_;
  std::optional<CustomMerge> merge_;
  table::UpsertRule rule_;
  project::KindTraits traits_;
};

}  // namespace

std::unique_ptr<Kind> MakeUniqueKey(const project::Model& model) {
  model.kind.Allow({"unique_key", "order_by", "delete_when", "delete_missing", "when_matched",
                    "merge_filter", "lookback", "batch_size", "disable_restatement"});
  auto kind = std::make_unique<UniqueKey>(model.kind, model.DisplayName());
  const bool sees_part =
      model.uses_interval_macros() || model.batch_macros.contains("is_incremental");
  if (kind->traits().deletes_missing && sees_part && model.kind.Find("merge_filter") == nullptr &&
      kind->traits().batch_size != 1) {
    model.kind.Find("delete_missing")
        ->place()
        .Fail(
            "the query gives only a part of the rows each time, so delete_missing would delete all "
            "the others. Limit it with merge_filter or, if each interval holds all rows, set "
            "batch_size 1.");
  }
  return kind;
}

}  // namespace silt::kinds
