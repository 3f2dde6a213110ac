#include "kinds/event_log.h"

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/constraints.h"
#include "table/evolution.h"
#include "table/keys.h"
#include "table/state_rows.h"
#include "table/upsert_batch.h"

namespace silt::kinds {
namespace {

using engine::QuoteName;

// An event has the table's columns, and these. Among those that tie in __silt_at, a later batch
// wins, and then a later change row.
constexpr const char* kEventOrder = "__silt_at, __silt_batch, __silt_order";
constexpr const char* kNewestFirst = "__silt_at DESC, __silt_batch DESC, __silt_order DESC";
constexpr const char* kEventFields =
    "__silt_at, __silt_batch, __silt_order, __silt_deletes, __silt_seen_ms";

// The values that can be NULL by themselves: the column, or the fields of a struct.
void CollectLeaves(const std::string& value, const schema::DataType& type,
                   std::vector<std::string>& leaves) {
  leaves.push_back(value);
  for (const schema::Field& field :
       type.id == schema::TypeId::kStruct ? type.children : schema::Schema()) {
    CollectLeaves(fmt::format("struct_extract({}, {})", value, engine::QuoteText(field.name)),
                  field.type, leaves);
  }
}

std::string LastKnown(const std::string& value, const schema::DataType& type) {
  std::string last = fmt::format("last_value({} IGNORE NULLS) OVER life", value);
  if (type.id != schema::TypeId::kStruct) {
    return last;
  }
  std::vector<std::string> fields;
  for (const schema::Field& field : type.children) {
    fields.push_back(
        QuoteName(field.name) + " := " +
        LastKnown(fmt::format("struct_extract({}, {})", value, engine::QuoteText(field.name)),
                  field.type));
  }
  return fmt::format("CASE WHEN {} IS NOT NULL THEN struct_pack({}) END", last, Join(fields, ", "));
}

class EventApplier {
 public:
  EventApplier(table::Change& change, const EventRule& rule, const Rows& rows,
               table::KindState& state)
      : change_(change),
        session_(change.session()),
        rule_(rule),
        rows_(rows),
        log_(change, state.segments["events"]),
        floor_(change, state.segments["truncation"]),
        keys_(engine::QuoteNames(rule.keys)),
        columns_(change.schema()),
        batch_(table::NextBatch(change)),
        now_ms_(*rows.bindings.now_micros / 1000) {
    std::erase_if(columns_, [](const schema::Field& c) {
      return c.name == kStartColumn || c.name == kEndColumn;
    });
  }

  table::RowCounts Run() {
    ReadBatch();
    Truncate();
    if (event_count_ == 0 && !rows_.is_comparison) {
      return {};
    }
    const engine::Relation all = WithEarlier();
    const std::string query = rule_.keeps_versions ? Versions(all.sql()) : Current(all.sql());
    table::UpsertRule upsert{.keys = rule_.keys,
                             .delete_when = "__silt_deletes",
                             .deletes_missing = rows_.is_comparison};
    if (rule_.keeps_versions) {
      upsert.keys.emplace_back(kStartColumn);
    }
    const table::RowCounts counts = table::Upsert(
        change_, upsert, table::UpsertBatch(change_, upsert, session_.Describe(query), query));
    log_.Add(fmt::format("SELECT {}, {} FROM {} ORDER BY {}", KeptColumns(), kEventFields,
                         events_.sql(), keys_),
             std::bind_front(&EventApplier::Reduce, this));
    if (!rule_.keeps_versions) {
      return counts.Of(row_count_, counts.written());
    }
    const int64_t deletions =
        session_.QueryInteger("SELECT count_if(__silt_deletes) FROM " + events_.sql());
    return counts.Of(row_count_, counts.inserted + std::min(counts.updated, deletions));
  }

 private:
  std::string KeptColumns() const {
    return rule_.keeps_values() ? engine::QuoteNames(schema::FieldNames(columns_)) : keys_;
  }

  std::string Condition(const std::optional<std::string>& condition) const {
    return engine::Enclose(
               project::ExpandBatchMacros(condition.value_or("false"), rows_.bindings)) +
           " IS TRUE";
  }

