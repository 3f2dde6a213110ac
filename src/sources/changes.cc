// CHANGES: the inserts, updates and deletes of a Delta table.

#include "table/changes.h"

#include "sources/table_feed.h"
#include "table/change.h"

namespace silt::sources {
namespace {

class ChangesFeed final : public TableFeed {
 public:
  ChangesFeed(const FeedRequest& request, const engine::TableName& table)
      : TableFeed(request, table, true) {}

 private:
  Batch ReadAll(const lake::SnapshotPtr& snapshot) override {
    return {session().Name(table::RowsAsInserts(session(), snapshot), "source"),
            table::CountLiveRows(session(), engine::ScanSpec::Of(snapshot))};
  }

  // Stored, since working the changes out is dear and they must be counted too.
  std::optional<Batch> ReadSince(const lake::SnapshotPtr& latest, int64_t first) override {
    const auto changes = table::ChangeRows(session(), latest, first);
    if (!changes) {
      return std::nullopt;
    }
    int64_t count = 0;
    const engine::Relation rows = session().Materialize(
        fmt::format("SELECT * REPLACE ({0} + {1} AS {0}) FROM ({2})", table::kSequenceColumn,
                    sequence_offset(), changes->query),
        &count);
    return Batch{session().Name({"FROM " + rows.sql(), {rows}}, "source"), count};
  }
};

class Changes final : public Source {
 public:
  explicit Changes(engine::TableUse table) : table_(std::move(table)) {}

  SourceTraits traits() const override { return {.runs_on_spark = true}; }
  std::vector<engine::TableUse> inputs() const override { return {table_}; }
  bool gives_change_rows() const override { return true; }
  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& /*progress*/) const override {
    return NoRowsOf(session, table_.name,
                    fmt::format("*, '' AS {}, 0::BIGINT AS {}", table::kChangeTypeColumn,
                                table::kSequenceColumn));
  }
  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<ChangesFeed>(request, table_.name);
  }

 private:
  engine::TableUse table_;
};

}  // namespace

std::unique_ptr<Source> MakeChanges(const project::Clause& clause, const Consumer& consumer) {
  clause.Allow({"table"});
  return std::make_unique<Changes>(TableFeed::ReadTable(clause, consumer));
}

}  // namespace silt::sources
