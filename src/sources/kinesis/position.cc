#include "sources/kinesis/position.h"

#include "base/clock.h"
#include "base/strings.h"
#include "storage/path.h"

namespace silt::sources::kinesis {
namespace {

// Times of arrival are approximate, and need not rise with the sequence numbers.
constexpr int64_t kArrivalSlackMillis = int64_t{10} * 60 * 1000;

std::string ShowMillis(int64_t time_ms) {
  return FormatIsoTime(time_ms * 1000).substr(0, 19);
}

}  // namespace

Position::Position(const Options& options, const messages::ReaderRequest& request, Client& client,
                   const Stream& stream)
    : options_(options),
      stream_(stream),
      target_(request.target),
      now_ms_(client.NowMillis()),
      start_ms_(options.starts_at_latest ? now_ms_ : options.start_ms),
      begun_ms_(now_ms_),
      earlier_retention_ms_(stream.retention_ms) {
  const Json& marks = request.marks;
  const auto is_of_stream = [&](const Json& some) {
    return some.is_object() && some.value("stream", "") == options.stream &&
           some.value("created_at", Json()) == stream.created_ms;
  };
  if (marks.contains("position") && !is_of_stream(marks)) {
    throw Error(
        "{} is not the stream that this model has read so far: it was deleted and made again, or "
        "the source was changed. Rebuild the model with --full-refresh.",
        options.stream);
  }
  committed_ = Member<Json>(marks, "position").value_or(Json());
  const Json note = target_ ? ReadNote() : Json();
  const Json asked = {options.starts_at_latest, OrNull(options.start_ms)};
  const bool is_noted = is_of_stream(note) && (!committed_.is_null() || note["asked"] == asked);
  if (is_noted && note["committed"] == committed_ && !request.replaces_rows) {
    Restore(note);
  } else if (!committed_.is_null()) {
    Restore(marks);
  } else if (is_noted && options.starts_at_latest) {
    start_ms_ = Member<int64_t>(note, "start_at");
  }
  FindLoss(client);
  for (const Shard& shard : stream.shards) {
    shards.try_emplace(shard.id, ShardPosition{.read_until_ms = now_ms_});
  }
}

void Position::Restore(const Json& marks) {
  start_ms_ = Member<int64_t>(marks, "start_at");
  begun_ms_ = marks.at("begun_at");
  earlier_retention_ms_ = marks.at("retention");
  for (const auto& [id, sequence] : marks.at("position").items()) {
    const Json& shard = marks.at("shards").at(id);
    shards[id] = {sequence,
                  shard.at("arrived_at"),
                  shard.at("count"),
                  shard.at("read_until"),
                  shard.at("has_begun"),
                  shard.at("has_ended")};
  }
  kept_ = shards;
}

Json Position::Marks() const {
  Json marks = {{"stream", options_.stream},         {"created_at", stream_.created_ms},
                {"start_at", OrNull(start_ms_)},     {"begun_at", begun_ms_},
                {"retention", stream_.retention_ms}, {"position", Json::object()},
                {"shards", Json::object()}};
  for (const auto& [id, shard] : shards) {
    marks["position"][id] = shard.sequence;
    marks["shards"][id] = {{"arrived_at", shard.arrival_ms},
                           {"count", shard.count},
                           {"read_until", shard.read_until_ms},
                           {"has_begun", shard.has_begun},
                           {"has_ended", shard.has_ended}};
  }
  return marks;
}

// Records go oldest first, so while that one is there, so are all after it.
bool Position::StillHasLastRecord(Client& client, const std::string& id) const {
  constexpr int kMostEmptyPages = 20;
  const std::string& last = shards.at(id).sequence;
  std::optional<std::string> iterator = last.empty() ? std::nullopt : client.OpenShard(id, {});
  for (int pages = 0; iterator && pages < kMostEmptyPages; ++pages) {
    const Page page = client.Read(*iterator, 1).value_or(Page());
    if (!page.records.empty()) {
      return !Precedes(last, page.records[0].sequence);
    }
    iterator = page.behind_ms > 0 ? page.next_iterator : std::nullopt;
  }
  return false;
}

void Position::FindLoss(Client& client) {
  // A longer retention does not bring back what had gone before it was set.
  const int64_t horizon_ms = now_ms_ - std::min(stream_.retention_ms, earlier_retention_ms_);
  const auto is_listed = [&](const std::string& id) {
    return std::ranges::count(stream_.shards, id, &Shard::id) > 0;
  };
  for (auto& [id, shard] : shards) {
    if (shard.has_ended ||
        (is_listed(id) && (shard.read_until_ms >= horizon_ms || StillHasLastRecord(client, id)))) {
      continue;
    }
    lost.push_back(fmt::format("{}, whatever came between {} and {} UTC", id,
                               ShowMillis(shard.read_until_ms),
                               ShowMillis(std::max(horizon_ms, shard.read_until_ms))));
    shard.has_begun = false;
    shard.read_until_ms = now_ms_;
  }
  std::erase_if(shards, [&](const auto& entry) { return !is_listed(entry.first); });
  if (!lost.empty() && !options_.skips_lost) {
    throw Error(
        "records of {} have expired before this model could read them: {}. Raise the stream's "
        "retention or run more often, and set on_data_loss skip to go on without them.",
        options_.stream, Join(lost, "; "));
  }
}

// After a sequence number, a shard that has long been idle gives page after empty page.
Seek Position::SeekFor(const ShardPosition& shard) const {
  if (!shard.has_begun) {
    return {.at_ms = start_ms_};
  }
  const int64_t safe_ms = shard.read_until_ms - kArrivalSlackMillis;
  if (!shard.sequence.empty() && shard.arrival_ms >= safe_ms) {
    return {.after_sequence = shard.sequence};
  }
  return {.at_ms = safe_ms > start_ms_.value_or(stream_.created_ms) ? safe_ms : start_ms_};
}

void Position::Acknowledge() {
  committed_ = Marks()["position"];
  kept_ = shards;
}

std::string Position::NotePath(const lake::TablePtr& table) {
  return storage::JoinPath(table->root(), "_silt/kinesis-idle.json");
}

Json Position::ReadNote() const {
  Json note =
      Json::parse(target_->storage().ReadIfPresent(NotePath(target_)).value_or(""), nullptr, false);
  return note.contains("committed") && note.contains("asked") ? note : Json();
}

void Position::KeepIdleProgress() {
  const auto is_as_kept = [&](const auto& entry) {
    const auto kept = kept_->find(entry.first);
    return kept != kept_->end() && kept->second.has_ended == entry.second.has_ended &&
           kept->second.has_begun == entry.second.has_begun &&
           entry.second.read_until_ms - kept->second.read_until_ms < kArrivalSlackMillis;
  };
  if (kept_ && std::ranges::all_of(shards, is_as_kept)) {
    return;
  }
  Json note = Marks();
  note["committed"] = committed_;
  note["asked"] = {options_.starts_at_latest, OrNull(options_.start_ms)};
  const std::string path = NotePath(target_);
  target_->storage().Replace(path, ToText(note));
  target_->storage().Sync(path);
  target_->storage().Sync(storage::ParentOf(path));
  kept_ = shards;
}

bool Position::HasOutlivedRecords() const {
  // A first run may have read records that were about to expire.
  const int64_t oldest_ms = start_ms_.value_or(begun_ms_ - stream_.retention_ms);
  return !committed_.is_null() && oldest_ms < now_ms_ - stream_.retention_ms &&
         stream_.created_ms < now_ms_ - stream_.retention_ms;
}

}  // namespace silt::sources::kinesis
