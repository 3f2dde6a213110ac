#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sources/messages/message.h"
#include "sources/source.h"

namespace silt::sources::messages {

// Says where messages came from. Several threads may call it at once, while nothing is fetched, but
// see Reader::EndBatch.
class Origin {
 public:
  virtual ~Origin() = default;
  // The topic or the stream that has the partition.
  virtual std::string_view NameOf(int32_t partition) const = 0;
  // What stands before a message's offset in an error, as in "topic a, partition 0, offset ".
  virtual std::string PlaceOf(int32_t partition) const = 0;
  // For the quarantine table's file_path.
  virtual std::string LocationOf(int32_t partition, int64_t offset) const = 0;
  // Sets the fields of Options::metadata_fields.
  virtual void Describe(const Message& message, engine::ColumnWriter& metadata,
                        size_t row) const = 0;
};

// What a reader needs of a FeedRequest.
struct ReaderRequest {
  Json marks;
  lake::TablePtr target;  // Null if the reader is to keep nothing beside a table.
  bool replaces_rows = false;
  bool is_trial = true;
  bool is_discarded = true;
  ConnectionCache* connection_cache = nullptr;

  static ReaderRequest Of(const FeedRequest& request) {
    return {request.progress.source, request.target,       request.replaces_rows,
            request.is_trial,        request.is_discarded, request.connection_cache};
  }
};

// One run's way through a topic or a stream, from the model's progress to where that ended as the
// run began, or a little further. Opening it writes nothing.
class Reader : public Origin {
 public:
  // For summaries, as in "3 messages of orders".
  virtual std::string name() const = 0;
  // See Feed.
  virtual Pending Preview() = 0;
  virtual std::optional<std::string> WhyNotRepeatable() = 0;
  virtual std::map<int64_t, bool> partitions() const = 0;
  // The messages that are gone and were skipped, as in "partition 0, offsets 5 to 9".
  virtual const std::vector<std::string>& lost() const = 0;

  // Called once, before the first of the calls below.
  virtual void Begin() = 0;
  virtual bool HasMore() = 0;
  // Moves on by up to `most` messages, which may be none. Only while HasMore.
  virtual void Poll(size_t most, const std::function<void(const Message&)>& visit) = 0;
  // The progress after all that has been polled.
  virtual Json Marks() const = 0;
  // A batch ends with what has been polled. Returns whether the next may be polled, on another
  // thread, while this one is written. Then Origin's calls may come during a Poll, and Acknowledge
  // is about the marks as they are now.
  virtual bool EndBatch() { return false; }
  // Those marks have been committed.
  virtual void Acknowledge() = 0;
  // `has_table` says whether any marks have ever been committed.
  virtual void Close(bool has_table) = 0;
};

// As in "3 messages of orders".
std::string Summarize(int64_t count, std::string_view name);

}  // namespace silt::sources::messages
