#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sources/messages/options.h"
#include "sources/messages/reader.h"
#include "sources/messages/registry.h"
#include "sources/records/input.h"

namespace silt::sources::messages {

// For each partition whose last message is a deletion, the digest of that message's key. Its
// tombstone may still come, in another transaction.
using LastDeletions = std::map<int32_t, std::string>;

// The messages of a batch, in memory.
class Messages final : public records::Input {
 public:
  // `origin` may be null if none will be added.
  Messages(const Options& options, const Origin* origin, LastDeletions earlier = {})
      : options_(options), origin_(origin), last_deletions_(std::move(earlier)) {}

  void Add(const Message& message);
  // Adds those that follow.
  void Append(Messages later);
  // Gives an empty batch that has this one's memory, which is much cheaper to fill than fresh
  // pages.
  Messages Recycle() &&;
  int64_t count() const { return count_; }
  // It is complete once all messages have been parsed.
  const LastDeletions& last_deletions() const { return last_deletions_; }
  // Must follow Add. Fetches the messages' schemas, and has the shape take their types. Throws if a
  // column cannot hold one of them.
  void Resolve(Registry& registry, records::Shape& shape);

  int64_t size_bytes() const override { return size_bytes_; }
  schema::Field metadata_column() const override;
  std::unique_ptr<records::Reading> Start(records::Purpose purpose,
                                          const schema::Schema& known_columns) override;

 private:
  class Pass;
  class Cursor;

  // Its key and its headers follow its value in the block's text. A size of -1 stands for null.
  struct Entry {
    int64_t offset;
    int64_t timestamp_ms;
    uint32_t start;
    int32_t value_size;
    int32_t key_size;
    uint32_t headers_size;
    int32_t partition;
    bool follows_gap;
    bool follows_own_key;
  };
  struct Block {
    std::string text;
    std::vector<Entry> entries;
  };
  struct SchemaUse {
    int32_t partition = 0;  // Where it was first met.
    int64_t offset = 0;
    int64_t ordinal = 0;
    const WriterSchema* schema = nullptr;
  };
  using SchemaUses = std::map<std::string, SchemaUse, std::less<>>;  // By a Frame's schema_name.

  // That of a key that is decoded. A tombstone's is by default that of the values.
  Format key_format() const { return options_.key_format.value_or(options_.format); }
  // A gap between a deletion and its tombstone is a transaction's marker, and not compaction.
  void PairWithLastDeletions(Messages& later);
  void NoteDeletion(const Entry& entry, std::string_view key) const;
  void AddBlock(size_t least_bytes);
  // Sets `headers_` to those that will be needed.
  void KeepHeaders(const Message& message, bool decodes_key);
  void NoteSchema(const Message& message, std::optional<Frame> frame, SchemaUses& uses) const;

  const Options& options_;
  const Origin* origin_;
  std::deque<Block> blocks_;
  std::deque<Block> spare_blocks_;
  SchemaUses schemas_;
  SchemaUses key_schemas_;
  std::string headers_;
  std::map<int32_t, std::string> last_keys_;      // By partition.
  std::map<int32_t, const Entry*> last_entries_;  // By partition.
  mutable LastDeletions last_deletions_;
  std::unique_ptr<std::mutex> deletions_mutex_ = std::make_unique<std::mutex>();
  int64_t count_ = 0;
  int64_t size_bytes_ = 0;
};

}  // namespace silt::sources::messages
