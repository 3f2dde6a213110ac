#include "sources/table_feed.h"

#include "base/hash.h"
#include "base/strings.h"

namespace silt::sources {
namespace {

// Commits that bring no rows are not worth a commit of ours, until there are so many that the mark
// holds back the other table's upkeep.
constexpr int64_t kMostIdleCommits = 100;

// A path is not stored, so that state stays free of absolute paths.
std::string NameDigest(const engine::TableName& table) {
  return HashBytes(Lower(engine::DisplayName(table))).Hex();
}

}  // namespace

std::optional<int64_t> VersionRead(const table::Progress& progress) {
  return Member<int64_t>(progress.source, "version");
}

engine::TableUse TableFeed::ReadTable(const project::Clause& clause, const Consumer& consumer) {
  if (consumer.replaces_table) {
    clause.place().Fail(
        fmt::format("{} gives only what is new, so replacing the table with it would "
                    "lose the rest. Remove the source and select from the table, or "
                    "choose an incremental kind.",
                    clause.name()));
  }
  const project::Option& table = clause.Require("table", "bronze.payments");
  return {table.DottedName(), table.place().line};
}

TableFeed::TableFeed(const FeedRequest& request, engine::TableName table, bool follows_rebuilds)
    : engine_(request.engine),
      table_(std::move(table)),
      follows_rebuilds_(follows_rebuilds),
      mark_(request.progress.source) {}

bool TableFeed::Next() {
  if (std::exchange(is_done_, true)) {
    return false;
  }
  const auto marked = Member<int64_t>(mark_, "version");
  const delta::Log log = engine_.warehouse().LogOf(table_);
  if (marked && log.ListTail().LatestVersion() == marked &&
      mark_["commit"] == log.CommitDigest(*marked)) {
    return false;
  }
  latest_ = engine_.warehouse().Require(table_);
  build_id_ = table::ReadProgress(log, latest_->version()).value_or(table::Progress()).build_id;
  std::optional<Batch> batch;
  try {
    if (marked) {
      CheckSameTable();
    }
    batch = marked ? ReadSince(latest_, *marked + 1) : ReadAll(latest_);
  } catch (const delta::HistoryGoneError& error) {
    throw Error(
        "changes of {} that this model has not read are gone: {} Rebuild the model with "
        "--full-refresh.",
        table_name(), error.what());
  }
  if (batch) {
    rows_ = batch->rows;
    count_ = batch->count;
  }
  return batch || latest_->version() - marked.value_or(0) >= kMostIdleCommits;
}

void TableFeed::CheckSameTable() const {
  const int64_t marked = mark_["version"];
  const std::string commit = latest_->log().CommitDigest(marked);
  const bool is_same = mark_["table_id"] == latest_->metadata().id &&
                       latest_->version() >= marked &&
                       (commit.empty() || mark_["commit"] == commit);
  const bool was_rebuilt = !build_id_.empty() && !mark_.value("build_id", "").empty() &&
                           mark_["build_id"] != build_id_ && mark_["name"] == NameDigest(table_);
  if (was_rebuilt && !follows_rebuilds_) {
    throw RebuildNeeded("{} was rebuilt", table_name());
  }
  if (!is_same) {
    throw Error(
        "{} is not the table that this model has read so far: it was dropped and made again, "
        "or the source was changed. Rebuild the model with --full-refresh.",
        table_name());
  }
}

BatchCounts TableFeed::Finish(table::Change& /*change*/, table::Progress& progress) {
  progress.source = {{"name", NameDigest(table_)},
                     {"table_id", latest_->metadata().id},
                     {"build_id", build_id_},
                     {"version", latest_->version()},
                     {"commit", latest_->commit_digest()}};
  return {.read = count_};
}

std::string TableFeed::Close() {
  return rows_ ? fmt::format("{} up to version {}", table_name(), latest_->version())
               : "nothing new in " + table_name();
}

}  // namespace silt::sources
