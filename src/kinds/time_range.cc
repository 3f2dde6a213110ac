// INCREMENTAL_BY_TIME_RANGE: a batch replaces the rows of its intervals.

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "kinds/kind.h"
#include "table/edit.h"

namespace silt::kinds {
namespace {

class ByTimeRange final : public Kind {
 public:
  explicit ByTimeRange(const project::Model& model)
      : option_(model.kind.Require("time_column", "event_date")),
        traits_(WithCommonOptions(model.kind, {.mode = project::WriteMode::kReplaceIntervals,
                                               .runs_on_spark = true,
                                               .redo = project::Redo::kReplacesRows})),
        has_whole_days_(model.schedule.unit >= project::Schedule::Unit::kDay) {
    const std::vector<std::string> parts = option_.Names();
    if (parts.size() > 2 || (parts.size() == 2 && parts[1].find('%') == std::string::npos)) {
      option_.place().Fail(
          "time_column takes one column, or a column and its format, as in (day, '%Y%m%d')");
    }
    column_ = parts[0];
    if (parts.size() == 2) {
      format_ = parts[1];
    }
  }

  project::KindTraits traits() const override { return traits_; }
  std::vector<std::string> key_columns() const override { return {column_}; }
  const project::Option* time_option() const override { return &option_; }

  schema::Schema TableColumns(schema::Schema columns) const override {
    RequireColumns(option_, {column_}, columns);
    const schema::DataType& type = schema::FindField(columns, column_)->type;
    if (!type.IsTimestamp() && type.id != schema::TypeId::kDate &&
        type.id != schema::TypeId::kString && !(format_ && type.IsInteger())) {
      option_.place().Fail(fmt::format(
          "time_column {0} is {1}. Make it a DATE or TIMESTAMP, or give its format, as in "
          "time_column ({0}, '%Y%m%d').",
          column_, engine::SqlType(type)));
    }
    if (!has_whole_days_ && HoldsDays(type)) {
      option_.place().Fail(fmt::format(
          "time_column {} holds whole days, and the model's intervals are shorter, so it cannot "
          "tell them apart. Use a TIMESTAMP, or set interval_unit day.",
          column_));
    }
    return columns;
  }

  std::string Narrow(const Rows& rows) const override {
    const std::string in_batch = InBatch(rows.columns, rows.bindings);
    const schema::DataType& type = schema::FindField(rows.columns, column_)->type;
    std::string refusals;
    const auto refuse = [&](std::string_view test, std::string_view remedy) {
      refusals += fmt::format(
          "WHEN {} THEN error({} || {}) ", test,
          engine::QuoteText(fmt::format("the time column {}, since it has the value ", remedy)),
          engine::QuoteName(column_));
    };
    if (SortsAsText(type)) {
      refuse(fmt::format(R"(NOT regexp_matches({}, '^\d{{4}}-\d\d-\d\d'))",
                         engine::QuoteName(column_)),
             fmt::format("needs a format, as in time_column ({}, '%d/%m/%Y')", column_));
    }
    // The query may have chosen its rows by the instant, or by the time as it is written.
    if (type.id == schema::TypeId::kString && !format_) {
      refuse(fmt::format(R"(regexp_matches({0}, '(?i):\d\d(\.\d+)? ?([+-][0:]*[1-9]|[a-z])') )"
                         R"(AND NOT regexp_matches({0}, '(?i)\d ?(Z|UTC|GMT)$'))",
                         engine::QuoteName(column_)),
             fmt::format("needs CAST({} AS TIMESTAMPTZ) in the query", column_));
    }
    return fmt::format(
        "FROM {} WHERE {}", engine::Enclose(rows.query),
        refusals.empty() ? in_batch : fmt::format("CASE {}ELSE {} END", refusals, in_batch));
  }

  table::RowCounts Write(table::Change& change, const Rows& rows, table::KindState& /*state*/,
                         lake::Operation& operation) const override {
    const std::string in_batch = InBatch(change.schema(), rows.bindings);
    table::RowCounts counts{.deleted = table::DeleteWhere(change, "t", in_batch)};
    counts += AppendRows(change, rows, {column_});
    operation = {"WRITE",
                 {{"mode", "Overwrite"}, {"predicate", in_batch}},
                 {{"numOutputRows", counts.inserted}, {"numDeletedRows", counts.deleted}}};
    return counts;
  }

 private:
  bool HoldsDays(const schema::DataType& type) const {
    if (type.IsTimestamp() || type.id == schema::TypeId::kDate) {
      return !type.IsTimestamp();
    }
    return format_ ? format_->find_first_of("HITXc") == std::string::npos : has_whole_days_;
  }

  // Text that begins with a date as ISO spells it is compared as it is, which prunes files.
  bool SortsAsText(const schema::DataType& type) const {
    return type.id == schema::TypeId::kString && HoldsDays(type) &&
           format_.value_or("%Y-%m-%d") == "%Y-%m-%d";
  }

  // Days are those of the model's zone, and timestamps are instants.
  std::string InBatch(const schema::Schema& columns, const project::Bindings& bindings) const {
    const schema::DataType& type = schema::FindField(columns, column_)->type;
    const bool is_time = type.IsTimestamp() || type.id == schema::TypeId::kDate;
    const auto bound = [&](int64_t micros) {
      const int64_t days = FloorDivide(bindings.zone.ToLocal(micros), kMicrosPerDay);
      if (SortsAsText(type)) {
        return engine::QuoteText(FormatDate(days));
      }
      const std::string time = engine::QuoteTime(HoldsDays(type) ? days * kMicrosPerDay : micros);
      return is_time ? engine::Cast(time, type) : time;
    };
    std::string value = engine::QuoteName(column_);
    if (!is_time && !SortsAsText(type)) {
      value = format_ ? fmt::format("strptime({}::VARCHAR, {})", value, engine::QuoteText(*format_))
                      : value + "::TIMESTAMP";
    }
    return fmt::format("{0} >= {1} AND {0} < {2}", value, bound(bindings.interval->start_micros),
                       bound(bindings.interval->end_micros));
  }

  project::Option option_;
  project::KindTraits traits_;
  bool has_whole_days_;
  std::string column_;
  std::optional<std::string> format_;
};

}  // namespace

std::unique_ptr<Kind> MakeTimeRange(const project::Model& model) {
  model.kind.Allow({"time_column", "lookback", "batch_size", "disable_restatement"});
  return std::make_unique<ByTimeRange>(model);
}

}  // namespace silt::kinds
