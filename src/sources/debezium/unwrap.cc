// Puts a Sequencer between a source of events and its model.

#include "base/strings.h"
#include "sources/debezium/debezium.h"
#include "sources/debezium/key_state.h"
#include "sources/debezium/sequencer.h"
#include "table/state_rows.h"

namespace silt::sources::debezium {
namespace {

std::unique_ptr<Sequencer> Sequence(const EventBatch& batch) {
  return batch.consumer.kind.is_keyed() ? SequenceByKey(batch) : SequenceTrail(batch);
}

class EventFeed final : public Feed {
 public:
  EventFeed(const Source& source, FeedRequest request, const Settings& settings,
            const Consumer& consumer)
      : session_(request.session),
        target_(request.target),
        settings_(settings),
        consumer_(consumer) {
    if (const auto marks = Member<Json>(request.progress.source, "envelope")) {
      memory_ = {marks->at("segments"),
                 marks->at("truncated_at"),
                 marks->value("highest", int64_t{-1}),
                 marks->value("latest_ms", int64_t{0}),
                 marks->value("awaited", std::vector<std::string>()),
                 marks->value("keeps_all", false),
                 marks->value("first_change", int64_t{-1})};
      if (marks->at("key") != Key()) {
        throw Error(
            "the key is not what it was, so what was kept of earlier events means something else. "
            "Rebuild the model with --full-refresh.");
      }
      if (const std::string table = marks->value("table", "");
          settings.is_own_key && !table.empty() && !table.ends_with(Table()) &&
          !Table().ends_with(table)) {
        throw Error(
            "it holds the rows of {}, and now stands for {}. Rebuild the model with "
            "--full-refresh.",
            table.substr(1), Table().substr(1));
      }
    }
    std::erase_if(request.progress.state_files, [&](const std::string& name) {
      return std::ranges::count(memory_.segments, name) > 0;
    });
    events_ = source.Open(request);
  }

  Pending Preview() override { return events_->Preview(); }
  std::optional<std::string> WhyNotRepeatable() override { return events_->WhyNotRepeatable(); }
  bool Next() override {
    batch_.reset();
    extensions_ = 0;
    return events_->Next();
  }

  std::optional<engine::Relation> Rows() override {
    constexpr int kMostExtensions = 7;
    while (true) {
      try {
        return SequencedRows();
      } catch (const UnknownRow&) {
        if (++extensions_ > kMostExtensions || !events_->Extend()) {
          throw;
        }
      }
    }
  }

  bool is_tentative() const override { return events_->is_tentative(); }
  std::vector<std::string> partial_key() const override { return settings_.key; }
  std::vector<std::string> row_key() const override { return settings_.key; }
  std::vector<int64_t> truncations() const override { return batch_->truncations; }
  std::map<int64_t, bool> partitions() const override { return events_->partitions(); }

  BatchEnd Finish(table::Change& change, table::Progress& progress) override {
    BatchEnd end = events_->Finish(change, progress);
    next_memory_ = memory_;
    end.counts.read = batch_ ? batch_->count : 0;
    if (batch_) {
      batch_->Remember(change, next_memory_);
    }
    progress.source["envelope"] = {{"key", Key()},
                                   {"table", Table()},
                                   {"segments", next_memory_.segments},
                                   {"truncated_at", next_memory_.truncated_at},
                                   {"highest", next_memory_.highest},
                                   {"latest_ms", next_memory_.latest_ms},
                                   {"awaited", next_memory_.awaited},
                                   {"keeps_all", next_memory_.keeps_all},
                                   {"first_change", next_memory_.first_change}};
    std::ranges::copy(next_memory_.segments, std::back_inserter(progress.state_files));
    return end;
  }

  void Acknowledge() override {
    memory_ = next_memory_;
    events_->Acknowledge();
  }
  std::string Close() override { return events_->Close(); }

