// KAFKA: the messages of a topic, from the offsets in the table's progress on.

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "sources/debezium/debezium.h"
#include "sources/kafka/messages.h"
#include "sources/kafka/position.h"
#include "sources/records/batch.h"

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
  std::optional<Registry> registry;
  bool has_warned = false;
};

std::shared_ptr<Link> OpenLink(const Options& options, ConnectionCache* connection_cache) {
  auto link = TakeCached<Link>(connection_cache);
  return link ? link : std::make_shared<Link>(options);
}

class TopicFeed final : public Feed {
 public:
  TopicFeed(const Options& options, const FeedRequest& request)
      : options_(options),
        request_(request),
        link_(OpenLink(options, request.connection_cache)),
        topic_(link_->client.Describe()),
        position_(options, request, link_->client, topic_),
        committed_(position_.next),
        schema_(Member<Json>(request.progress.source, "schema").value_or(Json())) {}

  Pending Preview() override {
    int64_t offsets = 0;
    for (const auto& [partition, end] : topic_.end) {
      offsets += end - position_.next.at(partition);
    }
    return {offsets > 0, offsets > 0 ? "up to " + Summary(offsets) : Summary(0), 0, offsets};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    if (position_.HasOutlivedMessages()) {
      return fmt::format("{} no longer has all messages that it loaded", options_.topic);
    }
    return options_.start.is_latest
               ? std::optional<std::string>("it began at the messages that were then the latest")
               : std::nullopt;
  }

  bool Next() override {
    const bool is_first = !std::exchange(has_begun_, true);
    if (is_first) {
      position_.KeepStart();
    }
    if (is_first && !position_.lost.empty()) {
      Warn(fmt::format("skipped messages of {} that were deleted: {}", options_.topic,
                       Join(position_.lost, "; ")));
    }
    const bool is_owed = is_first && (request_.wants_batch || !position_.lost.empty());
    is_tentative_ =
        is_first && !is_owed && Behind().empty() &&
        (request_.replaces_rows || (request_.progress.id == 0 && !options_.hints.empty()));
    if (Behind().empty() && !is_owed && !is_tentative_) {
      return false;
    }
    // Messages that gave no columns to make a table from stay for the next batch.
    batch_.reset();
    if (!messages_) {
      messages_.emplace(options_);
    }
    Fetch();
    records::Shape shape(options_, schema_);
    if (link_->registry) {
      messages_->Resolve(*link_->registry, shape);
    }
    batch_.emplace(request_.session, *messages_, std::move(shape));
    return true;
  }

  std::optional<engine::Relation> Rows() override { return batch_->Rows(); }
  bool InferFromWholeBatch() override { return batch_->InferFromWholeBatch(); }
  bool is_tentative() const override { return is_tentative_; }

  std::map<int64_t, bool> partitions() const override {
    std::map<int64_t, bool> has_more;
    for (const auto& [partition, end] : topic_.end) {
      has_more[partition] = position_.next.at(partition) < end;
    }
    return has_more;
  }

  BatchEnd Finish(table::Change& /*change*/, table::Progress& progress) override {
    const records::Outcome outcome = batch_->Finish();
    // Hints alone do not settle the schema.
    next_schema_ =
        outcome.rows == 0 || outcome.shape.ToSchema().empty() ? schema_ : outcome.shape.Save();
    progress.source = position_.Marks();
    progress.source["schema"] = next_schema_;
    return outcome.ToEnd();
  }

  void Acknowledge() override {
    schema_ = next_schema_;
    committed_ = position_.next;
    loaded_count_ += messages_->count();
    has_table_ = true;
    batch_.reset();
    messages_.reset();
    if (!request_.is_trial) {
      link_->client.Commit(committed_);
    }
  }

  std::string Close() override {
    Client& client = link_->client;
    if (is_assigned_) {
      client.Assign({});
    }
    if (has_table_ && !request_.is_trial) {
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
    return Summary(loaded_count_) +
           (position_.lost.empty() ? "" : "; skipped " + Join(position_.lost, "; "));
  }

 private:
  std::string Summary(int64_t count) const {
    return (count > 0 ? Counted(count, "message") + " of " : "no new messages in ") +
           options_.topic;
  }

  // The partitions that had more when the run began.
  Offsets Behind() const {
    Offsets behind = position_.next;
    std::erase_if(behind, [&](const auto& at) { return at.second >= topic_.end.at(at.first); });
    return behind;
  }

  void Fetch() {
    if (Behind().empty()) {
      return;
    }
    if (!std::exchange(is_assigned_, true)) {
      link_->client.Assign(Behind());
    }
    const int64_t most_bytes = options_.max_bytes_per_batch.value_or(
        std::min(128 * kMebibyte, request_.session.memory_limit_bytes() / 4));
    const int64_t first_count = messages_->count();
    const int64_t first_bytes = messages_->size_bytes();
    int64_t wanted = 1;
    while (wanted > 0 && !Behind().empty()) {
      link_->client.Poll(wanted, position_.next,
                         [&](const Message& message) { messages_->Add(message); });
      const int64_t count = messages_->count() - first_count;
      const int64_t bytes = messages_->size_bytes() - first_bytes;
      wanted = options_.max_messages_per_batch - count;
      if (count > 0) {
        wanted =
            std::min(wanted, bytes < most_bytes ? 1 + ((most_bytes - bytes) / (bytes / count)) : 0);
      }
    }
  }

  const Options& options_;
  FeedRequest request_;
  std::shared_ptr<Link> link_;
  Topic topic_;
  Position position_;
  Offsets committed_;
  Json schema_;
  Json next_schema_;
  bool has_table_ = request_.progress.id != 0;
  bool has_begun_ = false;
  bool is_assigned_ = false;
  bool is_tentative_ = false;
  int64_t loaded_count_ = 0;
  std::optional<Messages> messages_;
  std::optional<records::Batch> batch_;
};

class Kafka final : public Source {
 public:
  Kafka(const project::Clause& clause, const Consumer& consumer)
      : options_(Options::Read(clause, consumer)), model_(consumer.model) {}

  SourceTraits traits() const override { return {.has_partitions = true}; }
  bool quarantines() const override { return options_.quarantines; }

  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const override {
    const auto schema = Member<Json>(progress.source, "schema");
    if (!schema) {
      return std::nullopt;
    }
    const auto none = std::make_shared<Messages>(options_);
    const auto rows = records::Batch(session, *none, records::Shape(options_, *schema)).Rows();
    return engine::Relation(
        rows->sql(), std::make_shared<std::pair<ConnectionCache, engine::Relation>>(none, *rows));
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<TopicFeed>(options_, request);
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
