#include "sources/kinesis/reader.h"

#include <deque>
#include <thread>

#include "base/parallel.h"
#include "base/strings.h"
#include "base/units.h"
#include "sources/kinesis/aggregate.h"
#include "sources/records/utf8.h"

namespace silt::sources::kinesis {
namespace {

using SteadyClock = std::chrono::steady_clock;
using messages::Message;

// Kinesis's limits for reading one shard.
constexpr int64_t kMostRecordsInPage = 10'000;
constexpr int64_t kMostBytesInPage = 10 * kMebibyte;
constexpr int64_t kMostBytesPerSecond = 2 * kMebibyte;
constexpr auto kLeastPause = std::chrono::milliseconds(200);

// One shard's part in a run.
struct ShardReading {
  const Shard* shard;
  ShardPosition* position;
  std::optional<std::string> iterator;
  SteadyClock::time_point rests_until;
  bool is_done = false;  // For this run.
  int pages_without_end = 0;
  // The page that is being handed on, and how far.
  std::optional<Page> page;
  size_t next_record = 0;
  bool is_last_page = false;
  // For each message of the batch: its record's sequence number, and its place in that record.
  std::vector<std::pair<std::string, int32_t>> numbers;

  const std::pair<std::string, int32_t>& NumbersOf(int64_t offset) const {
    return numbers.at(offset - (position->count - std::ssize(numbers)));
  }
};

class StreamReader final : public messages::Reader {
 public:
  StreamReader(const Options& options, const messages::ReaderRequest& request,
               std::shared_ptr<void> keep_alive)
      : options_(options),
        keep_alive_(std::move(keep_alive)),
        is_discarded_(request.is_discarded),
        client_(options.connection.Resolve(), options.stream),
        stream_(client_.Describe()),
        position_(options, request, client_, stream_),
        // The server tells its time in whole seconds.
        end_ms_(client_.NowMillis() + 1000) {
    for (const Shard& shard : stream_.shards) {
      ShardPosition& position = position_.shards.at(shard.id);
      const auto number = ParseInteger(shard.id.substr(shard.id.rfind('-') + 1));
      if (!number || *number > INT32_MAX) {
        throw Error("{} has a shard {}, whose id ends in no number", options.stream, shard.id);
      }
      readings_[static_cast<int32_t>(*number)] = {
          .shard = &shard, .position = &position, .is_done = position.has_ended};
    }
  }

  std::string_view NameOf(int32_t /*partition*/) const override { return options_.stream; }
  std::string PlaceOf(int32_t partition) const override {
    return fmt::format("stream {}, {}, offset ", options_.stream,
                       readings_.at(partition).shard->id);
  }
  std::string LocationOf(int32_t partition, int64_t offset) const override {
    const ShardReading& reading = readings_.at(partition);
    return fmt::format("{}/{}/{}", options_.stream, reading.shard->id,
                       reading.NumbersOf(offset).first);
  }

  void Describe(const Message& message, engine::ColumnWriter& metadata, size_t row) const override {
    const ShardReading& reading = readings_.at(message.partition);
    const auto& [sequence, subsequence] = reading.NumbersOf(message.offset);
    metadata.child(0).SetBytes(row, options_.stream);
    metadata.child(1).SetBytes(row, reading.shard->id);
    metadata.child(2).Set(row, message.partition);
    metadata.child(3).Set(row, message.offset);
    metadata.child(4).SetBytes(row, sequence);
    metadata.child(5).Set(row, subsequence);
    metadata.child(6).SetBytes(row, records::EscapeInvalidUtf8(message.key.value_or("")));
    if (message.timestamp_ms) {
      metadata.child(7).Set(row, *message.timestamp_ms * 1000);
    }
  }

  std::string name() const override { return options_.stream; }

  // Kinesis does not tell how many records there are.
  Pending Preview() override {
    most_in_page_ = 1;
    if (!HasMore()) {
      return {.summary = messages::Summarize(0, name()), .items = 0};
    }
    const ShardReading& first = *ready_.front();
    return {.has_work = true,
            .summary = "new messages of " + name(),
            .since_ms = first.page->records[first.next_record].arrival_ms};
  }

