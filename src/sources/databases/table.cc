// TABLE: the rows of a database's table or query. They are those past a cursor's mark, those of an
// interval, or all.

#include "base/clock.h"
#include "base/ids.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/databases/replica_source.h"
#include "sources/databases/table_options.h"

namespace silt::sources {
namespace databases {
namespace {

// Keeps no mark.
class PlainFeed final : public Feed {
 public:
  PlainFeed(const TableOptions& options, FeedRequest request)
      : options_(options), request_(std::move(request)) {}

  Pending Preview() override { return {true, "all rows of its table or query"}; }
  bool Next() override { return !std::exchange(is_done_, true); }

  std::optional<engine::Relation> Rows() override {
    client_ = options_.where.Connect(request_.session, request_.clients.get());
    client_->BeginSnapshot();
    origin_ = options_.where.Describe(*client_, request_.bindings);
    const auto [coarse, exact] = options_.cursor
                                     ? IntervalConditions()
                                     : std::pair<std::string, std::string>("1 = 1", "true");
    spool_ = std::make_shared<Spool>(
        request_.session,
        client_->Stream(origin_.columns, fmt::format(" FROM {} WHERE {}", origin_.sql, coarse)));
    const engine::Relation lines =
        OfferLines(request_.session, spool_, origin_.columns, origin_.name);
    return request_.session.Name({fmt::format("FROM {} WHERE {}", lines.sql(), exact), {lines}},
                                 "source");
  }

  BatchEnd Finish(table::Change& /*change*/, table::Progress& /*progress*/) override {
    return {{.read = spool_->Drain()}};
  }

  std::string Close() override {
    if (client_) {
      Park(client_, request_.clients.get());
    }
    return "all rows of " + origin_.name;
  }

 private:
  // For the database, and for DuckDB. Where the database cannot compare the times, it gets whole
  // days.
  std::pair<std::string, std::string> IntervalConditions() {
    const Column column = NamedColumns(*options_.cursor, origin_)[0];
    const bool is_sqlite = client_->product() == Client::Product::kSqlite;
    const bool is_date = column.type.id == schema::TypeId::kDate;
    if (!is_date && !column.type.IsTimestamp() &&
        !(is_sqlite && column.type.id == schema::TypeId::kString)) {
      options_.cursor->place().Fail(fmt::format(
          "{} is {}, and must be a date or a timestamp to choose the rows of an interval",
          column.name, engine::SqlType(column.type)));
    }
    const auto bound = [&](int64_t micros) {
      const int64_t day = FloorDivide(request_.bindings.zone.ToLocal(micros), kMicrosPerDay);
      return is_date ? FormatDate(day) : ReplaceAll(FormatIsoTime(micros), "T", " ");
    };
    const auto [start, end] = *request_.bindings.interval;
    const auto between = [&](const std::string& name, const std::string& low,
                             const std::string& high) {
      return fmt::format("{0} >= '{1}' AND {0} < '{2}'", name, low, high);
    };
    const std::string name = client_->QuoteName(column.name);
    if (!client_->InOrder(column, name, false)) {
      return {between(name, bound(start), bound(end)), "true"};
    }
    return {between(name, FormatDate(FloorDivide(start, kMicrosPerDay) - 1),
                    FormatDate(FloorDivide(end, kMicrosPerDay) + 2)),
            between(engine::QuoteName(column.name) + "::TIMESTAMPTZ", bound(start), bound(end))};
  }

