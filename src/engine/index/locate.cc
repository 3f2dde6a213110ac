#include "engine/index/locate.h"

#include <unordered_map>

#include "base/strings.h"
#include "engine/index/probe.h"
#include "engine/result.h"
#include "engine/sql/quote.h"
#include "engine/types.h"

namespace silt::engine {
namespace {

bool MayUseIndex(const Session& session, const ScanSpec& spec, int64_t probe_count) {
  // Probes are held in memory, and cannot spill.
  constexpr int64_t kLimitBytesPerProbe = 512;
  return probe_count > 0 && MayHaveIndex(spec) &&
         probe_count * kLimitBytesPerProbe <= session.memory_limit_bytes();
}

// The rows of the row groups in which these lie.
int64_t RowsOfGroups(const schema::RowSet& rows) {
  std::vector<uint64_t> members = rows.Members();
  const auto group_of = [](uint64_t row) { return row / kAssumedGroupRows; };
  const auto repeats = std::ranges::unique(members, {}, group_of);
  return (std::ssize(members) - std::ssize(repeats)) * kAssumedGroupRows;
}

// One lookup, by keys or by positions.
class Search {
 public:
  // `indexed_cost` is as in IndexWish.
  Search(Session& session, ScanSpec spec, IndexShape shape, int64_t probe_count,
         int64_t indexed_cost)
      : session_(session),
        client_(session.client()),
        wish_{.spec = std::move(spec),
              .shape = std::move(shape),
              .probe_count = probe_count,
              .indexed_cost = indexed_cost} {
    wish_.folder = IndexFolder(session.warehouse(), *wish_.spec.table, wish_.spec.records_read);
  }

  // `wanted` gives the keys under their names and types.
  void SetKeys(std::string wanted, bool recurs) {
    wanted_ = std::move(wanted);
    wish_.recurs = recurs;
  }

  // The rows with their keys and values.
  Relation Values() {
    Probe();
    const bool has_digest = std::ranges::any_of(wish_.shape.values, &IndexValue::is_digest);
    Relation rest = ScanUnindexed();
    if (searches_.empty() && !has_digest) {
      return rest;
    }
    std::vector<std::string> outputs;
    std::ranges::transform(wish_.shape.keys, std::back_inserter(outputs), QuoteName);
    for (const IndexValue& value : wish_.shape.values) {
      outputs.push_back(value.Sql() + " AS " + QuoteName(value.FieldIn(wish_.spec).name));
    }
    outputs.insert(outputs.end(), {kFileColumn, kRowColumn});
    std::string query = fmt::format("SELECT {} FROM {}", Join(outputs, ", "), rest.sql());
    if (!searches_.empty()) {
      query += fmt::format(" UNION ALL SELECT * REPLACE ({0}::UBIGINT AS {0}) FROM {1}",
                           kFileColumn, found_.sql());
    }
    return {"(" + query + ")",
            std::make_shared<std::pair<Relation, Relation>>(std::move(rest), found_)};
  }

  // A scan that reads just the rows which the index has found in its files.
  Relation Positions() {
    Probe();
    std::map<size_t, schema::RowSet> found;
    if (!searches_.empty()) {
      found = session_.CollectRows(
          fmt::format("SELECT {}, {} FROM {}", kFileColumn, kRowColumn, found_.sql()));
    }
    return ScanUnindexed(std::move(found));
  }

 private:
  bool has_keys() const { return !wish_.shape.keys.empty(); }

  Segments& OpenedSegments() {
    const std::string key_id = wish_.shape.KeyIdIn(wish_.spec);
    const auto [entry, is_new] = client_.index_use.opened.try_emplace({wish_.folder, key_id});
    if (is_new) {
      entry->second = OpenSegments(session_.storage(), wish_.folder, key_id);
    }
    return entry->second;
  }

  std::optional<std::vector<size_t>> ValuePositions(const SegmentLabel& label) const {
    std::vector<size_t> positions;
    for (const IndexValue& value : wish_.shape.values) {
      const auto found =
          std::ranges::find(label.values, value.IdIn(wish_.spec), &SegmentLabel::Value::id);
      if (found == label.values.end() ||
          !schema::SameType(found->type, value.FieldIn(wish_.spec).type)) {
        return std::nullopt;
      }
      positions.push_back(found - label.values.begin());
    }
    return positions;
  }

  // Gives each file to the first segment that can answer for it.
  void ChooseSegments() {
    searches_.clear();
    const Segments& segments = OpenedSegments();
    std::unordered_map<std::string, std::vector<size_t>> open;
    for (size_t i = 0; i < wish_.spec.files.size() && !segments.empty(); ++i) {
      if (const ScanFile& file = wish_.spec.files[i]; has_keys() == !file.only_rows) {
        open[FileIdOf(*file.action)].push_back(i);
      }
    }
    int64_t covered_rows = 0;
    for (const auto& segment : segments) {
      const auto positions = ValuePositions(segment->label);
      if (!positions) {
        continue;
      }
      SegmentSearch search{.segment = segment, .value_positions = *positions};
      const size_t open_before = open.size();
      for (const SegmentLabel::File& file : segment->label.files) {
        auto taken = open.extract(file.id);
        covered_rows += taken ? file.rows : 0;
        search.ordinals.push_back(taken ? std::move(taken.mapped()) : std::vector<size_t>());
      }
      if (open.size() < open_before) {
        searches_.push_back(std::move(search));
      }
    }
    if (covered_rows < wish_.indexed_cost && ChosenIndexMode() == IndexMode::kAuto) {
      searches_.clear();
    }
  }

