// Session windows: a key's rows belong together while none is more than the gap after the last.

#include "base/hash.h"
#include "base/strings.h"
#include "engine/analysis/grouping.h"
#include "engine/sql/quote.h"
#include "kinds/windows.h"
#include "table/state_rows.h"

namespace silt::kinds {
namespace {

class Sessions final : public WindowStage {
 public:
  Sessions(const WindowRule& rule, const EventClock& clock, const StageRequest& request)
      : WindowStage(rule, clock, request) {
    const std::string meaning = ReadGrouping();
    // The table shows open sessions, which could not be found again among others.
    if (rule.mode != OutputMode::kAppend) {
      Settle("sessions", meaning, "the key or the WHERE that makes the sessions");
    }
    const std::string is_late =
        fmt::format("{} <= {}", kTimeColumn, old_watermark_ - rule.gap_micros);
    RejectLate(is_late);
    fresh_ = Fresh("NOT " + is_late);
    const auto earliest =
        session_.Query(fmt::format("SELECT min({}) FROM ({})", kTimeColumn, fresh_))[0][0];
    closes_ = new_watermark_ > old_watermark_;
    is_idle_ = rule.mode == OutputMode::kAppend ? !closes_ : !earliest;
    // A session that ends before the batch's first row is as it was.
    unchanged_until_ =
        stored_end_ ? std::max(old_watermark_, engine::IntegerOf(earliest) - 1) : kNoWatermark;
    sessions_ = session_.Materialize(Sessionized(Admitted(
        is_idle_ && !closes_
            ? fresh_ + " WHERE false"
            : fmt::format("{} UNION ALL {}",
                          table::StateRows::Storing(HeldColumns(), "FROM " + Open()), fresh_))));
    closes_ = closes_ &&
              session_.QueryInteger(fmt::format("SELECT count(*) FROM {} WHERE __silt_end <= {}",
                                                sessions_.sql(), new_watermark_)) > 0;
    Offer(rule.mode == OutputMode::kAppend
              ? fmt::format("FROM {} WHERE __silt_end <= {}", sessions_.sql(), new_watermark_)
              : fmt::format("FROM {} WHERE __silt_end > {}", sessions_.sql(), unchanged_until_));
  }

  table::RowCounts Write(table::Change& change, const Rows& rows,
                         table::KindState& state) const override {
    SaveMarks(state);
    table::RowCounts counts;
    if (!is_idle_ && rule_.mode == OutputMode::kAppend) {
      counts = AppendRows(change, rows);
    } else if (!is_idle_) {
      counts = Replace(
          change, rows,
          unchanged_until_ == kNoWatermark
              ? "true"
              : fmt::format("{} > {}", *stored_end_, AsTime(std::to_string(unchanged_until_))));
    }
    // The rows of a closed session must go at once, or a later row could open it again.
    if (closes_) {
      state.segments.erase("rows");
      Keep(change, state,
           table::StateRows::Storing(HeldColumns(), fmt::format("FROM {} WHERE __silt_end > {}",
                                                                sessions_.sql(), new_watermark_)),
           kNoWatermark);
    } else if (count_ > rejected_count) {
      Keep(change, state, fresh_, kNoWatermark);
    }
    return counts;
  }

 private:
  bool CanRun(const std::string& query) const {
    try {
      session_.Describe(query);
      return true;
    } catch (const engine::SqlError&) {
      return false;
    }
  }

  bool Binds(const std::string& expression) const {
    return CanRun(fmt::format("FROM {} AS {} WHERE {} IS NULL", batch_.sql(), alias_,
                              engine::Enclose(expression)));
  }

  bool MayAggregate(const std::string& function) const {
    using FunctionKind = engine::FunctionFacts::Kind;
    const engine::FunctionFacts& facts = session_.LookUpFunction(function);
    return facts.kind == FunctionKind::kAggregate || facts.kind == FunctionKind::kMacro;
  }

