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

// A query for those of the records that the query does not give. Each is compared in the columns
// that it has, since more may have come since.
std::string RecordsNotGiven(engine::Session& session, const std::string& records,
                            const QueryAt& query, int64_t now_micros) {
  const std::vector<std::string> stable = StableColumns(session, query);
  const std::string rows = query(now_micros);
  const schema::Schema columns = session.Describe(rows);
  std::vector<std::string> parts;
  for (const engine::Row& shape :
       session.Query("SELECT DISTINCT to_json(json_keys(record)) FROM " + records)) {
    std::vector<std::string> pointers;
    for (const std::string name : Json::parse(shape[0].value_or("[]"))) {
      if (ContainsIgnoreCase(stable, name) ||
          (schema::FindField(columns, name) == nullptr && !TellsOfReading(name))) {
        pointers.push_back(
            engine::QuoteText("/" + ReplaceAll(ReplaceAll(name, "~", "~0"), "/", "~1")));
      }
    }
    if (!pointers.empty()) {
      parts.push_back(fmt::format(
          "SELECT record FROM (FROM {0} WHERE to_json(json_keys(record))::VARCHAR = {1}) r ANTI "
          "JOIN "
          "(SELECT to_json(struct_pack({2})) AS given FROM {3}) g "
          "ON json_extract(record, [{4}])::VARCHAR = json_extract(given, [{4}])::VARCHAR",
          records, engine::QuoteText(shape[0].value_or("")),
          engine::QuoteNames(schema::FieldNames(columns)), engine::Enclose(rows),
          Join(pointers, ", ")));
    }
  }
  return parts.empty() ? "SELECT '' WHERE false" : Join(parts, " UNION ALL ");
}

void DeleteRecordsNotGiven(Workspace& workspace, const Step& step, table::Change& change) {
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
  const auto purge = [&](const std::string& condition, const QueryAt& query) {
    int64_t count = 0;
    const engine::Relation records = session.Materialize(
        fmt::format("SELECT DISTINCT record FROM {} WHERE {}", rows.sql(), condition), &count);
    if (count > 0) {
      const engine::Relation gone = session.Materialize(
          RecordsNotGiven(session, records.sql(), query, workspace.NowMicros()));
      table::DeleteWhere(change, "quarantine",
                         fmt::format("{} AND record IN (FROM {})", condition, gone.sql()));
    }
  };
  // A constraint rejects a result of the query. All else rejects a row of the source.
  const std::string is_result = "starts_with(reason, 'breaks the constraint ')";
  if (!step.kind->traits().gathers_across_batches()) {
    purge("json_valid(record) AND " + is_result, results);
  }
  if (step.source) {
    purge("json_valid(record) AND NOT " + is_result, inputs);
  }
}

}  // namespace

bool ReadsOnlyTables(const Step& step) {
  return !step.model.function && (!step.source || !step.source->inputs().empty());
}

int64_t PurgeWaitingRows(Workspace& workspace, const Step& step, table::Change& change,
                         table::KindState& waiting) {
  engine::Session& session = workspace.session();
  WaitingRows rows(session, change.table(), waiting);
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
  return rows.count();
}

int64_t PurgeQuarantine(Workspace& workspace, const Step& step, const lake::TablePtr& quarantine) {
  engine::Session& session = workspace.session();
  table::SettleQuarantine(session, session.warehouse().TableNamed(step.model.name),
                          workspace.ProgressOf(step).batch());
  if (table::Change change(session, quarantine); change.has_rows() && ReadsOnlyTables(step)) {
    DeleteRecordsNotGiven(workspace, step, change);
    if (!change.empty()) {
      change.Commit({.name = "DELETE"});
    }
  }
  return table::CountLiveRows(session,
                              engine::ScanSpec::Of(session.warehouse().Pinned(quarantine)));
}

}  // namespace silt::run
