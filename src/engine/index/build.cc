// Builds the indexes that a session's lookups have lacked, and removes those that are of no more
// use.

#include <unordered_map>
#include <unordered_set>

#include "base/ids.h"
#include "base/log.h"
#include "base/strings.h"
#include "engine/index/lanes.h"
#include "engine/index/locate.h"
#include "engine/result.h"
#include "engine/sql/quote.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

// The files that later lookups will ask about. State is listed by whoever keeps it.
ScanSpec CurrentFiles(Session& session, const ScanSpec& looked_up) {
  if (!looked_up.files.at(0).stand_in.empty()) {
    return looked_up;
  }
  const lake::SnapshotPtr latest = session.warehouse().Pinned(looked_up.table);
  return latest ? ScanSpec::Of(latest) : ScanSpec();
}

// Writes an entry for each row of the spec's files, deleted or not.
class SegmentWriter {
 public:
  SegmentWriter(Session& session, ScanSpec spec, const IndexShape& shape, int64_t seed)
      : session_(session), spec_(std::move(spec)), shape_(shape), label_{.seed = seed} {
    spec_.records_read = false;
    spec_.wanted_ranges.clear();
    spec_.rows_scanned = std::make_shared<std::vector<std::atomic<int64_t>>>(spec_.files.size());
    for (ScanFile& file : spec_.files) {
      auto whole = std::make_shared<schema::DataFile>(*file.action);
      whole->deletion_vector.reset();
      file = {.action = std::move(whole), .stand_in = file.stand_in};
    }
    for (const IndexValue& value : shape.values) {
      label_.values.push_back({value.IdIn(spec_), value, value.FieldIn(spec_).type});
    }
  }

  void Write(const std::string& path) {
    constexpr size_t kLeafEntries = 64;
    TreeWriter tree(session_.storage().Create(path));
    const std::vector<ColumnLanes> layout = LayOut(label_.ValueColumns(), kFixedLanes);
    Entries leaf(layout.empty() ? size_t{kFixedLanes} : layout.back().end_lane());
    const Relation rows = session_.Scan(spec_);
    const std::string sql = EntriesSql(rows.sql());
    std::optional<OrderKept> order_kept;
    if (shape_.keys.empty()) {
      order_kept.emplace(session_.client());
    }
    Result(session_.client(), sql, true).ForEachChunk([&](duckdb::DataChunk& chunk) {
      chunk.Flatten();
      for (size_t begin = 0; begin < chunk.size(); begin += kLeafEntries) {
        AppendEntries(chunk, begin, std::min<size_t>(begin + kLeafEntries, chunk.size()), layout,
                      leaf);
        tree.AddLeaf(leaf);
        leaf.Clear();
      }
    });
    for (size_t i = 0; i < spec_.files.size(); ++i) {
      const schema::DataFile& file = *spec_.files[i].action;
      label_.files.push_back({FileIdOf(file),
                              std::string(storage::NameOf(spec_.table->Locate(file))),
                              spec_.rows_scanned->at(i)});
    }
    tree.Finish(label_.ToJson());
  }

 private:
  std::string EntriesSql(const std::string& rows) const {
    std::string values;
    for (const IndexValue& value : shape_.values) {
      values += ", " + value.Sql();
    }
    if (shape_.keys.empty()) {
      return fmt::format("SELECT {}::BIGINT * {} + {}, 0::BIGINT, 0::BIGINT, 0::BIGINT{} FROM {}",
                         kFileColumn, kRanksPerFile, kRowColumn, values, rows);
    }
    schema::Schema keys;
    for (const std::string& key : shape_.keys) {
      keys.push_back(*schema::FindField(spec_.schema, key));
    }
    return fmt::format("SELECT {}, {}::BIGINT, {}{} FROM {} ORDER BY 1",
                       IndexShape::RankAndCheckSql(keys, label_.seed), kFileColumn, kRowColumn,
                       values, rows);
  }

  Session& session_;
  ScanSpec spec_;
  const IndexShape& shape_;
  SegmentLabel label_;
};

// Brings the segments of one key up to what a wish asks for.
class IndexBuilder {
 public:
  IndexBuilder(Session& session, const IndexWish& wish)
      : session_(session),
        wish_(wish),
        current_(CurrentFiles(session, wish.spec)),
        shape_(wish.shape) {
    for (size_t i = 0; i < current_.files.size(); ++i) {
      ordinals_[FileIdOf(*current_.files[i].action)] = i;
    }
  }