  std::shared_ptr<const Probes> KeyProbes(int64_t seed) const {
    auto probes = std::make_shared<Probes>();
    for (const std::string& key : wish_.shape.keys) {
      probes->key_columns.push_back(IndexValue{{key}}.FieldIn(wish_.spec));
    }
    probes->key_layout = LayOut(probes->key_columns, kCheckLane + 1);
    Entries& keys = probes->keys = Entries(probes->key_layout.back().end_lane());
    const std::string sql = fmt::format(
        "SELECT {}, * FROM ({})", IndexShape::RankAndCheckSql(probes->key_columns, seed), wanted_);
    Result(client_, sql, false).ForEachChunk([&](duckdb::DataChunk& chunk) {
      chunk.Flatten();
      AppendEntries(chunk, 0, chunk.size(), probes->key_layout, keys);
    });
    for (size_t i = 0; i < keys.size(); ++i) {
      probes->sorted.push_back({keys.Get(kRankLane, i), keys.Get(kCheckLane, i), i});
    }
    std::ranges::sort(probes->sorted);
    const auto repeats = std::ranges::unique(
        probes->sorted, {}, [](const auto& probe) { return std::pair(probe.rank, probe.check); });
    probes->sorted.erase(repeats.begin(), repeats.end());
    return probes;
  }

  std::shared_ptr<const Probes> PositionProbes(const SegmentSearch& search) const {
    auto probes = std::make_shared<Probes>();
    for (size_t file = 0; file < search.ordinals.size(); ++file) {
      for (const size_t ordinal : search.ordinals[file]) {
        for (const uint64_t row : wish_.spec.files[ordinal].only_rows->Members()) {
          probes->sorted.push_back(
              {static_cast<int64_t>((file * kRanksPerFile) + row), 0, ordinal});
        }
      }
    }
    if (!std::ranges::is_sorted(probes->sorted)) {
      std::ranges::sort(probes->sorted);
    }
    return probes;
  }

  // The rows are held, so that a fault shows while the lookup can still go without that segment.
  void Probe() {
    schema::Schema values;
    for (const IndexValue& value : wish_.shape.values) {
      values.push_back(value.FieldIn(wish_.spec));
    }
    std::map<int64_t, std::shared_ptr<const Probes>> by_seed;
    for (ChooseSegments(); !searches_.empty(); ChooseSegments()) {
      for (SegmentSearch& search : searches_) {
        auto& probes = by_seed[search.segment->label.seed];
        if (!has_keys() || !probes) {
          probes = has_keys() ? KeyProbes(search.segment->label.seed) : PositionProbes(search);
        }
        search.probes = probes;
      }
      try {
        const Relation hits =
            session_.Produce(MakeProbeProducer(wish_.spec, values, searches_), "hits");
        found_ = session_.Materialize("FROM " + hits.sql());
        return;
      } catch (const SegmentFault& fault) {
        std::erase_if(OpenedSegments(), [&](const auto& each) { return each->path == fault.path; });
        if (fault.is_damage) {
          client_.index_use.damaged.push_back(fault.path);
        }
      }
    }
  }

  // Of the files that an index has answered for, it reads only `rows`. They stay in the scan, which
  // keeps the numbers of the others and records what was read.
  Relation ScanUnindexed(std::map<size_t, schema::RowSet> rows = {}) {
    ScanSpec& spec = wish_.spec;
    ScanSpec rest = spec;
    const auto none = std::make_shared<const schema::RowSet>();
    for (const SegmentSearch& search : searches_) {
      for (const size_t ordinal : search.ordinals | std::views::join) {
        spec.files[ordinal].only_rows = none;
        rest.files[ordinal].only_rows = std::make_shared<schema::RowSet>(std::move(rows[ordinal]));
      }
    }
    spec.rows_scanned = std::make_shared<std::vector<std::atomic<int64_t>>>(spec.files.size());
    for (size_t i = 0; i < spec.files.size() && !has_keys(); ++i) {
      spec.rows_scanned->at(i) =
          spec.files[i].only_rows ? RowsOfGroups(*spec.files[i].only_rows) : 0;
    }
    rest.rows_scanned = has_keys() ? spec.rows_scanned : nullptr;
    client_.index_use.wishes.push_back(wish_);
    return session_.Scan(std::move(rest));
  }

