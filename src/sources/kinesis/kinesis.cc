// KINESIS: the records of a data stream, from the sequence numbers in the table's progress on.

#include "base/clock.h"
#include "base/strings.h"
#include "sources/debezium/debezium.h"
#include "sources/kinesis/reader.h"
#include "sources/messages/feed.h"
#include "sources/messages/survey.h"

namespace silt::sources {
namespace kinesis {
namespace {

Options ReadOptions(const project::Clause& clause, const Consumer& consumer) {
  Options options;
  options.ReadForMessages(clause, consumer, {"stream", "starting_offsets"});
  options.metadata_fields = MetadataFields();
  options.stream = clause.Require("stream", "'orders'").Text();
  if (const project::Option* start = clause.Find("starting_offsets")) {
    const std::string text = start->Text();
    options.starts_at_latest = EqualsIgnoreCase(text, "latest");
    if (const auto time = ParseIsoTime(text)) {
      options.start_ms = FloorDivide(time->micros, 1000);
    } else if (!ContainsIgnoreCase({"earliest", "latest"}, text)) {
      start->place().Fail(
          "starting_offsets must be earliest, latest, or a time such as '2024-01-15 10:00:00'");
    }
  }
  return options;
}

class Kinesis final : public Source {
 public:
  Kinesis(const project::Clause& clause, const Consumer& consumer)
      : options_(ReadOptions(clause, consumer)), model_(consumer.model) {}

  SourceTraits traits() const override { return {.has_partitions = true}; }
  bool quarantines() const override { return options_.quarantines; }

  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const override {
    return messages::SampleOf(options_, session, progress);
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    auto registry = TakeCached<messages::Registry>(request.connection_cache);
    if (!registry && options_.registry) {
      registry = std::make_shared<messages::Registry>(options_.registry->Resolve());
    }
    // It holds only schemas, which stay right whatever becomes of this feed.
    if (request.connection_cache != nullptr) {
      *request.connection_cache = registry;
    }
    return messages::MakeFeed(options_, request,
                              OpenReader(options_, messages::ReaderRequest::Of(request), registry),
                              registry.get());
  }

  FoundTables FindTables(const SurveyRequest& request) const override {
    Options lenient = options_;
    lenient.skips_lost = true;
    const auto registry = options_.registry
                              ? std::make_unique<messages::Registry>(options_.registry->Resolve())
                              : nullptr;
    return messages::Survey(
        options_, request,
        {.open = [&](const Json& marks) { return OpenReader(lenient, {.marks = marks}, nullptr); },
         .reads = [&](const std::string& stream) { return stream == options_.stream; },
         .registry = registry.get()});
  }

  std::vector<std::string> Drop(engine::Session& session) const override {
    session.storage().Remove(
        Position::NotePath(session.warehouse().TableNamed(Split(model_, '.'))));
    return {};
  }

 private:
  Options options_;
  std::string model_;
};

}  // namespace
}  // namespace kinesis

std::unique_ptr<Source> MakeKinesis(const project::Clause& clause, const Consumer& consumer) {
  // A watermark follows each shard.
  Consumer reader = consumer;
  reader.reads_metadata = consumer.reads_metadata || consumer.kind.has_watermark();
  return debezium::Unwrap(std::make_unique<kinesis::Kinesis>(clause, reader), clause, reader);
}

}  // namespace silt::sources