  std::optional<std::string> WhyNotRepeatable() override {
    if (position_.HasOutlivedRecords()) {
      return fmt::format("{} may no longer have all records that it loaded", options_.stream);
    }
    return options_.starts_at_latest
               ? std::optional<std::string>("it began at the records that were then the latest")
               : std::nullopt;
  }

  std::map<int64_t, bool> partitions() const override {
    std::map<int64_t, bool> has_more;
    for (const auto& [number, reading] : readings_) {
      // A shard that is open holds the watermark even before its first record.
      if (!reading.position->has_ended) {
        has_more[number] = !reading.is_done;
      }
    }
    return has_more;
  }

  const std::vector<std::string>& lost() const override { return position_.lost; }

  void Begin() override {
    // What has been skipped stays an error until a commit has told of it.
    has_uncommitted_ = !position_.lost.empty();
    if (options_.starts_at_latest) {
      KeepIdleProgress();
    }
  }

  bool HasMore() override {
    while (ready_.empty()) {
      if (!FetchPages()) {
        return false;
      }
    }
    return true;
  }

  // An aggregate is never cut, so that the sequence number says all.
  void Poll(size_t most, const std::function<void(const Message&)>& visit) override {
    ShardReading& reading = *ready_.front();
    ShardPosition& position = *reading.position;
    const int32_t partition = PartitionOf(reading);
    const std::vector<Record>& records = reading.page->records;
    for (size_t count = 0; count < most && reading.next_record < records.size();) {
      const Record& record = records[reading.next_record++];
      int32_t place = 0;
      for (const UserRecord& part :
           Deaggregate({record.partition_key, record.data},
                       {reading.shard->first_hash_key, reading.shard->last_hash_key})) {
        reading.numbers.emplace_back(record.sequence, place++);
        visit({partition, position.count++, record.arrival_ms, part.partition_key, part.data});
      }
      count += place;
      position.sequence = record.sequence;
      position.read_until_ms = position.arrival_ms = record.arrival_ms;
      position.has_begun = has_uncommitted_ = true;
    }
    if (reading.next_record == records.size()) {
      EndPage(reading);
      ready_.pop_front();
    }
  }

  Json Marks() const override { return position_.Marks(); }

  void Acknowledge() override {
    position_.Acknowledge();
    has_uncommitted_ = false;
    for (ShardReading& reading : std::views::values(readings_)) {
      reading.numbers.clear();
    }
  }

  void Close(bool /*has_table*/) override { KeepIdleProgress(); }

 private:
  void KeepIdleProgress() {
    if (!has_uncommitted_ && !is_discarded_) {
      position_.KeepIdleProgress();
    }
  }

  static int32_t PartitionOf(const ShardReading& reading) {
    const std::string& id = reading.shard->id;
    return std::stoi(id.substr(id.rfind('-') + 1));
  }

  // A key's records are in order only if a shard's parents have been read to their ends.
  bool MayRead(const ShardReading& reading) const {
    return !reading.is_done &&
           std::ranges::all_of(reading.shard->parents, [&](const std::string& id) {
             const auto parent = position_.shards.find(id);
             return parent == position_.shards.end() || parent->second.has_ended;
           });
  }

  // Gets a page of each of the shards that have rested longest. Returns false if all are done.
  bool FetchPages() {
    constexpr size_t kMostAtOnce = 8;
    std::vector<ShardReading*> due;
    for (ShardReading& reading : std::views::values(readings_)) {
      if (MayRead(reading)) {
        due.push_back(&reading);
      }
    }
    std::ranges::stable_sort(due, {}, &ShardReading::rests_until);
    due.resize(std::min(due.size(), kMostAtOnce));
    ForEachAtOnce(due.size(), [&](size_t i) { FetchPage(*due[i]); });
    for (ShardReading* reading : due) {
      if (reading->next_record < reading->page->records.size()) {
        ready_.push_back(reading);
      } else {
        EndPage(*reading);
      }
    }
    return !due.empty();
  }

