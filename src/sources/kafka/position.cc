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

Position::Stored Position::Stored::FromMarks(const Json& marks) {
  Stored stored;
  if (const auto name = Member<std::string>(marks, "topic")) {
    stored.selection.included = {*name};
    stored.topics[*name] = {marks.at("topic_id").get<std::string>(), 0,
                            OffsetsFromJson(marks.at("start")),
                            OffsetsFromJson(marks.at("position"))};
    return stored;
  }
  marks.at("included").get_to(stored.selection.included);
  marks.at("excluded").get_to(stored.selection.excluded);
  for (const auto& [name, topic] : marks.at("topics").items()) {
    Known& known = stored.topics[name];
    topic.at("id").get_to(known.id);
    known.number = topic.at("number").get<int32_t>();
    known.start = OffsetsFromJson(topic.at("start"));
    known.position = OffsetsFromJson(marks.at("position").at(name));
    known.is_gone = topic.at("is_gone").get<bool>();
  }
  return stored;
}

Position::Position(const Options& options, const messages::ReaderRequest& request, Client& client,
                   const Topics& topics)
    : options_(options), topics_(topics), target_(request.target) {
  if (const Json& marks = request.marks; marks.contains("position")) {
    Continue(Stored::FromMarks(marks));
  } else {
    Begin(client, request);
  }
  FindLosses();
}

void Position::Continue(Stored stored) {
  const auto fail_as_other = [](const std::string& name) {
    throw Error(
        "{} is not the topic that this model has read so far: it was deleted and made again, or "
        "the source was changed. Rebuild the model with --full-refresh.",
        name);
  };
  const Selection& selection = options_.topics;
  const auto is_selected = [&](const auto& known) { return selection.Has(known.first); };
  if ((selection.is_single() || stored.selection.is_single()) &&
      std::ranges::none_of(stored.topics, is_selected)) {
    fail_as_other(selection.ToString());
  }
  for (auto& [name, known] : stored.topics) {
    next_number_ = std::max(next_number_, known.number + 1);
    const auto topic = topics_.find(name);
    if (topic == topics_.end()) {
      if (selection.Has(name) && !std::exchange(known.is_gone, true)) {
        if (!options_.skips_lost) {
          throw Error(
              "the topic {} was deleted or is hidden from this user, and may have had messages "
              "that this model has not read. To go on without it, add it to exclude_topics, or set "
              "on_data_loss skip.",
              name);
        }
        lost.push_back(fmt::format("any unread messages of the topic {}", name));
      }
    } else if (known.id == topic->second.id || known.id.empty()) {
      known.id = topic->second.id;
      known.is_gone = false;
    } else if (known.is_gone) {
      continue;
    } else {
      fail_as_other(name);
    }
    known_[name] = std::move(known);
  }
  AddNewTopics(stored.selection);
}

// A topic that has appeared since is owed from offset 0. One that an edit has taken in is not.
void Position::AddNewTopics(const Selection& earlier) {
  for (const auto& [name, topic] : topics_) {
    if (!known_.contains(name)) {
      Add(name, earlier.Has(name) ? Offsets() : topic.first);
    }
  }
}

void Position::Add(const std::string& name, const Offsets& start) {
  if (next_number_ > INT32_MAX / kMostPartitions) {
    throw Error(
        "with {}, this model would have read more than {} topics. Share them among several models.",
        name, next_number_);
  }
  known_[name] = {topics_.at(name).id, next_number_++, start, start};
}

void Position::FindLosses() {
  for (const auto& [name, topic] : topics_) {
    Offsets& offsets = next[name] = known_.at(name).position;
    const std::string prefix = options_.topics.is_single() ? "" : "topic " + name + ", ";
    // A partition that is new begins at 0.
    for (const auto& [partition, first] : topic.first) {
      if (partition >= kMostPartitions) {
        throw Error("{} has more than the limit of {} partitions", name, kMostPartitions);
      }
      if (int64_t& offset = offsets[partition]; offset < first) {
        lost.push_back(
            fmt::format("{}partition {}, offsets {} to {}", prefix, partition, offset, first - 1));
        offset = first;
      }
    }
    for (const auto& [partition, offset] : offsets) {
      // A broker that has just come up may not know its end yet.
      if (!topic.end.contains(partition) || offset > topic.end.at(partition)) {
        throw TransientError(
            "partition {} of {} does not reach offset {}, where this model stands. If the broker "
            "has lost messages, rebuild the model with --full-refresh",
            partition, name, offset);
      }
    }
  }
  if (!lost.empty() && !options_.skips_lost) {
    throw Error(
        "messages of {} were deleted before this model read them: {}. Raise the topic's retention "
        "or run more often, and set on_data_loss skip to go on without them.",
        options_.topics.ToString(), Join(lost, "; "));
  }
}

