// KAFKA: the messages of a topic, from the offsets in the table's progress on.

#include "base/log.h"
#include "base/strings.h"
#include "sources/debezium/debezium.h"
#include "sources/kafka/position.h"
#include "sources/messages/feed.h"
#include "sources/records/utf8.h"

namespace silt::sources {
namespace kafka {
namespace {

struct Link {
  explicit Link(const Options& options)
      : client(options.connection.Resolve(), options.topic, options.group) {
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

class TopicReader final : public messages::Reader {
 public:
  TopicReader(const Options& options, const FeedRequest& request, std::shared_ptr<Link> link)
      : options_(options),
        request_(request),
        link_(std::move(link)),
        topic_(link_->client.Describe()),
        position_(options, request, link_->client, topic_),
        committed_(position_.next) {}

  std::string_view NameOf(int32_t /*partition*/) const override { return options_.topic; }
  std::string PlaceOf(int32_t partition) const override {
    return fmt::format("topic {}, partition {}, offset ", options_.topic, partition);
  }
  std::string LocationOf(int32_t partition, int64_t /*offset*/) const override {
    return fmt::format("{}/{}", options_.topic, partition);
  }

  void Describe(const Message& message, engine::ColumnWriter& metadata, size_t row) const override {
    metadata.child(0).SetBytes(row, options_.topic);
    metadata.child(1).Set(row, message.partition);
    metadata.child(2).Set(row, message.offset);
    if (const auto& key = message.key) {
      metadata.child(3).SetBytes(row,
                                 records::IsUtf8(*key) ? *key : records::EscapeInvalidUtf8(*key));
    }
    if (message.timestamp_ms) {
      metadata.child(4).Set(row, *message.timestamp_ms * 1000);
    }
  }

  std::string name() const override { return options_.topic; }

  Pending Preview() override {
    int64_t offsets = 0;
    for (const auto& [partition, end] : topic_.end) {
      offsets += end - position_.next.at(partition);
    }
    return {offsets > 0, (offsets > 0 ? "up to " : "") + messages::Summarize(offsets, name()), 0,
            offsets};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    if (position_.HasOutlivedMessages()) {
      return fmt::format("{} no longer has all messages that it loaded", options_.topic);
    }
    return options_.start.is_latest
               ? std::optional<std::string>("it began at the messages that were then the latest")
               : std::nullopt;
  }

  std::map<int64_t, bool> partitions() const override {
    std::map<int64_t, bool> has_more;
    for (const auto& [partition, end] : topic_.end) {
      has_more[partition] = position_.next.at(partition) < end;
    }
    return has_more;
  }

  const std::vector<std::string>& lost() const override { return position_.lost; }
  void Begin() override { position_.KeepStart(); }
  bool HasMore() override { return !Behind().empty(); }

  void Poll(size_t most, const std::function<void(const Message&)>& visit) override {
    if (!std::exchange(is_assigned_, true)) {
      link_->client.Assign(Behind());
    }
    link_->client.Poll(most, position_.next, visit);
  }

  Json Marks() const override { return position_.Marks(); }

  void Acknowledge() override {
    committed_ = position_.next;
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
  // The partitions that had more when the run began.
  Offsets Behind() const {
    Offsets behind = position_.next;
    std::erase_if(behind, [&](const auto& at) { return at.second >= topic_.end.at(at.first); });
    return behind;
  }

  const Options& options_;
  FeedRequest request_;
  std::shared_ptr<Link> link_;
  Topic topic_;
  Position position_;
  Offsets committed_;
  bool is_assigned_ = false;
};

class Kafka final : public Source {
 public:
  Kafka(const project::Clause& clause, const Consumer& consumer)
      : options_(Options::Read(clause, consumer)), model_(consumer.model) {}

  SourceTraits traits() const override { return {.has_partitions = true}; }
  bool quarantines() const override { return options_.quarantines; }

  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const override {
    return messages::SampleOf(options_, session, progress);
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    const std::shared_ptr<Link> link = OpenLink(options_, request.connection_cache);
    return messages::MakeFeed(options_, request,
                              std::make_unique<TopicReader>(options_, request, link),
                              link->registry ? &*link->registry : nullptr);
  }

  std::vector<std::string> Drop(engine::Session& session) const override {
    session.storage().Remove(
        Position::StartPath(session.warehouse().TableNamed(Split(model_, '.'))));
    return {};
  }

 private:
  Options options_;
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
