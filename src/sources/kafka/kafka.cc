// KAFKA: the messages of topics, from the offsets in the table's progress on.

#include "base/log.h"
#include "base/strings.h"
#include "sources/debezium/debezium.h"
#include "sources/kafka/position.h"
#include "sources/messages/feed.h"
#include "sources/messages/survey.h"
#include "sources/records/utf8.h"
#include "table/source_partition.h"

namespace silt::sources {
namespace kafka {
namespace {

struct Link {
  explicit Link(const Options& options)
      : client(options.connection.Resolve(), options.topics.ToString(), options.group) {
    if (options.registry) {
      registry.emplace(options.registry->Resolve());
    }
  }

  Client client;
  std::optional<messages::Registry> registry;
  bool has_warned = false;
};

std::shared_ptr<Link> OpenLink(const Options& options, ConnectionCache* connection_cache) {
  auto link = TakeCached<Link>(connection_cache);
  return link ? link : std::make_shared<Link>(options);
}

// Throws if one that the source names outright does not exist.
Topics FindTopics(const Options& options, Client& client) {
  const Selection& selection = options.topics;
  std::set<std::string> named;
  for (const std::string& name : selection.included) {
    if (name.find('*') == std::string::npos && selection.Has(name)) {
      named.insert(name);
    }
  }
  std::set<std::string> wanted = named;
  if (selection.has_patterns()) {
    std::ranges::copy_if(client.ListTopics(), std::inserter(wanted, wanted.end()),
                         [&](const std::string& name) { return selection.Has(name); });
  }
  const Topics topics = client.Describe({wanted.begin(), wanted.end()});
  for (const std::string& name : named) {
    if (!topics.contains(name)) {
      throw Error("{} has no topic {}. Check its name, or create it.", options.connection.name,
                  name);
    }
  }
  return topics;
}

// Outside of it, a partition goes by its id, which also tells its topic.
class TopicReader final : public messages::Reader {
 public:
  TopicReader(const Options& options, const messages::ReaderRequest& request,
              std::shared_ptr<Link> link)
      : options_(options),
        request_(request),
        link_(std::move(link)),
        topics_(FindTopics(options, link_->client)),
        position_(options, request, link_->client, topics_),
        committed_(position_.next) {
    for (const std::string& name : std::views::keys(topics_)) {
      names_[position_.NumberOf(name)] = name;
    }
  }

  std::string_view NameOf(int32_t id) const override { return names_.at(id / kMostPartitions); }
  std::string PlaceOf(int32_t id) const override {
    return fmt::format("topic {}, partition {}, offset ", NameOf(id), id % kMostPartitions);
  }
  std::string LocationOf(int32_t id, int64_t /*offset*/) const override {
    return fmt::format("{}/{}", NameOf(id), id % kMostPartitions);
  }

  void Describe(const Message& message, engine::ColumnWriter& metadata, size_t row) const override {
    metadata.child(0).SetBytes(row, NameOf(message.partition));
    metadata.child(1).Set(row, message.partition % kMostPartitions);
    metadata.child(2).Set(row, message.offset);
    if (const auto& key = message.key) {
      metadata.child(3).SetBytes(row,
                                 records::IsUtf8(*key) ? *key : records::EscapeInvalidUtf8(*key));
    }
    if (message.timestamp_ms) {
      metadata.child(4).Set(row, *message.timestamp_ms * 1000);
    }
    if (options_.metadata_fields.back().name == table::kPartitionIdField) {
      metadata.child(5).Set(row, message.partition);
    }
  }

  std::string name() const override { return options_.topics.ToString(); }

  Pending Preview() override {
    int64_t offsets = 0;
    for (const auto& [name, partitions] : Behind()) {
      for (const auto& [partition, next] : partitions) {
        offsets += topics_.at(name).end.at(partition) - next;
      }
    }
    return {offsets > 0, (offsets > 0 ? "up to " : "") + messages::Summarize(offsets, name()), 0,
            offsets};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    if (const auto topic = position_.OutlivedTopic()) {
      return options_.topics.Has(*topic) || *topic == name()
                 ? fmt::format("{} no longer has all messages that it loaded", *topic)
                 : fmt::format("it no longer reads {}", *topic);
    }
    return options_.start.is_latest
               ? std::optional<std::string>("it began at the messages that were then the latest")
               : std::nullopt;
  }

  std::map<int64_t, bool> partitions() const override {
    std::map<int64_t, bool> has_more;
    for (const auto& [name, topic] : topics_) {
      for (const auto& [partition, end] : topic.end) {
        has_more[FirstIdOf(name) + partition] = position_.next.at(name).at(partition) < end;
      }
    }
    return has_more;
  }

