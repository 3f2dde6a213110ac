#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sources/kinesis/client.h"
#include "sources/messages/options.h"
#include "sources/messages/reader.h"

namespace silt::sources::kinesis {

struct Options : messages::Options {
  std::string stream;
  // Where a first run begins. With neither, that is the oldest record.
  bool starts_at_latest = false;
  std::optional<int64_t> start_ms;
};

// How far a shard has been read. Times are by the server's clock.
struct ShardPosition {
  std::string sequence;  // Of the last record, if there has been one.
  int64_t arrival_ms = 0;
  int64_t count = 0;  // Of the messages so far.
  // All that came before this time has been read. Until the first page, it is when the shard was
  // first listed.
  int64_t read_until_ms = 0;
  bool has_begun = false;
  bool has_ended = false;
};

// Where a model stands in its stream. Kinesis tells of no gap, so loss goes by time: a shard may
// have lost records if it was last read to its end longer ago than the stream keeps them.
class Position {
 public:
  // Throws if the progress is of another stream, or if records that it has yet to read may be gone
  // and may not be skipped.
  Position(const Options& options, const messages::ReaderRequest& request, Client& client,
           const Stream& stream);

  std::map<std::string, ShardPosition> shards;  // All that the stream lists, by id.
  std::vector<std::string> lost;                // As in "shardId-000000000000, from ...".

  // It may lead to records that have been read.
  Seek SeekFor(const ShardPosition& shard) const;
  Json Marks() const;
  // Marks() has been committed.
  void Acknowledge();
  // A run that finds no record commits nothing. This keeps what it has learned beside the table:
  // where `latest` was, which shards have ended, and until when there was nothing to read.
  void KeepIdleProgress();
  // Whether records that have been read may be gone since.
  bool HasOutlivedRecords() const;

  static std::string NotePath(const lake::TablePtr& table);

 private:
  void Restore(const Json& marks);
  Json ReadNote() const;
  void FindLoss(Client& client);
  bool StillHasLastRecord(Client& client, const std::string& id) const;

  const Options& options_;
  const Stream& stream_;
  lake::TablePtr target_;
  int64_t now_ms_;
  std::optional<int64_t> start_ms_;
  int64_t begun_ms_;
  int64_t earlier_retention_ms_;
  Json committed_;  // The `position` of the model's progress, on which the note rests.
  std::optional<std::map<std::string, ShardPosition>>
      kept_;  // As they are stored, in either place.
};

}  // namespace silt::sources::kinesis