  // `later` may ask for more values under the same key.
  void Run(std::span<const IndexWish> later) {
    key_id_ = shape_.KeyIdIn(wish_.spec);
    const auto is_gone = [&](const IndexValue& value) {
      return !IsCurrent(value, value.IdIn(wish_.spec));
    };
    if (key_id_ != shape_.KeyIdIn(current_) || std::ranges::any_of(shape_.values, is_gone)) {
      return;
    }
    segments_ = OpenSegments(session_.storage(), wish_.folder, key_id_, &obsolete_);
    ChooseFiles();
    if (chosen_.empty() ||
        !(ChosenIndexMode() == IndexMode::kAlways || (IsSelective() && IsWorthItNow()))) {
      return;
    }
    for (const IndexWish& other : later) {
      const bool is_alike =
          other.folder == wish_.folder && other.shape.KeyIdIn(other.spec) == key_id_;
      for (const IndexValue& value : is_alike ? other.shape.values : std::vector<IndexValue>()) {
        AddValue(value, value.IdIn(other.spec));
      }
    }
    AbsorbSegments();
    WriteSegments();
    for (const std::string& path : obsolete_) {
      session_.storage().Remove(path);
    }
  }

 private:
  bool IsCurrent(const IndexValue& value, const std::string& id) const {
    return value.IdIn(current_) == id;
  }

  void AddValue(const IndexValue& value, const std::string& id) {
    const auto is_same = [&](const IndexValue& known) { return IsCurrent(known, id); };
    if (IsCurrent(value, id) && std::ranges::none_of(shape_.values, is_same)) {
      shape_.values.push_back(value);
    }
  }

  // Another session may have indexed some of them meanwhile.
  void ChooseFiles() {
    std::unordered_set<std::string> indexed;
    for (const auto& segment : segments_) {
      const SegmentLabel& label = segment->label;
      if (std::ranges::all_of(shape_.values, [&](const IndexValue& value) {
            return std::ranges::count(label.values, value.IdIn(current_),
                                      &SegmentLabel::Value::id) > 0;
          })) {
        std::ranges::transform(label.files, std::inserter(indexed, indexed.end()),
                               &SegmentLabel::File::id);
      }
    }
    for (const size_t due : wish_.DueFiles()) {
      const std::string id = FileIdOf(*wish_.spec.files[due].action);
      if (!indexed.contains(id)) {
        Choose(id);
      }
    }
  }

  void Choose(const std::string& file_id) {
    const auto found = ordinals_.find(file_id);
    if (found != ordinals_.end() && chosen_.insert(found->second).second) {
      chosen_rows_ += StoredRowsOf(*current_.files[found->second].action);
    }
  }

  // An index gains nothing if the keys have so few values that a lookup finds much of the table.
  bool IsSelective() const {
    constexpr int64_t kSampledRows = 100'000;
    if (shape_.keys.empty()) {
      return true;
    }
    ScanSpec sample = current_;
    sample.records_read = false;
    sample.rows_scanned.reset();
    sample.files = {{.action = current_.files[*chosen_.begin()].action,
                     .stand_in = current_.files[*chosen_.begin()].stand_in}};
    const Relation rows = session_.Scan(std::move(sample));
    const Row counts = session_.Query(fmt::format(
        "SELECT count(*), approx_count_distinct(hash({0})) FROM (SELECT {0} FROM {1} LIMIT {2})",
        QuoteNames(shape_.keys), rows.sql(), kSampledRows))[0];
    const int64_t distinct = IntegerOf(counts[1]);
    return distinct * kRowsPerProbe >= IntegerOf(counts[0]) ||
           distinct >= wish_.probe_count * kRowsPerProbe;
  }

  // A lookup that may not come again, or whose keys are so many that an index saves only a part of
  // its time, must come twice. A small file remembers the first time.
  bool IsWorthItNow() const {
    constexpr int64_t kRowsPerFewKeys = 250;
    return (wish_.recurs && chosen_rows_ >= kRowsPerFewKeys * wish_.probe_count) ||
           !segments_.empty() ||
           !session_.storage().PutIfAbsent(storage::JoinPath(wish_.folder, key_id_ + ".wanted"),
                                           NewId());
  }