 private:
  std::optional<engine::Relation> SequencedRows() {
    batch_.reset();
    const auto events = events_->Rows();
    if (!events) {
      return std::nullopt;
    }
    try {
      batch_ = Sequence({session_, target_, settings_, consumer_, memory_, *events});
    } catch (const UnknownRow&) {
      throw;
    } catch (const Error& error) {
      if (events_->is_tentative()) {
        return std::nullopt;
      }
      if (dynamic_cast<const BatchRevised*>(&error) == nullptr && events_->InferFromWholeBatch()) {
        throw BatchRevised("{}", error.what());
      }
      throw;
    }
    return batch_->rows;
  }

  std::string Key() const { return Lower(Join(settings_.key, ",")); }
  // Each part has a dot before it, so that a shorter name for the same table ends the longer one.
  std::string Table() const {
    return settings_.table.empty() ? "" : "." + Lower(Join(settings_.table, "."));
  }

  engine::Session& session_;
  lake::TablePtr target_;
  const Settings& settings_;
  const Consumer& consumer_;
  Memory memory_;
  Memory next_memory_;
  std::unique_ptr<Feed> events_;
  std::unique_ptr<Sequencer> batch_;
  int extensions_ = 0;
};

class EventSource final : public Source {
 public:
  EventSource(std::unique_ptr<Source> events, Settings settings, Consumer consumer)
      : events_(std::move(events)),
        settings_(std::move(settings)),
        consumer_(std::move(consumer)) {}

  SourceTraits traits() const override {
    SourceTraits traits = events_->traits();
    traits.knows_key = traits.reads_events = true;
    return traits;
  }
  bool gives_change_rows() const override { return true; }
  bool quarantines() const override { return events_->quarantines(); }
  std::optional<std::string> Signature(engine::Session& session,
                                       int64_t now_micros) const override {
    return events_->Signature(session, now_micros);
  }
  std::optional<std::string> WatchedFolder(engine::Session& session) const override {
    return events_->WatchedFolder(session);
  }

  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const override {
    const auto events = events_->Sample(session, progress);
    if (!events) {
      return std::nullopt;
    }
    const lake::TablePtr none = session.warehouse().TableAt(session.ScratchFolder());
    return SequenceTrail({session, none, settings_, consumer_, {}, *events})->rows;
  }

  std::unique_ptr<Feed> Open(const FeedRequest& request) const override {
    return std::make_unique<EventFeed>(*events_, request, settings_, consumer_);
  }

  FoundTables FindTables(const SurveyRequest& request) const override {
    return events_->FindTables(request);
  }

  std::string PurgeState(table::Change& change, table::Progress& progress) const override {
    if (!progress.source.contains("envelope")) {
      return "";
    }
    Json& marks = progress.source["envelope"];
    std::vector<std::string> segments = marks.at("segments");
    std::erase_if(progress.state_files,
                  [&](const std::string& name) { return std::ranges::count(segments, name) > 0; });
    const int64_t deletions =
        PurgeKeyedState(change, Split(marks.at("key").get<std::string>(), ','), segments);
    std::ranges::copy(segments, std::back_inserter(progress.state_files));
    marks["segments"] = segments;
    return table::DescribeTombstones(deletions);
  }

  std::vector<std::string> Drop(engine::Session& session) const override {
    return events_->Drop(session);
  }

 private:
  std::unique_ptr<Source> events_;
  Settings settings_;
  Consumer consumer_;
};

}  // namespace

std::unique_ptr<Source> Unwrap(std::unique_ptr<Source> source, const project::Clause& clause,
                               const Consumer& consumer) {
  auto settings = Settings::Read(clause, consumer);
  if (settings) {
    settings->has_tombstones = source->traits().has_partitions;
  }
  return settings ? std::make_unique<EventSource>(std::move(source), std::move(*settings), consumer)
                  : std::move(source);
}

}  // namespace silt::sources::debezium
