#include "sources/messages/feed.h"

#include <atomic>
#include <future>

#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "sources/messages/messages.h"
#include "sources/records/batch.h"

namespace silt::sources::messages {
namespace {

class MessageFeed final : public Feed {
 public:
  MessageFeed(const Options& options, const FeedRequest& request, std::unique_ptr<Reader> reader,
              Registry* registry)
      : options_(options),
        request_(request),
        reader_(std::move(reader)),
        registry_(registry),
        schema_(Member<Json>(request.progress.source, "schema").value_or(Json())),
        last_deletions_(Member<LastDeletions>(request.progress.source, "last_deletions")
                            .value_or(LastDeletions())) {}

  ~MessageFeed() override { is_abandoned_ = true; }

  Pending Preview() override { return reader_->Preview(); }
  std::optional<std::string> WhyNotRepeatable() override {
    AwaitAhead();
    return reader_->WhyNotRepeatable();
  }

  bool Next() override {
    const bool is_first = !std::exchange(has_begun_, true);
    AwaitAhead();
    if (is_first) {
      reader_->Begin();
    }
    const std::vector<std::string>& lost = reader_->lost();
    if (is_first && !lost.empty()) {
      Warn(fmt::format("skipped messages of {} that were deleted: {}", reader_->name(),
                       Join(lost, "; ")));
    }
    const bool has_more = ahead_.valid() || reader_->HasMore();
    const bool is_owed = is_first && (request_.wants_batch || !lost.empty());
    is_tentative_ =
        is_first && !is_owed && !has_more &&
        (request_.replaces_rows || (request_.progress.id == 0 && !options_.hints.empty()));
    if (!has_more && !is_owed && !is_tentative_) {
      recycled_.reset();
      return false;
    }
    // Messages that gave no columns to make a table from stay for the next batch.
    batch_.reset();
    if (!messages_ || std::exchange(is_barren_, false)) {
      messages_.emplace(options_, reader_.get(), last_deletions_);
    }
    const int64_t share_bytes = request_.session.memory_limit_bytes() / 4;
    most_bytes_ = options_.max_bytes_per_batch.value_or(std::min(128 * kMebibyte, share_bytes));
    messages_->Append(ahead_.valid() ? ahead_.get() : Fetch());
    marks_ = reader_->Marks();
    partitions_ = reader_->partitions();
    // Two batches are then held at once, so both must fit into the share of one.
    if (reader_->EndBatch() && reader_->HasMore() && 2 * messages_->size_bytes() <= share_bytes) {
      ahead_ = std::async(std::launch::async, [this] { return Fetch(); });
    } else {
      recycled_.reset();
    }
    records::Shape shape(options_, schema_);
    if (registry_ != nullptr) {
      messages_->Resolve(*registry_, shape);
    }
    batch_.emplace(request_.session, *messages_, std::move(shape));
    return true;
  }

  std::optional<engine::Relation> Rows() override { return batch_->Rows(); }
  bool InferFromWholeBatch() override { return batch_->InferFromWholeBatch(); }
  bool Extend() override {
    AwaitAhead();
    return (ahead_.valid() || reader_->HasMore()) && Next();
  }
  bool is_tentative() const override { return is_tentative_; }
  std::map<int64_t, bool> partitions() const override {
    return ahead_.valid() ? partitions_ : reader_->partitions();
  }

  BatchEnd Finish(table::Change& /*change*/, table::Progress& progress) override {
    const records::Outcome outcome = batch_->Finish();
    is_barren_ = outcome.rows == 0 && outcome.ToEnd().counts.rejected == 0;
    // Hints alone do not settle the schema.
    next_schema_ =
        outcome.rows == 0 || outcome.shape.ToSchema().empty() ? schema_ : outcome.shape.Save();
    progress.source = marks_;
    progress.source["schema"] = next_schema_;
    last_deletions_ = messages_->last_deletions();
    if (!last_deletions_.empty()) {
      progress.source["last_deletions"] = last_deletions_;
    }
    return outcome.ToEnd();
  }

  void Acknowledge() override {
    schema_ = next_schema_;
    loaded_count_ += messages_->count();
    has_table_ = true;
    is_barren_ = false;
    batch_.reset();
    AwaitAhead();
    recycled_.emplace(std::move(*messages_).Recycle());
    messages_.reset();
    reader_->Acknowledge();
  }

  std::string Close() override {
    is_abandoned_ = true;
    AwaitAhead();
    reader_->Close(has_table_);
    const std::vector<std::string>& lost = reader_->lost();
    return Summarize(loaded_count_, reader_->name()) +
           (lost.empty() ? "" : "; skipped " + Join(lost, "; "));
  }

 private:
  // The reader is the other thread's until this returns. If that has failed, the next batch does.
  void AwaitAhead() const {
    if (ahead_.valid()) {
      ahead_.wait();
    }
  }

  Messages Fetch() {
    Messages messages = recycled_ ? std::move(*recycled_) : Messages(options_, reader_.get());
    recycled_.reset();
    int64_t wanted = 1;
    while (wanted > 0 && !is_abandoned_ && reader_->HasMore()) {
      reader_->Poll(wanted, [&](const Message& message) { messages.Add(message); });
      const int64_t count = messages.count();
      const int64_t bytes = messages.size_bytes();
      wanted = options_.max_messages_per_batch - count;
      if (count > 0) {
        wanted = std::min(wanted,
                          bytes < most_bytes_ ? 1 + ((most_bytes_ - bytes) / (bytes / count)) : 0);
      }
    }
    return messages;
  }

  const Options& options_;
  FeedRequest request_;
  std::unique_ptr<Reader> reader_;
  Registry* registry_;
  Json schema_;
  Json next_schema_;
  LastDeletions last_deletions_;
  bool has_table_ = request_.progress.id != 0;
  int64_t most_bytes_ = 0;
  bool has_begun_ = false;
  bool is_tentative_ = false;
  bool is_barren_ = false;  // Whether the batch gave no row at all, as when it is of other tables.
  int64_t loaded_count_ = 0;
  std::optional<Messages> messages_;
  std::optional<Messages> recycled_;
  std::optional<records::Batch> batch_;
  // The reader's, as they were at the end of the batch.
  Json marks_;
  std::map<int64_t, bool> partitions_;
  std::atomic<bool> is_abandoned_ = false;
  // The next batch. It stands last, since its destructor waits for the thread.
  std::future<Messages> ahead_;
};

}  // namespace

std::string Summarize(int64_t count, std::string_view name) {
  return (count > 0 ? Counted(count, "message") + " of " : "no new messages in ").append(name);
}

std::unique_ptr<Feed> MakeFeed(const Options& options, const FeedRequest& request,
                               std::unique_ptr<Reader> reader, Registry* registry) {
  return std::make_unique<MessageFeed>(options, request, std::move(reader), registry);
}

std::optional<engine::Relation> SampleOf(const Options& options, engine::Session& session,
                                         const table::Progress& progress) {
  const auto schema = Member<Json>(progress.source, "schema");
  if (!schema) {
    return std::nullopt;
  }
  const auto none = std::make_shared<Messages>(options, nullptr);
  const auto rows = records::Batch(session, *none, records::Shape(options, *schema)).Rows();
  return engine::Relation(
      rows->sql(), std::make_shared<std::pair<ConnectionCache, engine::Relation>>(none, *rows));
}

}  // namespace silt::sources::messages