  // Sessions are those of the rows that the query's WHERE lets through, by what it groups by.
  // Returns a digest of the keys and the filter.
  std::string ReadGrouping() {
    std::vector<std::string> normal_keys;
    std::vector<std::string> normal_filters;
    const project::Model& model = rule_.model;
    const auto grouping = engine::FindGrouping(
        project::ExpandBatchMacros(model.query, {}), project::kSourcePlaceholder,
        schema::FieldNames(columns_), {"window_start", "window_end"});
    const project::Option* given = model.kind.Find("session_key");
    if (grouping) {
      alias_ = engine::QuoteName(grouping->alias);
      for (const engine::Grouping::Part& filter : grouping->filters) {
        if (Binds(filter.sql)) {
          filter_ += " AND " + engine::Enclose(filter.sql);
          normal_filters.push_back(" AND " + engine::Enclose(filter.normal_form));
        } else {
          other_filters_.push_back(filter.sql);
        }
      }
      if (grouping->joined || !other_filters_.empty()) {
        grouping_ = grouping;
      }
    } else if (given == nullptr) {
      model.kind.place().Fail(
          "no SELECT groups @source directly, so it is unknown whose sessions these are. Name the "
          "columns, as in session_key user_id.");
    }
    if (given != nullptr) {
      normal_keys = keys_ = SourceExpressions(*given);
    }
    for (const auto& key :
         given != nullptr ? std::vector<engine::Grouping::Part>() : grouping->keys) {
      if (Binds(key.sql) ||
          std::ranges::none_of(key.functions, std::bind_front(&Sessions::MayAggregate, this))) {
        keys_.push_back(key.sql);
        normal_keys.push_back(key.normal_form);
      }
    }
    for (const std::string& key : keys_) {
      if (!Binds(key)) {
        model.kind.place().Fail(fmt::format(
            "sessions cannot go by {}, since @source alone does not give that. Name columns of it "
            "with session_key.",
            key));
      }
    }
    std::ranges::sort(normal_keys);
    std::ranges::sort(normal_filters);
    // Tables store this digest, so the text that it is made of must stay as it is.
    return HashBytes(Join(normal_keys, ", ") + "true" + Join(normal_filters, "")).Hex();
  }

  // Those of `rows` that pass the query's joins, and the conditions that need more than @source.
  std::string Admitted(const std::string& rows) {
    if (!grouping_) {
      return rows;
    }
    numbered_ = session_.Materialize(
        fmt::format("SELECT *, row_number() OVER () AS __silt_number FROM ({})", rows));
    const engine::Relation source = session_.Name({"FROM " + numbered_.sql()}, "source");
    const auto passing = [&](const std::string& condition) {
      std::string query = fmt::format(
          "SELECT {}.__silt_number FROM {} WHERE {}", alias_,
          grouping_->joined.value_or(fmt::format("{} AS {}", project::kSourcePlaceholder, alias_)),
          condition);
      for (const std::string& with : std::views::reverse(grouping_->withs)) {
        query = fmt::format("{} FROM ({})", with, query);
      }
      // DuckDB quotes the word when it prints the name.
      query = ReplaceAll(query, "__silt_source.\"source\"", project::kSourcePlaceholder);
      return ReplaceAll(query, project::kSourcePlaceholder, source.sql());
    };
    // What needs the bounds of the session, or an output, can only act on it afterwards.
    if (!CanRun(passing("true"))) {
      return rows;
    }
    std::string condition = "true";
    for (const std::string& filter : other_filters_) {
      condition += CanRun(passing(filter)) ? " AND " + engine::Enclose(filter) : "";
    }
    numbered_ = session_.Materialize(
        fmt::format("SELECT * EXCLUDE (__silt_number) FROM {} WHERE __silt_number IN ({})",
                    numbered_.sql(), passing(condition)));
    return "FROM " + numbered_.sql();
  }

  std::string Sessionized(const std::string& rows) const {
    std::string values;
    std::string keys = "NULL";
    for (size_t i = 0; i < keys_.size(); ++i) {
      values += fmt::format(", {} AS __silt_key_{}", keys_[i], i);
      keys += fmt::format(", __silt_key_{}", i);
    }
    return fmt::format(
        "SELECT *, min({0}) OVER s AS __silt_start, max({0}) OVER s + {1} AS __silt_end FROM ("
        "SELECT *, count(*) FILTER (__silt_begins) OVER k AS __silt_session FROM ("
        "SELECT *, {0} > lag({0}) OVER k + {1} AS __silt_begins FROM ("
        "SELECT *{2} FROM ({3}) AS {4} WHERE {5}) WINDOW k AS ({6})) WINDOW k AS ({6})) "
        "WINDOW s AS (PARTITION BY {7}, __silt_session)",
        kTimeColumn, rule_.gap_micros, values, rows, alias_, filter_,
        fmt::format("PARTITION BY {} ORDER BY {}", keys, kTimeColumn), keys);
  }

  std::string alias_ = "source";
  std::string filter_ = "true";
  std::vector<std::string> keys_;
  std::optional<engine::Grouping> grouping_;  // If other tables have a say in which rows count.
  std::vector<std::string> other_filters_;
  engine::Relation numbered_;
  std::string fresh_;
  bool is_idle_;  // Whether the table stays as it is.
  bool closes_;
  int64_t unchanged_until_;
  engine::Relation sessions_;
};

}  // namespace

std::unique_ptr<Stage> StageSessions(const WindowRule& rule, const EventClock& clock,
                                     const StageRequest& request) {
  return std::make_unique<Sessions>(rule, clock, request);
}

}  // namespace silt::kinds
