#include "sources/table_feed.h"

#include "base/hash.h"
#include "base/strings.h"
#include "base/units.h"
#include "delta/history.h"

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

bool TableFeed::IsAtMark() const {
  const auto marked = Member<int64_t>(mark_, "version");
  const delta::Log log = engine_.warehouse().LogOf(table_);
  return marked && log.ListTail().LatestVersion() == marked &&
         mark_["commit"] == log.CommitDigest(*marked);
}

void TableFeed::PinTable() {
  latest_ = engine_.warehouse().Require(table_);
  upstream_ = table::ReadProgress(latest_->log(), latest_->version()).value_or(table::Progress());
  if (!mark_.is_null()) {
    CheckSameTable();
  }
}

Pending TableFeed::Preview() {
  Pending pending{.summary = Close(), .items = 0};
  if (IsAtMark()) {
    return pending;
  }
  PinTable();
  const auto add = [&](const delta::FileAction& file) {
    pending.has_work = true;
    pending.bytes += file.deletion_vector && !mark_.is_null() ? 0 : file.size_bytes;
  };
  if (mark_.is_null()) {
    std::ranges::for_each(latest_->files(), add);
    return {true, "all rows of " + table_name(), pending.bytes};
  }
  const int64_t marked = mark_["version"];
  for (int64_t version = marked + 1; version <= latest_->version(); ++version) {
    const delta::Actions commit = latest_->log().ReadCommit(version);
    for (const auto* files : {&commit.adds, &commit.removes}) {
      std::ranges::for_each(*files | std::views::filter(&delta::FileAction::data_change), add);
    }
  }
  if (pending.has_work) {
    pending.items = latest_->version() - marked;
    pending.since_ms = delta::TimeOfCommitAfter(*latest_, marked);
    pending.summary =
        fmt::format("{} of {}", Counted(latest_->version() - marked, "new version"), table_name());
  }
  return pending;
}

bool TableFeed::Next() {
  if (std::exchange(is_done_, true) || IsAtMark()) {
    return false;
  }
  const auto marked = Member<int64_t>(mark_, "version");
  std::optional<Batch> batch;
  try {
    PinTable();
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
  if (!follows_rebuilds_ && !upstream_.build_id.empty() && !mark_.value("build_id", "").empty() &&
      mark_["name"] == NameDigest(table_)) {
    if (mark_["build_id"] != upstream_.build_id) {
      throw RebuildNeeded("{} was rebuilt", table_name());
    }
    if (mark_.value("restatements", "0") != std::to_string(upstream_.restatements)) {
      throw RebuildNeeded("{} was backfilled", table_name());
    }
  }
  if (!is_same) {
    throw Error(
        "{} is not the table that this model has read so far: it was dropped and made again, "
        "put back from a backup, or the source was changed. Rebuild the model with --full-refresh.",
        table_name());
  }
}

BatchEnd TableFeed::Finish(table::Change& /*change*/, table::Progress& progress) {
  progress.source = {
      {"name", NameDigest(table_)},     {"table_id", latest_->metadata().id},
      {"build_id", upstream_.build_id}, {"restatements", std::to_string(upstream_.restatements)},
      {"version", latest_->version()},  {"commit", latest_->commit_digest()}};
  return {{.read = count_}};
}

std::string TableFeed::Close() {
  return rows_ ? fmt::format("{} up to version {}", table_name(), latest_->version())
               : "nothing new in " + table_name();
}

}  // namespace silt::sources
