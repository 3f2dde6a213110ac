// STREAM: the rows appended to a table.

#include <algorithm>

#include "sources/table_feed.h"
#include "table/changes.h"

namespace silt::sources {
namespace {

class StreamFeed final : public TableFeed {
 public:
  StreamFeed(const FeedRequest& request, const engine::TableName& table, bool skips_changes)
      : TableFeed(request, table, false), skips_changes_(skips_changes) {}

 private:
  Batch Offer(engine::ScanSpec spec) const {
    const int64_t count = table::CountLiveRows(session(), spec);
    return {session().Scan(std::move(spec), "source"), count};
  }

  Batch ReadAll(const lake::SnapshotPtr& snapshot) override {
    return Offer(engine::ScanSpec::Of(snapshot));
  }

  std::optional<Batch> ReadSince(const lake::SnapshotPtr& latest, int64_t first) override {
    engine::ScanSpec spec = engine::ScanSpec::LayoutOf(*latest);
    for (const int64_t version : latest->table()->VersionsBetween(first, latest->version())) {
      lake::Commit commit = latest->table()->ReadCommit(version);
      if (std::ranges::any_of(commit.removes, &schema::DataFile::data_change)) {
        if (skips_changes_) {
          continue;
        }
        throw Error(
            "version {} of {} updated or deleted rows, and STREAM follows only appends. Use "
            "source CHANGES to follow those too, set skip_change_commits true to pass over such "
            "commits, or rebuild the model with --full-refresh.",
            version, table_name());
      }
      for (schema::DataFile& file : commit.adds) {
        if (file.data_change) {
          spec.Add(std::move(file));
        }
      }
    }
    table::RequireFiles(spec);
    return spec.files.empty() ? std::nullopt : std::optional(Offer(std::move(spec)));
  }

  bool skips_changes_;
};

class Stream final : public Source {
 public:
  Stream(const project::Clause& clause, const Consumer& consumer)
      : table_(TableFeed::ReadTable(clause, consumer)),
        skips_changes_(clause.Flag("skip_change_commits", false)) {}

  SourceTraits traits() const override {
    return {.stops_at_changes = !skips_changes_, .runs_on_spark = true};
  }
  std::vector<engine::TableUse> inputs() const override { return {table_}; }
  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& /*progress*/) const override {
    return NoRowsOf(session, table_.name, "*");
  }
  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<StreamFeed>(request, table_.name, skips_changes_);
  }

 private:
  engine::TableUse table_;
  bool skips_changes_;
};

}  // namespace

std::unique_ptr<Source> MakeStream(const project::Clause& clause, const Consumer& consumer) {
  clause.Allow({"table", "skip_change_commits"});
  if (consumer.kind.deletes_missing) {
    clause.place().Fail(
        "STREAM gives only new rows, so the kind would take all others for deleted. Use source "
        "CHANGES, or remove the source and select from the table.");
  }
  return std::make_unique<Stream>(clause, consumer);
}

}  // namespace silt::sources