  const TableOptions& options_;
  FeedRequest request_;
  std::shared_ptr<Client> client_;
  Origin origin_;
  std::shared_ptr<Spool> spool_;
  bool is_done_ = false;
};

void RefuseOptions(const project::Clause& clause, std::initializer_list<std::string_view> names,
                   std::string_view why) {
  for (const std::string_view name : names) {
    if (const project::Option* option = clause.Find(name)) {
      option->place().Fail(fmt::format("{} {}", name, why));
    }
  }
}

void ReadMarkOptions(const project::Clause& clause, const Consumer& consumer,
                     TableOptions& options) {
  if (consumer.kind.needs_whole_batches() || consumer.kind.replaces_table()) {
    RefuseOptions(clause, {"cursor"},
                  "gives only new rows, so this kind would lose the others. Remove it, or choose "
                  "another kind.");
  }
  if (const project::Option* lookback = clause.Find("lookback")) {
    const bool is_count = ParseInteger(lookback->value()).has_value();
    options.lookback =
        Lookback{is_count ? lookback->Count() : lookback->DurationMillis() * 1000, !is_count};
  }
  if (const project::Option* key = clause.Find("key")) {
    options.key = *key;
  }
  const project::Option* reconcile = clause.Find("reconcile_deletes");
  if (reconcile != nullptr && !EqualsIgnoreCase(reconcile->value(), "false")) {
    options.reconcile_ms =
        EqualsIgnoreCase(reconcile->value(), "true") ? 0 : reconcile->DurationMillis();
  }
}

class TableSource final : public Source {
 public:
  TableSource(const project::Clause& clause, const Consumer& consumer)
      : options_{.where = {clause, consumer},
                 .is_keyed = consumer.kind.is_keyed(),
                 .may_read_again = consumer.kind.is_keyed() && !consumer.adds_up,
                 .uses_intervals = consumer.uses_intervals} {
    if (const project::Option* cursor = clause.Find("cursor")) {
      options_.cursor = *cursor;
      cursor->Names();
    }
    if (options_.cursor && !consumer.uses_intervals) {
      ReadMarkOptions(clause, consumer, options_);
      return;
    }
    RefuseOptions(
        clause, {"lookback", "key", "reconcile_deletes"},
        consumer.uses_intervals
            ? "has no effect where rows are read by interval. The kind has a lookback of its own."
            : "has no effect without a cursor");
    const project::Option* query = clause.Find("query");
    const bool filters_itself = query != nullptr && query->value().find("@{") != std::string::npos;
    if (!options_.cursor && consumer.uses_intervals && !filters_itself) {
      options_.cursor =
          consumer.time_column ? *consumer.time_column : clause.Require("cursor", "created_at");
    }
    if (!consumer.uses_intervals && !consumer.kind.is_keyed() && !consumer.kind.replaces_table() &&
        !consumer.kind.replaces_groups()) {
      clause.Require("cursor", "updated_at");
    }
    if (options_.cursor) {
      options_.cursor = {"cursor", engine::QuoteName(options_.cursor->Names()[0]),
                         options_.cursor->place()};
    }
  }

  bool gives_change_rows() const override { return options_.reconcile_ms.has_value(); }
  bool takes_intervals() const override { return true; }
  std::string Fingerprint(engine::Session& /*session*/) const override { return NewId(); }

  std::vector<std::string> Risks() const override {
    if (!has_mark() || options_.reconcile_ms) {
      return {};
    }
    if (options_.is_keyed) {
      return {
          "a cursor does not show hard deletes, so deleted rows stay in the table. Add "
          "reconcile_deletes "
          "'1 day' or the kind's delete_when, or use source CDC or SNAPSHOT."};
    }
    const std::string name = Lower(options_.cursor->Names()[0]);
    if (name.find("updat") == std::string::npos && name.find("modif") == std::string::npos) {
      return {};
    }
    return {
        "under APPEND a row is added again each time that its cursor moves, as a duplicate, and "
        "deletes do not show. Use kind INCREMENTAL_BY_UNIQUE_KEY with reconcile_deletes."};
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return has_mark() ? OpenCursorFeed(options_, request)
                      : std::make_unique<PlainFeed>(options_, request);
  }

 private:
  bool has_mark() const { return options_.cursor && !options_.uses_intervals; }

  TableOptions options_;
};

}  // namespace
}  // namespace databases

std::unique_ptr<Source> MakeTable(const project::Clause& clause, const Consumer& consumer) {
  if (consumer.kind.takes_source_key) {
    return databases::MakeReplicaSource(clause, consumer);
  }
  clause.Allow({"connection", "table", "query", "cursor", "lookback", "key", "reconcile_deletes",
                "types", "exclude_columns"});
  return std::make_unique<databases::TableSource>(clause, consumer);
}

}  // namespace silt::sources