  // Of change rows, what an update takes away is no event unless it leaves its key.
  std::string Marked() const {
    const std::string sequence = engine::QuoteNames(rule_.sequence_by);
    const std::string removes = rows_.are_changes
                                    ? fmt::format("{} IN ('{}', '{}')", table::kChangeTypeColumn,
                                                  table::kDelete, table::kPreimage)
                                    : "false";
    return fmt::format(
        "SELECT *, {0} AS __silt_at, {1}::BIGINT AS __silt_batch, {2} AS __silt_order, {3} OR {4} "
        "AS __silt_deletes, "
        "{5}::BIGINT AS __silt_seen_ms, {6} AS __silt_truncates, {7} IS NULL AS __silt_lacks_place "
        "FROM {8} {9}",
        rule_.sequence_by.size() == 1 ? sequence : "struct_pack(" + sequence + ")", batch_,
        rows_.are_changes ? table::kSequenceColumn : "0::BIGINT", removes,
        Condition(rule_.delete_when), now_ms_, Condition(rule_.truncate_when),
        ReplaceAll(sequence, "\", \"", "\" IS NULL OR \""), engine::Enclose(rows_.query),
        rows_.are_changes
            ? fmt::format("QUALIFY NOT ({0} AND (lead(if({0}, NULL, {1})) OVER (PARTITION BY {2} "
                          "ORDER BY {1}, NOT {0}) <= {1} + 1) IS TRUE)",
                          removes, table::kSequenceColumn, keys_)
            : "");
  }

  // `query` with the table's columns and types, and those of an event.
  std::string Typed(const std::string& query, const schema::Schema& extra = {}) const {
    const schema::Schema given = session_.Describe(query);
    schema::Schema wanted = columns_;
    for (const std::string& name : Split(ReplaceAll(kEventFields, " ", ""), ',')) {
      wanted.push_back(*schema::FindField(given, name));
    }
    wanted.insert(wanted.end(), extra.begin(), extra.end());
    return table::RowsAsStored(change_, wanted, given, query);
  }

  // The table need not store the sequence, so only the earlier events tell what its type was.
  void CheckSameOrder() const {
    if (log_.empty() || row_count_ == 0) {
      return;
    }
    const auto parts_in = [&](const std::string& events) {
      const schema::Schema at = session_.Describe("SELECT __silt_at FROM " + events);
      return rule_.sequence_by.size() == 1 ? at : at[0].type.children;
    };
    const schema::Schema earlier = parts_in(log_.sql());
    const schema::Schema now = parts_in(marked_.sql());
    for (size_t i = 0; i < now.size(); ++i) {
      table::CheckOrdersAlike(rule_.sequence_by[i], earlier[i].type, now[i].type);
    }
  }

  void ReadBatch() {
    const schema::DataType flag{schema::TypeId::kBoolean};
    marked_ = session_.Materialize(
        Typed(Marked(), {{"__silt_truncates", flag}, {"__silt_lacks_place", flag}}), &row_count_);
    table::ReportNulls(session_, rule_.keys, marked_.sql(), rows_.on_null);
    CheckSameOrder();
    if (const auto found = session_.ShowRows(
            fmt::format("SELECT {} FROM {} WHERE __silt_lacks_place", keys_, marked_.sql()), 1);
        !found.empty()) {
      throw Error(
          "sequence_by is NULL in an event for {}, so it has no place. Give it one in the query{}.",
          found[0], rows_.are_changes ? ", or use sequence_by _sequence" : "");
    }
    events_ =
        session_.Materialize(fmt::format("SELECT DISTINCT * EXCLUDE (__silt_truncates, "
                                         "__silt_lacks_place) FROM {} WHERE NOT __silt_truncates",
                                         marked_.sql()),
                             &event_count_);
    const auto tie = session_.ShowRows(
        fmt::format(
            "SELECT {0}, __silt_at AS sequence FROM {1} GROUP BY {0}, __silt_at, __silt_order "
            "HAVING count(*) > 1 AND NOT bool_and(__silt_deletes)",
            keys_, events_.sql()),
        1);
    if (!tie.empty()) {
      throw table::KeyTieError(
          "events of this batch share {} and differ. Fix the input, or name a further column in "
          "sequence_by.",
          tie[0]);
    }
  }

  // A truncation deletes each key that has an earlier event. Such events are dropped if they come
  // late.
  void Truncate() {
    std::string points =
        fmt::format("SELECT __silt_at FROM {} WHERE __silt_truncates", marked_.sql());
    for (const int64_t sequence : rows_.truncations) {
      if (rule_.sequence_by != std::vector<std::string>{table::kSequenceColumn}) {
        throw Error(
            "the source was truncated, which has no place in sequence_by. Use sequence_by "
            "_sequence, or rebuild the model with --full-refresh.");
      }
      points += fmt::format(" UNION ALL SELECT {}::BIGINT", sequence);
    }
    int64_t count = 0;
    const engine::Relation fresh = session_.Materialize(points, &count);
    if (count > 0) {
      std::string known = fmt::format("SELECT {}, __silt_at FROM {}", keys_, events_.sql());
      known += log_.empty()
                   ? ""
                   : fmt::format(" UNION ALL SELECT {}, __silt_at FROM {}", keys_, log_.sql());
      events_ = session_.Materialize(
          fmt::format("FROM {0} UNION ALL BY NAME SELECT DISTINCT {1}, t.__silt_at, 0::BIGINT AS "
                      "__silt_batch, 0::BIGINT AS "
                      "__silt_order, true AS __silt_deletes, {2}::BIGINT AS __silt_seen_ms FROM "
                      "({3}) e JOIN {4} t ON e.__silt_at < t.__silt_at",
                      events_.sql(), keys_, now_ms_, known, fresh.sql()),
          &event_count_);
    }
    if (!floor_.empty()) {
      events_ = session_.Materialize(
          fmt::format("FROM {} WHERE __silt_at >= (SELECT max(__silt_at) FROM {})", events_.sql(),
                      floor_.sql()),
          &event_count_);
    }
    if (count > 0) {
      floor_.Add("FROM " + fresh.sql(), [](const std::string& rows, bool /*are_all*/) {
        return "SELECT max(__silt_at) AS __silt_at FROM " + rows;
      });
    }
  }