  // A key has one index, with all the values that were ever asked of it. The new segment takes the
  // place of those that it overlaps, that are mostly of files which have gone, or that are no
  // larger than it. So there are few, and a row is indexed again only a few times.
  void AbsorbSegments() {
    std::vector<std::pair<int64_t, const Segment*>> by_live_rows;
    for (const auto& segment : segments_) {
      int64_t live = 0;
      int64_t all = 0;
      bool overlaps = false;
      for (const SegmentLabel::File& file : segment->label.files) {
        const auto found = ordinals_.find(file.id);
        all += file.rows;
        live += found != ordinals_.end() ? file.rows : 0;
        overlaps = overlaps || (found != ordinals_.end() && chosen_.contains(found->second));
      }
      by_live_rows.emplace_back(overlaps || 2 * live < all ? 0 : live, segment.get());
      for (const SegmentLabel::Value& each : segment->label.values) {
        AddValue(each.value, each.id);
      }
    }
    std::ranges::stable_sort(by_live_rows, {}, [](const auto& each) { return each.first; });
    for (const auto& [live, segment] : by_live_rows) {
      if (live == 0 || (live <= chosen_rows_ && live + chosen_rows_ <= kMostSegmentRows)) {
        for (const SegmentLabel::File& file : segment->label.files) {
          Choose(file.id);
        }
        obsolete_.push_back(segment->path);
      }
    }
  }

  void WriteSegments() {
    // With one seed, a lookup hashes its keys once for all segments.
    const int64_t seed =
        segments_.empty() ? static_cast<int64_t>(RandomBits() >> 1U) : segments_[0]->label.seed;
    ScanSpec part = current_;
    part.files.clear();
    int64_t rows = 0;
    for (const size_t ordinal : chosen_) {
      rows += StoredRowsOf(*part.files.emplace_back(current_.files[ordinal]).action);
      if (rows < kMostSegmentRows && ordinal != *chosen_.rbegin()) {
        continue;
      }
      const std::string path = NewSegmentPath(wish_.folder, key_id_);
      try {
        SegmentWriter(session_, part, shape_, seed).Write(path);
      } catch (const Error&) {
        session_.storage().Remove(path);
        throw;
      }
      part.files.clear();
      rows = 0;
    }
  }

  // This bounds what a build spills, and what is lost if it is killed.
  static constexpr int64_t kMostSegmentRows = 64'000'000;

  Session& session_;
  const IndexWish& wish_;
  ScanSpec current_;
  std::unordered_map<std::string, size_t> ordinals_;  // In current_, by FileIdOf.
  IndexShape shape_;
  std::string key_id_;
  Segments segments_;
  std::set<size_t> chosen_;
  int64_t chosen_rows_ = 0;
  std::vector<std::string> obsolete_;
};

}  // namespace

bool AreIndexesDue(Session& session) {
  return std::ranges::any_of(session.client().index_use.wishes,
                             [](const IndexWish& wish) { return !wish.DueFiles().empty(); });
}

void BuildDueIndexes(Session& session) {
  IndexUse use = std::exchange(session.client().index_use, {});
  std::erase_if(use.wishes, [](const IndexWish& wish) { return wish.DueFiles().empty(); });
  if ((use.wishes.empty() && use.damaged.empty()) || !session.database().options().builds_indexes) {
    return;
  }
  // Models that lack the same index build it once.
  const std::scoped_lock lock(session.database().index_mutex());
  const auto spills_early = session.database().BeginBatch(true);
  try {
    for (const std::string& path : use.damaged) {
      session.storage().Remove(path);
    }
    for (std::span<const IndexWish> wishes = use.wishes; !wishes.empty();
         wishes = wishes.subspan(1)) {
      IndexBuilder(session, wishes[0]).Run(wishes.subspan(1));
    }
  } catch (const Error& error) {
    if (!session.is_cancelled()) {
      Warn(fmt::format("the result stands, but an index could not be built: {}", error.what()));
    }
  }
}

std::vector<std::string> IndexesOfFiles(Session& session, const lake::Table& table,
                                        const std::set<std::string, std::less<>>& names) {
  std::vector<std::string> paths;
  for (const std::string& folder : std::set{IndexFolder(session.warehouse(), table, true),
                                            IndexFolder(session.warehouse(), table, false)}) {
    for (const auto& segment : OpenSegments(session.storage(), folder, "", &paths)) {
      if (std::ranges::any_of(segment->label.files, [&](const SegmentLabel::File& file) {
            return names.contains(file.name);
          })) {
        paths.push_back(segment->path);
      }
    }
  }
  return paths;
}

void RemoveIndexes(Session& session, const lake::Table& table) {
  for (const bool is_written : {true, false}) {
    session.storage().RemoveFolder(IndexFolder(session.warehouse(), table, is_written));
  }
}

}  // namespace silt::engine
