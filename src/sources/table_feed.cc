#include "sources/table_feed.h"

#include "base/hash.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "lake/history.h"

namespace silt::sources {
namespace {

// Commits that bring no rows are not worth a commit of ours, until there are so many that the mark
// holds back the other table's upkeep.
constexpr int64_t kMostIdleCommits = 100;

constexpr const char* kSequenceOffsetKey = "sequence_offset";

// A path is not stored, so that state stays free of absolute paths.
std::string NameDigest(const engine::TableName& table) {
  return HashBytes(Lower(engine::DisplayName(table))).Hex();
}

}  // namespace

std::optional<int64_t> VersionRead(const table::Progress& progress) {
  return Member<int64_t>(progress.source, "version");
}

void MoveCursor(Json& cursor, const lake::Snapshot& successor, const table::Progress& upstream) {
  if (cursor.contains("build_id")) {
    // _sequence is made from the version, and must never go back.
    const int64_t fall =
        std::max<int64_t>(cursor["version"].get<int64_t>() - successor.version(), 0);
    cursor.update(
        {{"build_id", upstream.build_id},
         {"restatements", std::to_string(upstream.restatements)},
         {kSequenceOffsetKey, cursor.value(kSequenceOffsetKey, int64_t{0}) + (2 * fall)}});
  }
  cursor.update(lake::Cursor::At(successor).ToJson());
}

int64_t TableFeed::sequence_offset() const {
  return Member<int64_t>(mark_, kSequenceOffsetKey).value_or(0);
}

engine::TableUse TableFeed::ReadTable(const project::Clause& clause, const Consumer& consumer) {
  if (consumer.kind.replaces_table()) {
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
    : session_(request.session),
      name_(std::move(table)),
      follows_rebuilds_(follows_rebuilds),
      most_idle_commits_(request.marks_idle_commits ? 1 : kMostIdleCommits),
      mark_(request.progress.source),
      cursor_(lake::Cursor::FromJson(mark_)) {}

bool TableFeed::IsAtMark() const {
  return cursor_ && cursor_->IsAtHead(*session_.warehouse().TableNamed(name_));
}

void TableFeed::PinTable() {
  latest_ = session_.warehouse().Require(name_);
  upstream_ = table::ReadProgress(latest_->table(), latest_->version()).value_or(table::Progress());
  if (cursor_) {
    CheckSameTable();
  }
}

Pending TableFeed::Preview() {
  Pending pending{.summary = Close(), .items = 0};
  if (IsAtMark()) {
    return pending;
  }
  PinTable();
  const auto add = [&](const schema::DataFile& file) {
    pending.has_work = true;
    pending.bytes += file.deletion_vector && cursor_ ? 0 : file.size_bytes;
  };
  if (!cursor_) {
    std::ranges::for_each(latest_->files(), add);
    return {true, "all rows of " + table_name(), pending.bytes};
  }
  const int64_t marked = cursor_->version;
  const auto versions = latest_->table()->VersionsBetween(marked + 1, latest_->version());
  for (const int64_t version : versions) {
    const lake::Commit commit = latest_->table()->ReadCommit(version);
    for (const auto* files : {&commit.adds, &commit.removes}) {
      std::ranges::for_each(*files | std::views::filter(&schema::DataFile::data_change), add);
    }
  }
  if (pending.has_work) {
    pending.items = std::ssize(versions);
    pending.since_ms = lake::TimeOfCommitAfter(*latest_, marked);
    pending.summary =
        fmt::format("{} of {}", Counted(std::ssize(versions), "new version"), table_name());
  }
  return pending;
}

bool TableFeed::Next() {
  if (std::exchange(is_done_, true) || IsAtMark()) {
    return false;
  }
  std::optional<Batch> batch;
  try {
    PinTable();
    batch = cursor_ ? ReadSince(latest_, cursor_->version + 1) : ReadAll(latest_);
  } catch (const lake::HistoryGoneError& error) {
    throw Error(
        "changes of {} that this model has not read are gone: {} Rebuild the model with "
        "--full-refresh.",
        table_name(), error.what());
  }
  if (batch) {
    rows_ = batch->rows;
    count_ = batch->count;
  }
  return batch || latest_->version() - (cursor_ ? cursor_->version : 0) >= most_idle_commits_;
}

void TableFeed::CheckSameTable() const {
  if (!follows_rebuilds_ && !upstream_.build_id.empty() && !mark_.value("build_id", "").empty() &&
      mark_["name"] == NameDigest(name_)) {
    if (mark_["build_id"] != upstream_.build_id) {
      throw RebuildNeeded("{} was rebuilt", table_name());
    }
    if (mark_.value("restatements", "0") != std::to_string(upstream_.restatements)) {
      throw RebuildNeeded("{} was backfilled", table_name());
    }
  }
  if (!cursor_->IsInHistoryOf(*latest_) || cursor_->version > latest_->version()) {
    throw Error(
        "{} is not the table that this model has read so far: it was dropped and made again, "
        "put back from a backup, rolled back, or has given up the history since, or the source "
        "was changed. Rebuild the model with --full-refresh.",
        table_name());
  }
}

BatchEnd TableFeed::Finish(table::Change& /*change*/, table::Progress& progress) {
  progress.source = lake::Cursor::At(*latest_).ToJson();
  progress.source.update({{"name", NameDigest(name_)},
                          {"build_id", upstream_.build_id},
                          {"restatements", std::to_string(upstream_.restatements)}});
  if (sequence_offset() > 0) {
    progress.source[kSequenceOffsetKey] = sequence_offset();
  }
  return {{.read = count_}};
}

std::string TableFeed::Close() {
  return rows_ ? fmt::format("{} up to version {}", table_name(), latest_->version())
               : "nothing new in " + table_name();
}

engine::Relation NoRowsOf(engine::Session& session, engine::TableName table,
                          std::string_view outputs) {
  // In a relation's query, a name without a schema would mean that relation itself.
  if (table.size() == 1) {
    table.insert(table.begin(), "main");
  }
  return session.Name(
      {fmt::format("SELECT {} FROM {} LIMIT 0", outputs, engine::QuoteTable(table))}, "source");
}

}  // namespace silt::sources