  engine::Lookup KeysOfEvents() const {
    return {.keys = rule_.keys,
            .wanted = fmt::format("SELECT {} FROM {}", keys_, events_.sql()),
            .wanted_count = event_count_,
            .columns = std::vector<std::string>{kStartColumn},
            .copies_all = true};
  }

  // For each key of the batch, __silt_since is the start of the last version that begins before its
  // events. They cannot change the versions before that one.
  engine::Relation LastUntouchedStarts() const {
    const engine::Relation versions = change_.RowsWithKeys(KeysOfEvents());
    return session_.Materialize(fmt::format(
        "WITH k AS (SELECT {0}, min(__silt_at) AS __silt_at FROM {1} GROUP BY ALL) "
        "SELECT {0}, max(__silt_since) AS __silt_since FROM (SELECT {2}, t.{3} AS __silt_since "
        "FROM {4} t JOIN k ON {5} AND t.{3} < k.__silt_at UNION ALL SELECT {0}, NULL FROM k) "
        "GROUP BY ALL",
        keys_, events_.sql(), table::QualifiedNames("k", rule_.keys), kStartColumn, versions.sql(),
        table::KeyCondition(session_, rule_.keys, "t", "k", events_.sql())));
  }

  // The batch's events, and those earlier ones of their keys that bear on the result.
  engine::Relation WithEarlier() const {
    const std::string fresh =
        fmt::format("SELECT *, true AS __silt_is_fresh FROM {}", events_.sql());
    if (log_.empty()) {
      return session_.Materialize(fresh);
    }
    // Where NULLs are ignored, a value may come from an event of any age.
    const bool is_bounded = rule_.keeps_versions && !rule_.ignores_nulls;
    const engine::Relation wanted = is_bounded ? LastUntouchedStarts() : events_;
    const engine::Relation logged = log_.WithKeys(KeysOfEvents());
    const std::string earlier = fmt::format(
        "FROM {} e SEMI JOIN {} k ON {} {}", logged.sql(), wanted.sql(),
        table::KeyCondition(session_, rule_.keys, "e", "k", events_.sql()),
        is_bounded ? "AND (k.__silt_since IS NULL OR e.__silt_at >= k.__silt_since)" : "");
    return session_.Materialize(
        fmt::format("{} UNION ALL SELECT *, false FROM ({})", fresh, Typed(earlier)));
  }

  // With each event's values filled in from those since its key's last deletion, if NULLs are
  // ignored.
  std::string Filled(const std::string& events) const {
    if (!rule_.ignores_nulls) {
      return "FROM " + events;
    }
    std::vector<std::string> values;
    for (const schema::Field& column : columns_) {
      values.push_back(LastKnown(QuoteName(column.name), column.type) + " AS " +
                       QuoteName(column.name));
    }
    return fmt::format(
        "SELECT {0}, {1}, __silt_is_fresh FROM ({2}) WINDOW life AS (PARTITION BY {3}, "
        "__silt_life, __silt_deletes "
        "ORDER BY {4} ROWS UNBOUNDED PRECEDING)",
        Join(values, ", "), kEventFields, WithLives(events), keys_, kEventOrder);
  }

  // __silt_life counts the deletions of the key that follow the event.
  std::string WithLives(const std::string& events) const {
    return fmt::format(
        "SELECT *, coalesce(count_if(__silt_deletes) OVER (PARTITION BY {} ORDER BY {} ROWS "
        "BETWEEN UNBOUNDED "
        "PRECEDING AND 1 PRECEDING), 0) AS __silt_life FROM {}",
        keys_, kNewestFirst, events);
  }

  std::string Current(const std::string& events) const {
    return fmt::format(
        "FROM ({}) QUALIFY row_number() OVER (PARTITION BY {} ORDER BY {}) = 1 AND {}",
        Filled(events), keys_, kNewestFirst, rule_.ignores_nulls ? "true" : "__silt_is_fresh");
  }

