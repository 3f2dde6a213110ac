#include "run/upkeep/unloaded_rows.h"

#include "base/strings.h"
#include "engine/analysis/join_trace.h"
#include "engine/sql/quote.h"
#include "run/executing/batch_writer.h"
#include "run/executing/waiting_rows.h"
#include "run/planning/intervals.h"
#include "table/edit.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

// These differ each time that a row is read.
bool TellsOfReading(const std::string& column) {
  return ContainsIgnoreCase({table::kChangeTypeColumn, table::kSequenceColumn, "_metadata"},
                            column);
}

// All rows that the model's source has now.
class WholeSource {
 public:
  WholeSource(Workspace& workspace, const Step& step) {
    engine::Session& session = workspace.session();
    const lake::TablePtr table = session.warehouse().TableNamed(step.model.name);
    if (step.source) {
      feed_ = step.source->Open(
          {.session = session, .target = table, .published = table, .is_trial = true});
      feed_->Next();
      rows_ = feed_->Rows().value();
    }
  }

  // Empty for a model without a source.
  const std::string& sql() const { return rows_.sql(); }

 private:
  std::unique_ptr<sources::Feed> feed_;
  engine::Relation rows_;
};

// Gives a query as of a time.
using QueryAt = std::function<std::string(int64_t now_micros)>;

// Those that do not follow the clock or chance, as two runs at different times show.
std::vector<std::string> StableColumns(engine::Session& session, const QueryAt& query) {
  constexpr int64_t kShiftMicros = (400 * kMicrosPerDay) + 3'661'001'001;
  const int64_t now_micros = NowMicros();
  const std::vector<std::string> names = schema::FieldNames(session.Describe(query(now_micros)));
  const auto checksums = [&](int64_t micros) {
    const std::shared_ptr<void> reset(nullptr,
                                      [&](void* /*nothing*/) { session.SetClock(std::nullopt); });
    session.SetClock(micros);
    return session.Query("SELECT sum(hash(COLUMNS(*))), count(*) FROM " +
                         engine::Enclose(query(micros)))[0];
  };
  const engine::Row first = checksums(now_micros);
  const engine::Row second = checksums(now_micros + kShiftMicros);
  std::vector<std::string> stable;
  for (size_t i = 0; i < names.size(); ++i) {
    // If the clock decides which rows there are, the sums tell nothing.
    if ((first[i] == second[i] || first.back() != second.back()) && !TellsOfReading(names[i])) {
      stable.push_back(names[i]);
    }
  }
  return stable;
}

// The first of these columns that tells the rows apart, if there is one.
std::optional<std::string> UniqueColumn(engine::Session& session, const std::string& rows,
                                        const std::vector<std::string>& columns) {
  for (const std::string& column : columns) {
    if (session.QueryInteger(fmt::format("SELECT (count(DISTINCT {}) = count(*))::INT FROM {}",
                                         engine::QuoteName(column), engine::Enclose(rows))) != 0) {
      return column;
    }
  }
  return std::nullopt;
}

// SQL for the member of a JSON object, as JSON.
std::string MemberOf(const char* object, const std::string& name) {
  return fmt::format("json_extract({}, {})", object,
                     engine::QuoteText("/" + ReplaceAll(ReplaceAll(name, "~", "~0"), "/", "~1")));
}

// For records with these members: a query for each `record` that the rows do not have as it is,
// with what is to be `kept` of it. That is NULL if it is to go.
std::string FatesOfShape(engine::Session& session, const std::string& records,
                         const std::vector<std::string>& members, const std::string& rows,
                         const std::vector<std::string>& stable) {
  const schema::Schema columns = session.Describe(rows);
  std::vector<std::string> comparable;
  std::string is_same = "true";
  std::vector<std::string> kept;
  for (const std::string& name : members) {
    const bool is_stable = ContainsIgnoreCase(stable, name);
    const bool counts =
        is_stable || (schema::FindField(columns, name) == nullptr && !TellsOfReading(name));
    const std::string is_equal =
        counts ? fmt::format("{}::VARCHAR IS NOT DISTINCT FROM {}::VARCHAR",
                             MemberOf("record", name), MemberOf("given", name))
               : "true";
    is_same += " AND " + is_equal;
    kept.push_back(fmt::format("{}, CASE WHEN {} THEN {} END", engine::QuoteText(name), is_equal,
                               MemberOf("record", name)));
    if (is_stable) {
      comparable.push_back(name);
    }
  }
  const std::string given =
      fmt::format("(SELECT to_json(struct_pack({})) AS given FROM {}) g",
                  engine::QuoteNames(schema::FieldNames(columns)), engine::Enclose(rows));
  const auto key = UniqueColumn(session, rows, comparable);
  if (!key) {
    return fmt::format("SELECT record, NULL::VARCHAR AS kept FROM {} r ANTI JOIN {} ON {}", records,
                       given, is_same);
  }
  return fmt::format(
      "SELECT record, CASE WHEN given IS NOT NULL THEN json_object({})::VARCHAR END AS kept FROM "
      "{} r LEFT JOIN {} ON {}::VARCHAR = {}::VARCHAR WHERE given IS NULL OR NOT ({})",
      Join(kept, ", "), records, given, MemberOf("record", *key), MemberOf("given", *key), is_same);
}