  Session& session_;
  Client& client_;
  IndexWish wish_;
  std::string wanted_;
  std::vector<SegmentSearch> searches_;
  Relation found_;
};

// For each key, whether SQL compares it with what is wanted just as the index does. A collation or
// a cast of the stored value would make more values equal.
std::vector<bool> ComparesPlainly(Client& client, const ScanSpec& spec, const Lookup& lookup) {
  std::vector<bool> is_plain(lookup.keys.size());
  const bool has_collation =
      !duckdb::Settings::Get<duckdb::DefaultCollationSetting>(*client.connection().context).empty();
  client.Bind(lookup.wanted, [&](duckdb::BoundStatement& bound) {
    for (size_t i = 0; i < is_plain.size(); ++i) {
      const schema::DataType& stored = schema::FindField(spec.schema, lookup.keys[i])->type;
      const duckdb::LogicalType& wanted = bound.types.at(i);
      const bool is_collated = wanted.id() == duckdb::LogicalTypeId::VARCHAR &&
                               (has_collation || !duckdb::StringType::GetCollation(wanted).empty());
      is_plain[i] = CanBeKey(stored) && !is_collated &&
                    (wanted == ToDuckDbType(stored) || (wanted.IsIntegral() && stored.IsInteger()));
    }
  });
  return is_plain;
}

// Nothing if one of them cannot be copied. None is among `keys`, or comes twice.
std::optional<std::vector<IndexValue>> CopiesOf(const ScanSpec& spec,
                                                const std::vector<std::string>& columns,
                                                std::vector<std::string> keys) {
  std::vector<IndexValue> values;
  for (const std::string& name : columns) {
    const schema::Field& column = *schema::FindField(spec.schema, name);
    if (!CanBeCopied(column.type)) {
      return std::nullopt;
    }
    if (!ContainsIgnoreCase(keys, name)) {
      values.push_back({{keys.emplace_back(column.name)}});
    }
  }
  return values;
}

std::optional<Relation> FetchValues(Session& session, const ScanSpec& spec,
                                    std::vector<IndexValue> values) {
  int64_t count = 0;
  for (const ScanFile& file : spec.files) {
    count += file.only_rows ? file.only_rows->size() : 0;
  }
  if (!MayUseIndex(session, spec, count)) {
    return std::nullopt;
  }
  int64_t scanned = 0;
  for (const ScanFile& file : spec.files) {
    scanned +=
        file.only_rows ? std::min(RowsOfGroups(*file.only_rows), StoredRowsOf(*file.action)) : 0;
  }
  if (!IndexPays(static_cast<double>(count), static_cast<double>(scanned)) &&
      ChosenIndexMode() == IndexMode::kAuto) {
    return std::nullopt;
  }
  return Search(session, spec, {.values = std::move(values)}, count, count * kRowsPerProbe)
      .Values();
}

}  // namespace

Relation Locate(Session& session, ScanSpec spec, const Lookup& lookup) {
  constexpr size_t kFewCopies = 2;
  if (lookup.keys.empty() || !MayUseIndex(session, spec, lookup.wanted_count)) {
    return session.Scan(std::move(spec));
  }
  const std::vector<bool> is_plain = ComparesPlainly(session.client(), spec, lookup);
  std::map<std::string, std::string> casts;
  std::vector<std::string> columns = lookup.columns.value_or(std::vector<std::string>());
  for (size_t i = 0; i < lookup.keys.size(); ++i) {
    const schema::Field& key = *schema::FindField(spec.schema, lookup.keys[i]);
    columns.push_back(key.name);
    if (is_plain[i]) {
      casts[key.name] =
          fmt::format("TRY_CAST(#{} AS {}) AS {}", i + 1, SqlType(key.type), QuoteName(key.name));
    }
  }
  if (casts.empty()) {
    return session.Scan(std::move(spec));
  }
  IndexShape shape;
  std::vector<std::string> outputs;
  for (const auto& [name, cast] : casts) {
    shape.keys.push_back(name);
    outputs.push_back(cast);
  }
  const auto copies = lookup.columns ? CopiesOf(spec, columns, shape.keys) : std::nullopt;
  const bool has_values = copies && (lookup.copies_all || copies->size() <= kFewCopies);
  if (has_values) {
    shape.values = *copies;
  }
  // Without the values, each row that is found costs its row group.
  const int64_t cost = lookup.wanted_count * (has_values ? kRowsPerProbe : 2 * kAssumedGroupRows);
  Search search(session, std::move(spec), std::move(shape), lookup.wanted_count, cost);
  search.SetKeys(fmt::format("SELECT {} FROM {}", Join(outputs, ", "), Enclose(lookup.wanted)),
                 lookup.recurs);
  return has_values ? search.Values() : search.Positions();
}

Relation Fetch(Session& session, ScanSpec spec, const std::vector<std::string>& columns) {
  const auto copies = CopiesOf(spec, columns, {});
  const auto fetched =
      copies && !copies->empty() ? FetchValues(session, spec, *copies) : std::nullopt;
  return fetched ? *fetched : session.Scan(std::move(spec));
}

std::optional<Relation> FetchDigests(Session& session, const ScanSpec& spec,
                                     const std::vector<std::string>& columns) {
  return FetchValues(session, spec, {{columns, true}});
}

}  // namespace silt::engine