  // A row for each version, and one that deletes for each event that begins none.
  std::string Versions(const std::string& events) const {
    std::string begins = "__silt_deletes OR coalesce(lag(__silt_deletes) OVER w, true)";
    std::vector<std::string> values;
    for (const schema::Field& column : columns_) {
      const std::string name = QuoteName(column.name);
      if (ContainsIgnoreCase(rule_.listed, column.name) == rule_.tracks_only_listed) {
        begins += fmt::format(" OR {0} IS DISTINCT FROM lag({0}) OVER w", name);
      }
    }
    const std::string distinct = fmt::format(
        "(FROM {} QUALIFY row_number() OVER (PARTITION BY {}, __silt_at ORDER BY {}) = 1)", events,
        keys_, kNewestFirst);
    const std::string numbered = fmt::format(
        "SELECT *, count_if(__silt_begins) OVER w AS __silt_version FROM (SELECT *, {0} AS "
        "__silt_begins, lead(__silt_at) OVER w AS __silt_next FROM ({1}) WINDOW w AS ({2})) WINDOW "
        "w AS ({2})",
        begins, Filled(distinct), fmt::format("PARTITION BY {} ORDER BY __silt_at", keys_));
    const std::string columns = engine::QuoteNames(schema::FieldNames(columns_));
    return fmt::format(
        "WITH numbered AS MATERIALIZED ({0}) SELECT {1}, min(__silt_at) OVER v AS {2}, __silt_next "
        "AS {3}, __silt_deletes "
        "FROM numbered WINDOW v AS (PARTITION BY {4}, __silt_version) QUALIFY __silt_at = "
        "max(__silt_at) OVER v "
        "UNION ALL BY NAME SELECT {4}, __silt_at AS {2}, true AS __silt_deletes FROM numbered "
        "WHERE NOT __silt_begins",
        numbered, columns, kStartColumn, kEndColumn, keys_);
  }

  // A tombstone can go only with all older events of its key.
  std::string Reduce(const std::string& events, bool are_all) const {
    if (rule_.keeps_versions) {
      return fmt::format(
          "FROM {0} QUALIFY row_number() OVER (PARTITION BY {1}, __silt_at ORDER BY {2}) = 1 ORDER "
          "BY {1}",
          events, keys_, kNewestFirst);
    }
    std::string matters =
        fmt::format("row_number() OVER (PARTITION BY {} ORDER BY {}) = 1 OR __silt_deletes", keys_,
                    kNewestFirst);
    std::vector<std::string> leaves;
    for (const schema::Field& column :
         rule_.ignores_nulls ? session_.Describe("FROM " + events) : schema::Schema()) {
      if (!column.name.starts_with("__silt_")) {
        CollectLeaves(QuoteName(column.name), column.type, leaves);
      }
    }
    for (const std::string& leaf : leaves) {
      matters += fmt::format(
          " OR ({0} IS NOT NULL AND count({0}) OVER (PARTITION BY {1} ORDER BY {2} ROWS UNBOUNDED "
          "PRECEDING) = 1)",
          leaf, keys_, kNewestFirst);
    }
    return fmt::format(
        "SELECT * EXCLUDE (__silt_life) FROM ({}) WHERE __silt_life = 0 AND NOT ({} AND "
        "__silt_deletes AND __silt_seen_ms < {}) QUALIFY {} ORDER BY {}",
        WithLives(events), are_all && rule_.tombstone_ms, now_ms_ - rule_.tombstone_ms.value_or(0),
        matters, keys_);
  }

  table::Change& change_;
  engine::Session& session_;
  const EventRule& rule_;
  const Rows& rows_;
  table::StateRows log_;
  table::StateRows floor_;
  std::string keys_;
  schema::Schema columns_;  // Without the two of validity.
  int64_t batch_;
  int64_t now_ms_;
  engine::Relation marked_;
  engine::Relation events_;
  int64_t row_count_ = 0;
  int64_t event_count_ = 0;
};

}  // namespace

void CheckSameRule(const EventRule& rule, table::KindState& state) {
  const Json shape = {Lower(Join(rule.keys, ",")), Lower(Join(rule.sequence_by, ",")),
                      rule.keeps_versions, rule.ignores_nulls};
  if (!state.marks.is_null() && state.marks != shape) {
    throw Error(
        "keys, sequence_by, scd_type or ignore_null_updates is not what it was, so the events that "
        "were kept mean something else. Rebuild the model with --full-refresh.");
  }
  state.marks = shape;
}

table::RowCounts ApplyEvents(table::Change& change, const EventRule& rule, const Rows& rows,
                             table::KindState& state) {
  CheckSameRule(rule, state);
  if (rows.is_comparison) {
    state.segments.clear();
  }
  return EventApplier(change, rule, rows, state).Run();
}

}  // namespace silt::kinds
