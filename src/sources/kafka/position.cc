#include "sources/kafka/position.h"

#include "base/strings.h"
#include "storage/path.h"

namespace silt::sources::kafka {
namespace {

Json OffsetsToJson(const Offsets& offsets) {
  Json json = Json::object();
  for (const auto& [partition, offset] : offsets) {
    json[std::to_string(partition)] = offset;
  }
  return json;
}

Offsets OffsetsFromJson(const Json& json) {
  Offsets offsets;
  for (const auto& [partition, offset] : json.items()) {
    offsets[std::stoi(partition)] = offset;
  }
  return offsets;
}

}  // namespace

Position::Position(const Options& options, const FeedRequest& request, Client& client,
                   const Topic& topic)
    : options_(options), topic_(topic), target_(request.target) {
  const Json& marks = request.progress.source;
  if (!marks.contains("position")) {
    Begin(client, request);
  } else if (const std::string id = marks.at("topic_id");
             marks.at("topic") != options.topic || (id != topic.id && !id.empty())) {
    throw Error(
        "{} is not the topic that this model has read so far: it was deleted and made again, or "
        "the "
        "source was changed. Rebuild the model with --full-refresh.",
        options.topic);
  } else {
    start_ = OffsetsFromJson(marks.at("start"));
    next = OffsetsFromJson(marks.at("position"));
  }
  // A partition that is new begins at 0.
  for (const auto& [partition, first] : topic.first) {
    if (int64_t& offset = next[partition]; offset < first) {
      lost.push_back(fmt::format("partition {}, offsets {} to {}", partition, offset, first - 1));
      offset = first;
    }
  }
  for (const auto& [partition, offset] : next) {
    // A broker that has just come up may not know its end yet.
    if (!topic.end.contains(partition) || offset > topic.end.at(partition)) {
      throw TransientError(
          "partition {} of {} does not reach offset {}, where this model stands. If the broker has "
          "lost messages, rebuild the model with --full-refresh",
          partition, options.topic, offset);
    }
  }
  if (!lost.empty() && !options.skips_lost) {
    throw Error(
        "messages of {} were deleted before this model read them: {}. Raise the topic's retention "
        "or "
        "run more often, and set on_data_loss skip to go on without them.",
        options.topic, Join(lost, "; "));
  }
}

void Position::Begin(Client& client, const FeedRequest& request) {
  const Start& start = options_.start;
  start_ = start.time_ms ? client.OffsetsAt(topic_, *start.time_ms)
                         : (start.is_latest ? topic_.end : topic_.first);
  for (const auto& [partition, offset] : start.offsets) {
    if (!topic_.end.contains(partition) || offset > topic_.end.at(partition)) {
      throw Error("starting_offsets names offset {} of partition {}, which {} does not have",
                  offset, partition, options_.topic);
    }
    start_[partition] =
        offset >= 0 ? offset : (offset == -1 ? topic_.end : topic_.first).at(partition);
  }
  // Both ends move, so the first run settles them, even if it makes no table.
  const bool is_earliest = !start.time_ms && start.offsets.empty() && !start.is_latest;
  if ((is_earliest && !request.replaces_rows) || start.is_latest ||
      std::ranges::count(std::views::values(start.offsets), -1) > 0) {
    const Json kept = Json::parse(target_->storage().ReadIfPresent(StartPath(target_)).value_or(""),
                                  nullptr, false);
    is_start_new_ = !kept.is_object() || kept.value("topic", "") != options_.topic ||
                    kept.value("topic_id", "") != topic_.id ||
                    kept.value("is_earliest", false) != is_earliest;
    is_earliest_ = is_earliest;
    start_ = is_start_new_ ? start_ : OffsetsFromJson(kept.at("start"));
  }
  for (const auto& [partition, first] : request.replaces_rows ? topic_.first : Offsets()) {
    start_[partition] = std::max(start_[partition], first);
  }
  next = start_;
}

std::string Position::StartPath(const lake::TablePtr& table) {
  return storage::JoinPath(table->root(), "_silt/kafka-start.json");
}

void Position::KeepStart() const {
  if (is_start_new_) {
    Json kept = Marks();
    kept["is_earliest"] = is_earliest_;
    target_->storage().Remove(StartPath(target_));
    target_->storage().PutIfAbsent(StartPath(target_), ToText(kept));
  }
}

Json Position::Marks() const {
  return {{"topic", options_.topic},
          {"topic_id", topic_.id},
          {"start", OffsetsToJson(start_)},
          {"position", OffsetsToJson(next)}};
}

bool Position::HasOutlivedMessages() const {
  return std::ranges::any_of(topic_.first, [&](const auto& first) {
    return first.second > (start_.contains(first.first) ? start_.at(first.first) : 0);
  });
}

}  // namespace silt::sources::kafka