// The same for records of any shape. Each is compared in the columns that it has, since more may
// have come since.
std::string FatesOf(engine::Session& session, const std::string& records, const QueryAt& query,
                    int64_t now_micros) {
  const std::vector<std::string> stable = StableColumns(session, query);
  const std::string members = "to_json(json_keys(record))::VARCHAR";
  std::vector<std::string> parts;
  for (const engine::Row& shape :
       session.Query(fmt::format("SELECT DISTINCT {} FROM {}", members, records))) {
    const std::string text = shape[0].value_or("[]");
    parts.push_back(engine::Enclose(FatesOfShape(
        session, fmt::format("(FROM {} WHERE {} = {})", records, members, engine::QuoteText(text)),
        Json::parse(text), query(now_micros), stable)));
  }
  return Join(parts, " UNION ALL ");
}

// Returns the number of records that it has removed.
int64_t EditRecords(Workspace& workspace, const Step& step, table::Change& change) {
  engine::Session& session = workspace.session();
  const WholeSource source(workspace, step);
  const BatchWriter writer(workspace, step, session.warehouse().TableNamed(step.model.name), false,
                           false);
  const TimeRanges done = ScheduleState::FromJson(workspace.ProgressOf(step).schedule).done;
  const QueryAt results = [&](int64_t now_micros) {
    project::Bindings bindings = step.model.Bind(now_micros);
    bindings.source = source.sql();
    if (step.uses_intervals()) {
      bindings.interval = done.empty() ? TimeRange()
                                       : TimeRange{done.ranges().front().start_micros,
                                                   done.ranges().back().end_micros};
    }
    return writer.Bind(bindings).query;
  };
  const QueryAt inputs = [&](int64_t /*now_micros*/) { return "FROM " + source.sql(); };

  const engine::Relation rows = change.Rows();
  int64_t removed = 0;
  const auto purge = [&](const std::string& condition, const QueryAt& query) {
    int64_t count = 0;
    const engine::Relation records = session.Materialize(
        fmt::format("SELECT DISTINCT record FROM {} WHERE {}", rows.sql(), condition), &count);
    if (count == 0) {
      return;
    }
    const engine::Relation fates =
        session.Materialize(FatesOf(session, records.sql(), query, workspace.NowMicros()));
    removed += table::DeleteWhere(
        change, "quarantine",
        fmt::format("{} AND record IN (SELECT record FROM {})", condition, fates.sql()));
    removed -=
        change.Append({.inserted = {fmt::format("SELECT q.* REPLACE (f.kept AS record) FROM (FROM "
                                                "{} WHERE {}) q JOIN {} f USING (record) "
                                                "WHERE f.kept IS NOT NULL",
                                                rows.sql(), condition, fates.sql())}});
  };
  // A constraint rejects a result of the query. All else rejects a row of the source.
  const std::string is_result = "starts_with(reason, 'breaks the constraint ')";
  if (!step.kind->traits().gathers_across_batches()) {
    purge("json_valid(record) AND " + is_result, results);
  }
  if (step.source) {
    purge("json_valid(record) AND NOT " + is_result, inputs);
  }
  return removed;
}

}  // namespace

bool ReadsOnlyTables(const Step& step) {
  return !step.model.function && (!step.source || !step.source->inputs().empty());
}

UnloadedRows PurgeWaitingRows(Workspace& workspace, const Step& step, table::Change& change,
                              table::KindState& waiting) {
  engine::Session& session = workspace.session();
  WaitingRows rows(session, change.table(), waiting);
  const int64_t before = rows.count();
  // Change rows take back what waits by themselves, and a deletion among them must stay.
  if (rows.count() > 0 && step.source && ReadsOnlyTables(step) &&
      !step.source->gives_change_rows()) {
    const WholeSource source(workspace, step);
    const schema::Schema given = session.Describe("FROM " + source.sql());
    std::string is_same = "true";
    for (const schema::Field& column : rows.columns()) {
      if (schema::FindField(given, column.name) != nullptr) {
        is_same +=
            fmt::format(" AND w.{0} IS NOT DISTINCT FROM s.{0}", engine::QuoteName(column.name));
      }
    }
    rows.Remove(change, fmt::format("SELECT {} FROM {} w ANTI JOIN {} s ON {}",
                                    engine::kRowIdColumn, rows.sql(), source.sql(), is_same));
  }
  rows.Compact(change);
  waiting = rows.state();
  return {before - rows.count(), rows.count()};
}

UnloadedRows PurgeQuarantine(Workspace& workspace, const Step& step,
                             const lake::TablePtr& quarantine, bool may_edit) {
  engine::Session& session = workspace.session();
  // Without a table there is no fence, so a first build may still commit the batch of these rows.
  if (const int64_t batch = workspace.ProgressOf(step).batch(); batch > 0) {
    table::SettleQuarantine(session, session.warehouse().TableNamed(step.model.name), batch);
  }
  int64_t removed = 0;
  try {
    if (table::Change change(session, quarantine);
        may_edit && change.has_rows() && ReadsOnlyTables(step)) {
      removed = EditRecords(workspace, step, change);
      if (!change.empty()) {
        change.Commit({.name = "UPDATE"});
      }
    }
  } catch (const engine::MissingTableError&) {
    removed = 0;  // Without its input, nothing tells which are to go.
  }
  return {removed, table::CountLiveRows(
                       session, engine::ScanSpec::Of(session.warehouse().Pinned(quarantine)))};
}

}  // namespace silt::run
