#include "engine/index/probe.h"

#include <mutex>

#include "base/units.h"

namespace silt::engine {
namespace {

template <typename Read>
auto ReadingSegment(const Segment& segment, const Read& read) {
  try {
    return read();
  } catch (const IndexFault&) {
    throw SegmentFault(segment.path, true);
  } catch (const storage::StorageError&) {
    throw SegmentFault(segment.path, false);
  }
}

// The leaves to read, in slices that threads take in turn.
class ProbePass final : public RowPass {
 public:
  struct Slice {
    const SegmentSearch* search = nullptr;
    std::vector<BlockPlace> leaves;
  };

  ProbePass(const ScanSpec& spec, const std::vector<SegmentSearch>& searches)
      : spec_(spec), deleted_(spec.files.size()) {
    for (const SegmentSearch& search : searches) {
      std::vector<int64_t> ranks;
      std::ranges::transform(search.probes->sorted, std::back_inserter(ranks),
                             &Probes::Probe::rank);
      AddSlices(search, ReadingSegment(*search.segment,
                                       [&] { return search.segment->tree.FindLeaves(ranks); }));
    }
  }

  std::unique_ptr<RowReader> NewReader() override;
  double FractionDone() const override {
    return static_cast<double>(next_) /
           static_cast<double>(std::max<size_t>(next_, slices_.size()) + 1);
  }

  // Null at the end.
  const Slice* TakeSlice() {
    const size_t index = next_++;
    return index < slices_.size() ? &slices_[index] : nullptr;
  }

  bool IsLive(size_t ordinal, int64_t row) {
    const ScanFile& file = spec_.files[ordinal];
    if (file.action->deletion_vector) {
      Deleted& deleted = deleted_[ordinal];
      if (!deleted.is_read) {
        const std::scoped_lock lock(deleted.mutex);
        if (!deleted.is_read) {
          deleted.rows = spec_.table->ReadDeletedRows(*file.action);
          deleted.is_read = true;
        }
      }
      if (deleted.rows->Contains(row)) {
        return false;
      }
    }
    return !file.without_rows || !file.without_rows->Contains(row);
  }

 private:
  struct Deleted {
    std::mutex mutex;
    std::atomic<bool> is_read = false;
    std::optional<schema::RowSet> rows;
  };

  void AddSlices(const SegmentSearch& search, const std::vector<BlockPlace>& leaves) {
    constexpr int64_t kSliceBytes = kMebibyte / 8;
    int64_t bytes = kSliceBytes;
    for (const BlockPlace& leaf : leaves) {
      if (bytes >= kSliceBytes) {
        slices_.push_back({&search});
        bytes = 0;
      }
      slices_.back().leaves.push_back(leaf);
      bytes += leaf.size_bytes;
    }
  }

  const ScanSpec& spec_;
  std::vector<Deleted> deleted_;
  std::vector<Slice> slices_;
  std::atomic<size_t> next_ = 0;
};

class ProbeReader final : public RowReader {
 public:
  explicit ProbeReader(ProbePass& pass) : pass_(pass) {}

  size_t Fill(std::vector<ColumnWriter>& columns, size_t capacity) override {
    size_t count = 0;
    while (count < capacity && (next_hit_ < hits_.size() || SearchNextLeaf())) {
      for (; count < capacity && next_hit_ < hits_.size(); ++count) {
        Write(hits_[next_hit_++], columns, count);
      }
    }
    return count;
  }

 private:
  struct Hit {
    size_t entry = 0;
    size_t origin = 0;  // Of its probe.
    size_t ordinal = 0;
    int64_t row = 0;
  };

  bool ReadNextSlice() {
    const ProbePass::Slice* slice = pass_.TakeSlice();
    if (slice == nullptr) {
      return false;
    }
    if (std::exchange(search_, slice->search) != slice->search) {
      layout_ = LayOut(search_->segment->label.ValueColumns(), kFixedLanes);
    }
    const Segment& segment = *search_->segment;
    leaves_ = ReadingSegment(segment, [&] { return segment.tree.Read(slice->leaves, buffer_); });
    next_leaf_ = 0;
    return true;
  }