void Position::Begin(Client& client, const messages::ReaderRequest& request) {
  const Start& start = options_.start;
  const TopicOffsets asked = AskedStart(client);
  // Both ends move, so the first run settles them, even if it makes no table.
  is_earliest_ = !start.time_ms && start.offsets.empty() && !start.is_latest;
  const bool names_an_end = std::ranges::any_of(start.offsets, [](const auto& topic) {
    return std::ranges::count(std::views::values(topic.second), -1) > 0;
  });
  if ((is_earliest_ && !request.replaces_rows) || start.is_latest || names_an_end) {
    is_start_new_ = target_ && !TakeKeptStart();
  }
  for (const auto& [name, topic] : topics_) {
    if (!known_.contains(name)) {
      Add(name, asked.at(name));
    }
    Known& known = known_.at(name);
    for (const auto& [partition, first] : request.replaces_rows ? topic.first : Offsets()) {
      known.start[partition] = std::max(known.start[partition], first);
    }
    known.position = known.start;
  }
}

TopicOffsets Position::AskedStart(Client& client) const {
  const Start& start = options_.start;
  if (start.time_ms) {
    return client.OffsetsAt(topics_, *start.time_ms);
  }
  TopicOffsets asked;
  for (const auto& [name, topic] : topics_) {
    asked[name] = start.is_latest ? topic.end : topic.first;
  }
  for (const auto& [name, offsets] : start.offsets) {
    const Topic topic = topics_.contains(name) ? topics_.at(name) : Topic();
    for (const auto& [partition, offset] : offsets) {
      if (!topic.end.contains(partition) || offset > topic.end.at(partition)) {
        throw Error("starting_offsets names offset {} of partition {}, which {} does not have",
                    offset, partition, name);
      }
      asked[name][partition] =
          offset >= 0 ? offset : (offset == -1 ? topic.end : topic.first).at(partition);
    }
  }
  return asked;
}

// Returns false if no earlier run has settled the start for these topics.
bool Position::TakeKeptStart() {
  const Json marks = Json::parse(target_->storage().ReadIfPresent(StartPath(target_)).value_or(""),
                                 nullptr, false);
  if (!marks.is_object() || marks.value("is_earliest", false) != is_earliest_) {
    return false;
  }
  const Stored kept = Stored::FromMarks(marks);
  for (const auto& [name, known] : kept.topics) {
    if (topics_.contains(name) && topics_.at(name).id == known.id) {
      Add(name, known.start);
    }
  }
  const Selection& selection = options_.topics;
  if (known_.empty() && (selection.is_single() || selection.included != kept.selection.included)) {
    return false;
  }
  AddNewTopics(kept.selection);
  return true;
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
  const auto position_of = [&](const std::string& name) {
    return OffsetsToJson(next.contains(name) ? next.at(name) : known_.at(name).position);
  };
  if (options_.topics.is_single() && known_.size() == 1 && known_.begin()->second.number == 0) {
    const auto& [name, known] = *known_.begin();
    return {{"topic", name},
            {"topic_id", known.id},
            {"start", OffsetsToJson(known.start)},
            {"position", position_of(name)}};
  }
  Json marks = {{"included", options_.topics.included},
                {"excluded", options_.topics.excluded},
                {"topics", Json::object()},
                {"position", Json::object()}};
  for (const auto& [name, known] : known_) {
    marks["topics"][name] = {{"id", known.id},
                             {"number", known.number},
                             {"start", OffsetsToJson(known.start)},
                             {"is_gone", known.is_gone}};
    marks["position"][name] = position_of(name);
  }
  return marks;
}

std::optional<std::string> Position::OutlivedTopic() const {
  for (const auto& [name, known] : known_) {
    const auto is_past_start = [&start = known.start](const auto& at) {
      return at.second > (start.contains(at.first) ? start.at(at.first) : 0);
    };
    if (std::ranges::any_of(topics_.contains(name) ? topics_.at(name).first : known.position,
                            is_past_start)) {
      return name;
    }
  }
  // A number without a topic is that of one which was deleted and made again.
  return std::ssize(known_) < next_number_ ? std::optional(options_.topics.ToString())
                                           : std::nullopt;
}

}  // namespace silt::sources::kafka
