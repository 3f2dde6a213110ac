#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/json.h"
#include "engine/index/block.h"
#include "storage/storage.h"

// An immutable file of entries that are sorted by their first lane, the rank. It is a B-tree in
// which each block holds the checksums of those below it.
namespace silt::engine {

// Where a block lies, and which ranks it spans.
struct BlockPlace {
  int64_t first_rank = 0;
  int64_t last_rank = 0;
  int64_t offset = 0;
  int64_t size_bytes = 0;
  int64_t checksum = 0;
};

class TreeWriter {
 public:
  explicit TreeWriter(std::unique_ptr<storage::WritableFile> file) : file_(std::move(file)) {}

  // Their ranks must go on from those before.
  void AddLeaf(const Entries& entries);
  // `label` is what Tree::label gives back.
  void Finish(Json label);

 private:
  BlockPlace Write(const Entries& entries, size_t last_rank_lane);

  std::unique_ptr<storage::WritableFile> file_;
  std::string unwritten_;
  int64_t written_bytes_ = 0;
  std::vector<BlockPlace> leaves_;
};

// All calls throw IndexFault for damage, and storage::StorageError. Threads may share it.
class Tree {
 public:
  explicit Tree(std::unique_ptr<storage::ReadableFile> file);

  const Json& label() const { return label_; }
  // The leaves that may hold any of these ranks, which ascend.
  std::vector<BlockPlace> FindLeaves(std::span<const int64_t> ranks) const;
  // The bytes of each block, which point into `buffer`.
  std::vector<std::string_view> Read(std::span<const BlockPlace> places, std::string& buffer) const;

 private:
  std::unique_ptr<storage::ReadableFile> file_;
  Json label_;
  std::vector<BlockPlace> top_;  // The root, unless there are no entries.
  int height_ = 0;               // The number of levels above the leaves.
};

}  // namespace silt::engine