  // Returns false at the end.
  bool SearchNextLeaf() {
    if (next_leaf_ == leaves_.size() && !ReadNextSlice()) {
      return false;
    }
    ReadingSegment(*search_->segment, [&] {
      block_.Parse(leaves_[next_leaf_++],
                   layout_.empty() ? size_t{kFixedLanes} : layout_.back().end_lane());
    });
    hits_.clear();
    next_hit_ = 0;
    const auto& probes = search_->probes->sorted;
    const int64_t last_rank = block_.Get(kRankLane, block_.size() - 1);
    for (auto probe =
             std::ranges::lower_bound(probes, block_.Get(kRankLane, 0), {}, &Probes::Probe::rank);
         probe != probes.end() && probe->rank <= last_rank; ++probe) {
      for (size_t entry = block_.LowerBound(kRankLane, probe->rank);
           entry < block_.size() && block_.Get(kRankLane, entry) == probe->rank; ++entry) {
        AddIfHit(*probe, entry);
      }
    }
    return true;
  }

  void AddIfHit(const Probes::Probe& probe, size_t entry) {
    if (search_->probes->key_columns.empty()) {
      hits_.push_back({entry, probe.origin, probe.origin, probe.rank % kRanksPerFile});
    } else if (block_.Get(kCheckLane, entry) == probe.check) {
      const int64_t row = block_.Get(kRowLane, entry);
      for (const size_t ordinal : search_->ordinals.at(block_.Get(kFileLane, entry))) {
        if (pass_.IsLive(ordinal, row)) {
          hits_.push_back({entry, probe.origin, ordinal, row});
        }
      }
    }
  }

  void Write(const Hit& hit, std::vector<ColumnWriter>& columns, size_t row) const {
    auto column = columns.begin();
    for (const ColumnLanes& key : search_->probes->key_layout) {
      key.Copy(search_->probes->keys, hit.origin, *column++, row);
    }
    for (const size_t position : search_->value_positions) {
      layout_[position].Copy(block_, hit.entry, *column++, row);
    }
    column[0].Set(row, static_cast<int64_t>(hit.ordinal));
    column[1].Set(row, hit.row);
  }

  ProbePass& pass_;
  const SegmentSearch* search_ = nullptr;
  std::vector<ColumnLanes> layout_;
  std::string buffer_;
  std::vector<std::string_view> leaves_;
  size_t next_leaf_ = 0;
  Block block_;
  std::vector<Hit> hits_;
  size_t next_hit_ = 0;
};

std::unique_ptr<RowReader> ProbePass::NewReader() {
  return std::make_unique<ProbeReader>(*this);
}

class ProbeProducer final : public RowProducer {
 public:
  ProbeProducer(ScanSpec spec, const schema::Schema& values, std::vector<SegmentSearch> searches)
      : spec_(std::move(spec)),
        searches_(std::move(searches)),
        schema_(searches_.at(0).probes->key_columns) {
    schema_.insert(schema_.end(), values.begin(), values.end());
    schema_.push_back({kFileColumn, {schema::TypeId::kLong}});
    schema_.push_back({kRowColumn, {schema::TypeId::kLong}});
  }

  const schema::Schema& schema() const override { return schema_; }
  schema::Field hidden_column() const override {
    return {"__silt_nothing", {schema::TypeId::kBoolean}};
  }
  int64_t EstimateRows() const override { return std::ssize(searches_[0].probes->sorted); }
  std::unique_ptr<RowPass> StartPass(bool /*with_hidden*/) override {
    return std::make_unique<ProbePass>(spec_, searches_);
  }

 private:
  ScanSpec spec_;
  std::vector<SegmentSearch> searches_;
  schema::Schema schema_;
};

}  // namespace

std::shared_ptr<RowProducer> MakeProbeProducer(ScanSpec spec, const schema::Schema& values,
                                               std::vector<SegmentSearch> searches) {
  return std::make_shared<ProbeProducer>(std::move(spec), values, std::move(searches));
}

}  // namespace silt::engine
