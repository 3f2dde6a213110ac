#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "sources/messages/options.h"
#include "sources/messages/reader.h"
#include "sources/messages/registry.h"
#include "sources/records/input.h"

namespace silt::sources::messages {

// The messages of a batch, in memory.
class Messages final : public records::Input {
 public:
  // `origin` may be null if none will be added.
  Messages(const Options& options, const Origin* origin) : options_(options), origin_(origin) {}

  void Add(const Message& message);
  int64_t count() const { return count_; }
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

  // Its key follows its value in the block's text. A size of -1 stands for null.
  struct Entry {
    int64_t offset;
    int64_t timestamp_ms;
    uint32_t start;
    int32_t value_size;
    int32_t key_size;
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
    const records::AvroSchema* schema = nullptr;
  };

  const Options& options_;
  const Origin* origin_;
  std::deque<Block> blocks_;
  std::map<uint32_t, SchemaUse> schemas_;
  std::map<uint32_t, const records::AvroSchema*> key_schemas_;  // Those of tombstones.
  std::string last_key_;
  int64_t count_ = 0;
  int64_t size_bytes_ = 0;
};

}  // namespace silt::sources::messages
