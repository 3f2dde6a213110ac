// The file has the leaves, then each level above them, a footer in JSON, and that footer's size and
// checksum in 8 bytes each.

#include "engine/index/tree.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/units.h"

namespace silt::engine {
namespace {

// The lanes of a block above the leaves are the members of BlockPlace.
using PlaceWords = std::array<int64_t, 5>;
using Trailer = std::array<int64_t, 2>;
constexpr size_t kPlaceLanes = std::tuple_size_v<PlaceWords>;
constexpr int64_t kTrailerBytes = sizeof(Trailer);

int64_t BlockChecksum(std::string_view bytes) {
  return static_cast<int64_t>(HashBytes(bytes).low);
}

}  // namespace

BlockPlace TreeWriter::Write(const Entries& entries, size_t last_rank_lane) {
  const size_t start = unwritten_.size();
  entries.Pack(unwritten_);
  const std::string_view block = std::string_view(unwritten_).substr(start);
  const BlockPlace place{entries.lanes[0].front(), entries.lanes[last_rank_lane].back(),
                         written_bytes_ + static_cast<int64_t>(start), std::ssize(block),
                         BlockChecksum(block)};
  if (std::ssize(unwritten_) >= kMebibyte) {
    file_->Append(unwritten_);
    written_bytes_ += std::ssize(unwritten_);
    unwritten_.clear();
  }
  return place;
}

void TreeWriter::AddLeaf(const Entries& entries) {
  if (!std::ranges::is_sorted(entries.lanes[0]) ||
      (!leaves_.empty() && entries.Get(0, 0) < leaves_.back().last_rank)) {
    throw Error("its entries came out of order");
  }
  leaves_.push_back(Write(entries, 0));
}

void TreeWriter::Finish(Json label) {
  constexpr size_t kChildren = 256;
  std::vector<BlockPlace> level = std::move(leaves_);
  int height = 0;
  for (; level.size() > 1; ++height) {
    std::vector<BlockPlace> above;
    Entries entries(kPlaceLanes);
    for (const BlockPlace& child : level) {
      const auto words = std::bit_cast<PlaceWords>(child);
      for (size_t lane = 0; lane < kPlaceLanes; ++lane) {
        entries.lanes[lane].push_back(words[lane]);
      }
      if (entries.size() == kChildren || &child == &level.back()) {
        above.push_back(Write(entries, 1));
        entries.Clear();
      }
    }
    level = std::move(above);
  }
  Json contents = {{"height", height}, {"label", std::move(label)}};
  if (!level.empty()) {
    contents["root"] = std::bit_cast<PlaceWords>(level[0]);
  }
  const std::string footer = ToText(contents);
  const auto trailer = std::bit_cast<std::array<char, kTrailerBytes>>(
      Trailer{std::ssize(footer), BlockChecksum(footer)});
  file_->Append(unwritten_.append(footer).append(trailer.begin(), trailer.end()));
  file_->Finish();
}

Tree::Tree(std::unique_ptr<storage::ReadableFile> file) : file_(std::move(file)) {
  constexpr int64_t kLikelyFooterBytes = 8192;
  const int64_t size = file_->info().size_bytes;
  const auto read_end = [&](int64_t length) { return file_->ReadString(size - length, length); };
  if (size < kTrailerBytes) {
    throw IndexFault("it has no footer");
  }
  std::string end = read_end(std::min(size, kLikelyFooterBytes));
  Trailer trailer{};
  std::memcpy(trailer.data(), end.data() + end.size() - kTrailerBytes, kTrailerBytes);
  const auto [footer_bytes, checksum] = trailer;
  if (footer_bytes < 0 || footer_bytes > std::min(size - kTrailerBytes, 64 * kMebibyte)) {
    throw IndexFault("it has no footer");
  }
  if (footer_bytes + kTrailerBytes > std::ssize(end)) {
    end = read_end(footer_bytes + kTrailerBytes);
  }
  const std::string footer = end.substr(end.size() - kTrailerBytes - footer_bytes, footer_bytes);
  if (BlockChecksum(footer) != checksum) {
    throw IndexFault("its footer is damaged");
  }
  Json contents = Json::parse(footer);
  label_ = std::move(contents.at("label"));
  height_ = contents.at("height");
  if (contents.contains("root")) {
    top_.push_back(std::bit_cast<BlockPlace>(contents["root"].get<PlaceWords>()));
  }
}

std::vector<BlockPlace> Tree::FindLeaves(std::span<const int64_t> ranks) const {
  std::vector<BlockPlace> level = top_;
  std::string buffer;
  Block block;
  for (int height = height_; height > 0; --height) {
    std::vector<BlockPlace> below;
    for (const std::string_view bytes : Read(level, buffer)) {
      block.Parse(bytes, kPlaceLanes);
      auto rank = std::ranges::lower_bound(ranks, block.Get(0, 0));
      for (size_t i = 0; i < block.size(); ++i) {
        const int64_t first_rank = block.Get(0, i);
        rank = std::find_if(rank, ranks.end(), [&](int64_t each) { return each >= first_rank; });
        if (rank != ranks.end() && *rank <= block.Get(1, i)) {
          below.push_back(
              {first_rank, block.Get(1, i), block.Get(2, i), block.Get(3, i), block.Get(4, i)});
        }
      }
    }
    level = std::move(below);
  }
  return level;
}

std::vector<std::string_view> Tree::Read(std::span<const BlockPlace> places,
                                         std::string& buffer) const {
  std::vector<storage::ByteRange> ranges;
  ranges.reserve(places.size());
  for (const BlockPlace& place : places) {
    if (place.offset < 0 || place.size_bytes < 0 ||
        place.size_bytes > file_->info().size_bytes - place.offset) {
      throw IndexFault("a block lies outside it");
    }
    ranges.push_back({place.offset, place.size_bytes});
  }
  std::vector<std::string_view> blocks = file_->ReadRanges(ranges, buffer);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (BlockChecksum(blocks[i]) != places[i].checksum) {
      throw IndexFault("the block at byte {} is damaged", places[i].offset);
    }
  }
  return blocks;
}

}  // namespace silt::engine
