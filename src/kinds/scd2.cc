// SCD_TYPE_2_BY_TIME and SCD_TYPE_2_BY_COLUMN: a row for each version of a key.

#include "base/strings.h"
#include "engine/sql/definitions.h"
#include "engine/sql/quote.h"
#include "kinds/kind.h"
#include "kinds/scd2_batch.h"

namespace silt::kinds {
namespace {

std::string NameOr(const project::Clause& clause, std::string_view option, std::string fallback) {
  const project::Option* found = clause.Find(option);
  return found == nullptr ? std::move(fallback) : found->Text();
}

class Scd2 final : public Kind {
 public:
  explicit Scd2(const project::Clause& clause) : clause_(clause) {
    rule_.keys = clause.Require("unique_key", "id").Names();
    rule_.valid_from = NameOr(clause, "valid_from_name", "valid_from");
    rule_.valid_to = NameOr(clause, "valid_to_name", "valid_to");
    rule_.compares_columns = clause.name() == "SCD_TYPE_2_BY_COLUMN";
    rule_.updated_at =
        NameOr(clause, "updated_at_name", rule_.compares_columns ? "" : "updated_at");
    rule_.closes_missing = clause.Flag("invalidate_hard_deletes", false);
    rule_.first_load_from_epoch = !clause.Flag("updated_at_as_valid_from", false) &&
                                  !clause.Flag("execution_time_as_valid_from", false);
    rule_.new_keys_from_epoch = clause.Flag("new_keys_from_epoch", false);
    if (rule_.compares_columns) {
      const project::Option& columns = clause.Require("columns", "(name, price)");
      if (columns.Expressions() != std::vector<std::string>{"*"}) {
        rule_.compared = columns.Names();
      }
    }
    if (const project::Option* type = clause.Find("time_data_type")) {
      type->Read([&](engine::TokenReader& reader) { time_type_ = engine::ReadType(reader); });
      if (!time_type_.IsTimestamp() && time_type_.id != schema::TypeId::kDate) {
        type->place().Fail("time_data_type must be TIMESTAMP, TIMESTAMPTZ or DATE");
      }
    }
    if (rule_.updated_at.empty() && clause.Flag("updated_at_as_valid_from", false)) {
      clause.place().Fail("updated_at_as_valid_from needs updated_at_name. Add that option.");
    }
    traits_ = WithCommonOptions(clause, {.mode = project::WriteMode::kUpsert,
                                         .deletes_missing = rule_.closes_missing,
                                         .keeps_history = true,
                                         .batch_dependence = "its history is that of its runs"});
  }

  project::KindTraits traits() const override { return traits_; }
  std::vector<std::string> key_columns() const override { return rule_.keys; }
  std::vector<std::string> needed_columns() const override {
    std::vector<std::string> names = rule_.keys;
    names.insert(names.end(), {rule_.valid_from, rule_.valid_to});
    return names;
  }
  std::string current_condition() const override {
    return engine::QuoteName(rule_.valid_to) + " IS NULL";
  }

  schema::Schema TableColumns(schema::Schema columns) const override {
    RequireColumns(*clause_.Find("unique_key"), rule_.keys, columns);
    if (!rule_.compared.empty()) {
      RequireColumns(*clause_.Find("columns"), rule_.compared, columns);
    }
    if (!rule_.updated_at.empty()) {
      RequireColumns({"updated_at_name", "", clause_.place()}, {rule_.updated_at}, columns);
    }
    for (const std::string& name : {rule_.valid_from, rule_.valid_to}) {
      if (schema::FindField(columns, name) != nullptr) {
        clause_.place().Fail(fmt::format(
            "the kind adds the column {}, which the query gives too. Leave it out of the query, or "
            "set valid_from_name and valid_to_name.",
            name));
      }
      columns.push_back({name, time_type_});
    }
    return columns;
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& /*state*/,
                         lake::Operation& operation) const override {
    const table::RowCounts counts = WriteVersions(change, rule_, rows);
    operation = MergeOperation(rule_.keys, counts);
    return counts;
  }

 private:
  project::Clause clause_;
  VersionRule rule_;
  schema::DataType time_type_{schema::TypeId::kTimestampNtz};
  project::KindTraits traits_;
};

}  // namespace

std::unique_ptr<Kind> MakeScd2(const project::Model& model) {
  std::vector<std::string> options = {"unique_key",
                                      "valid_from_name",
                                      "valid_to_name",
                                      "updated_at_name",
                                      "updated_at_as_valid_from",
                                      "new_keys_from_epoch",
                                      "invalidate_hard_deletes",
                                      "time_data_type",
                                      "batch_size",
                                      "disable_restatement"};
  if (model.kind.name() == "SCD_TYPE_2_BY_COLUMN") {
    options.insert(options.end(), {"columns", "execution_time_as_valid_from"});
  }
  model.kind.Allow(options);
  return std::make_unique<Scd2>(model.kind);
}

}  // namespace silt::kinds