  Page ReadPage(ShardReading& reading) {
    constexpr int kMostExpiries = 5;
    for (int expiries = 0; expiries < kMostExpiries; ++expiries) {
      if (!reading.iterator) {
        reading.iterator =
            client_.OpenShard(reading.shard->id, position_.SeekFor(*reading.position));
      }
      if (!reading.iterator) {
        return {.asked_ms = client_.NowMillis()};
      }
      std::this_thread::sleep_until(reading.rests_until);
      if (std::optional<Page> page =
              client_.Read(*std::exchange(reading.iterator, {}), most_in_page_)) {
        return *std::move(page);
      }
    }
    throw TransientError("the iterators of {} in {} expire as soon as they are made",
                         reading.shard->id, options_.stream);
  }

  void FetchPage(ShardReading& reading) {
    const Page& page = reading.page.emplace(ReadPage(reading));
    reading.iterator = page.next_iterator;
    int64_t bytes = 0;
    for (const Record& record : page.records) {
      bytes += std::ssize(record.data);
    }
    reading.rests_until =
        SteadyClock::now() +
        std::max(kLeastPause, std::chrono::milliseconds(bytes * 1000 / kMostBytesPerSecond));
    const auto is_new = [&](const Record& record) {
      return Precedes(reading.position->sequence, record.sequence);
    };
    reading.next_record = std::ranges::find_if(page.records, is_new) - page.records.begin();
    // An empty page is not the end unless it is no longer behind, and a full one never is.
    const bool is_full = std::ssize(page.records) == most_in_page_ || bytes > kMostBytesInPage / 2;
    reading.is_last_page = (page.behind_ms == 0 && !is_full) ||
                           (!page.records.empty() && page.records.back().arrival_ms > end_ms_);
  }

  void EndPage(ShardReading& reading) const {
    constexpr int kMostPagesWithoutEnd = 25;
    const Page page = *std::exchange(reading.page, {});
    ShardPosition& position = *reading.position;
    if (page.records.empty() || (reading.is_last_page && page.behind_ms == 0)) {
      const int64_t reached_ms = page.asked_ms - page.behind_ms;
      position.read_until_ms =
          position.has_begun ? std::max(position.read_until_ms, reached_ms) : reached_ms;
      position.has_begun = true;
    }
    position.has_ended = !page.next_iterator;
    // A closed shard is read to its very end, for which its children wait.
    reading.is_done = position.has_ended || (reading.is_last_page && !reading.shard->is_closed);
    if (!reading.is_done && page.records.empty() && page.behind_ms == 0 &&
        ++reading.pages_without_end > kMostPagesWithoutEnd) {
      throw TransientError("{} of {} is closed, and yet does not end", reading.shard->id,
                           options_.stream);
    }
  }

  const Options& options_;
  std::shared_ptr<void> keep_alive_;
  bool is_discarded_;
  Client client_;
  Stream stream_;
  Position position_;
  int64_t end_ms_;  // A run stops at the first page with a record that came later.
  int64_t most_in_page_ = kMostRecordsInPage;
  std::map<int32_t, ShardReading> readings_;  // By the number in the shard's id.
  std::deque<ShardReading*> ready_;           // Those with records to hand on.
  bool has_uncommitted_ = false;
};

}  // namespace

schema::Schema MetadataFields() {
  using schema::TypeId;
  return {{"stream", {TypeId::kString}},
          {"shard", {TypeId::kString}},
          {"partition", {TypeId::kInteger}},
          {"offset", {TypeId::kLong}},
          {"sequence_number", {TypeId::kString}},
          {"subsequence_number", {TypeId::kInteger}},
          {"key", {TypeId::kString}},
          {"timestamp", {TypeId::kTimestamp}}};
}

std::unique_ptr<messages::Reader> OpenReader(const Options& options,
                                             const messages::ReaderRequest& request,
                                             std::shared_ptr<void> keep_alive) {
  return std::make_unique<StreamReader>(options, request, std::move(keep_alive));
}

}  // namespace silt::sources::kinesis