  const std::vector<std::string>& lost() const override { return position_.lost; }
  void Begin() override { position_.KeepStart(); }
  bool HasMore() override {
    return std::ranges::any_of(topics_, [&](const auto& topic) {
      return !std::ranges::equal(position_.next.at(topic.first), topic.second.end,
                                 std::greater_equal());
    });
  }

  void Poll(size_t most, const std::function<void(const Message&)>& visit) override {
    if (!std::exchange(is_assigned_, true)) {
      link_->client.Assign(Behind());
    }
    const std::string* last_topic = nullptr;
    int32_t first_id = 0;
    link_->client.Poll(most, position_.next, [&](const std::string& topic, Message& message) {
      if (std::exchange(last_topic, &topic) != &topic) {
        first_id = FirstIdOf(topic);
      }
      message.partition += first_id;
      visit(message);
    });
  }

  Json Marks() const override { return position_.Marks(); }

  bool EndBatch() override {
    batch_end_ = position_.next;
    return true;
  }

  void Acknowledge() override {
    committed_ = batch_end_;
    if (!request_.is_trial) {
      link_->client.Commit(committed_);
    }
  }

  void Close(bool has_table) override {
    Client& client = link_->client;
    if (is_assigned_) {
      client.Assign({});
    }
    if (has_table && !request_.is_trial) {
      client.Commit(committed_);
      const auto fault = client.AwaitCommit();
      if (fault && !std::exchange(link_->has_warned, true)) {
        Warn(fmt::format("the rows are committed, but the group {} could not be told so: {}",
                         options_.group, *fault));
      }
    }
    if (request_.connection_cache != nullptr) {
      *request_.connection_cache = link_;
    }
  }

 private:
  int32_t FirstIdOf(const std::string& topic) const {
    return position_.NumberOf(topic) * kMostPartitions;
  }

  // The partitions that had more when the run began.
  TopicOffsets Behind() const {
    TopicOffsets behind = position_.next;
    for (auto& [name, offsets] : behind) {
      const Offsets& end = topics_.at(name).end;
      std::erase_if(offsets, [&](const auto& at) { return at.second >= end.at(at.first); });
    }
    return behind;
  }

  const Options& options_;
  messages::ReaderRequest request_;
  std::shared_ptr<Link> link_;
  const Topics topics_;
  Position position_;
  TopicOffsets committed_;
  TopicOffsets batch_end_;
  std::map<int32_t, std::string> names_;  // By the topic's number.
  bool is_assigned_ = false;
};

class Kafka final : public Source {
 public:
  Kafka(const project::Clause& clause, const Consumer& consumer)
      : options_(Options::Read(clause, consumer)), with_ids_(options_), model_(consumer.model) {
    with_ids_.metadata_fields.push_back({table::kPartitionIdField, {schema::TypeId::kInteger}});
  }

  SourceTraits traits() const override { return {.has_partitions = true}; }
  bool quarantines() const override { return options_.quarantines; }

  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const override {
    return messages::SampleOf(OptionsFor(progress), session, progress);
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    const std::shared_ptr<Link> link = OpenLink(options_, request.connection_cache);
    const Options& options = OptionsFor(request.progress);
    return messages::MakeFeed(
        options, request,
        std::make_unique<TopicReader>(options, messages::ReaderRequest::Of(request), link),
        link->registry ? &*link->registry : nullptr);
  }

  FoundTables FindTables(const SurveyRequest& request) const override {
    Options lenient = options_;
    lenient.skips_lost = true;
    const auto link = std::make_shared<Link>(options_);
    return messages::Survey(
        options_, request,
        {.open =
             [&](const Json& marks) {
               return std::make_unique<TopicReader>(lenient,
                                                    messages::ReaderRequest{.marks = marks}, link);
             },
         .reads = [&](const std::string& topic) { return options_.topics.Has(topic); },
         .registry = link->registry ? &*link->registry : nullptr});
  }

  std::vector<std::string> Drop(engine::Session& session) const override {
    session.storage().Remove(
        Position::StartPath(session.warehouse().TableNamed(Split(model_, '.'))));
    return {};
  }

 private:
  // A model that has once read several topics keeps the ids of its partitions.
  const Options& OptionsFor(const table::Progress& progress) const {
    return options_.topics.is_single() && !progress.source.contains("topics") ? options_
                                                                              : with_ids_;
  }

  Options options_;
  Options with_ids_;
  std::string model_;
};

}  // namespace
}  // namespace kafka

std::unique_ptr<Source> MakeKafka(const project::Clause& clause, const Consumer& consumer) {
  // A watermark follows each partition.
  Consumer reader = consumer;
  reader.reads_metadata = consumer.reads_metadata || consumer.kind.has_watermark();
  return debezium::Unwrap(std::make_unique<kafka::Kafka>(clause, reader), clause, reader);
}

}  // namespace silt::sources
