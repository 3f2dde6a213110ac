#include "table/state_rows.h"

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/quote.h"
#include "table/evolution.h"
#include "table/exact_cast.h"
#include "table/progress.h"

namespace silt::table {

namespace {

int64_t SegmentBytes(const lake::TablePtr& table, const std::string& segment) {
  const std::string path = StateFilePath(table, segment);
  const auto info = table->storage().Stat(path);
  if (!info) {
    throw Error(
        "the state file {} is missing. Restore it from a backup, or rebuild the model with "
        "--full-refresh.",
        path);
  }
  return info->size_bytes;
}

}  // namespace

int64_t StateRows::SizeOf(size_t index) const {
  return SegmentBytes(change_.table(), segments_[index]);
}

std::string StateRows::Read(size_t first) const {
  const auto segments = std::span(segments_).subspan(first);
  return columns_.empty() ? Read(change_.table(), segments)
                          : Read(change_.session(), change_.table(), segments, columns_);
}

std::string StateRows::Read(engine::Session& session, const lake::TablePtr& table,
                            std::span<const std::string> segments, const schema::Schema& columns) {
  const auto select = [&](const schema::Schema& stored, const std::string& from) {
    std::vector<std::string> outputs;
    for (const schema::Field& column : columns) {
      const std::string name = engine::QuoteName(column.name);
      const schema::Field* old = schema::FindField(stored, column.name);
      const std::string value =
          old != nullptr ? UnlessChangedByCast(name, old->type, column, Rounding::kNone) : "NULL";
      outputs.push_back(engine::Cast(value, column.type) + " AS " + name);
    }
    return fmt::format("SELECT {} {}", Join(outputs, ", "), from);
  };
  std::vector<std::string> parts;
  for (const std::string& segment : segments) {
    const std::string from = "FROM " + Read(table, {&segment, 1});
    parts.push_back(select(session.Describe(from), from));
  }
  return "(" + (parts.empty() ? select({}, "WHERE false") : Join(parts, " UNION ALL ")) + ")";
}

engine::Relation StateRows::WithKeys(engine::Lookup lookup) const {
  engine::Session& session = change_.session();
  engine::ScanSpec spec{.table = change_.table()};
  for (size_t i = 0; i < segments_.size(); ++i) {
    spec.Add({.path = segments_[i], .size_bytes = SizeOf(i)}).stand_in =
        StateFilePath(change_.table(), segments_[i]);
  }
  if (!engine::MayHaveIndex(spec)) {
    return {sql(), nullptr};
  }
  // A scan would cast a segment of older types in its own way.
  const auto types_of = [&](size_t i) {
    const schema::Schema stored =
        session.Describe("FROM " + Read(change_.table(), {&segments_[i], 1}));
    return schema::DataType::Struct(stored);
  };
  spec.schema = columns_.empty() ? types_of(0).children : columns_;
  for (size_t i = columns_.empty() ? 1 : 0; i < segments_.size(); ++i) {
    if (!schema::SameType(types_of(i), schema::DataType::Struct(spec.schema))) {
      return {sql(), nullptr};
    }
  }
  lookup.columns = schema::FieldNames(spec.schema);
  lookup.copies_all = true;
  const auto rows =
      std::make_shared<engine::Relation>(engine::Locate(session, std::move(spec), lookup));
  return {fmt::format("(SELECT {} FROM {})", engine::QuoteNames(*lookup.columns), rows->sql()),
          rows};
}

std::string StateRows::Storing(const schema::Schema& columns, const std::string& query) {
  std::vector<std::string> outputs;
  for (const schema::Field& column : Storable(columns)) {
    const std::string name = engine::QuoteName(column.name);
    outputs.push_back(engine::Cast(name, column.type) + " AS " + name);
  }
  return fmt::format("SELECT {} FROM {}", Join(outputs, ", "), engine::Enclose(query));
}

std::string StateRows::Read(const lake::TablePtr& table, std::span<const std::string> segments) {
  std::vector<std::string> paths;
  for (const std::string& segment : segments) {
    SegmentBytes(table, segment);
    paths.push_back(StateFilePath(table, segment));
  }
  return engine::Session::ReadParquetFiles(paths);
}

std::string StateRows::Write(const std::string& query) {
  std::string name;
  change_.session().WriteParquet(query, ReserveStateFile(change_, ".parquet", name));
  return name;
}

void StateRows::Add(const std::string& query, const Reducer& reduce) {
  segments_.push_back(Write(query));
  size_t first = segments_.size() - 1;
  for (int64_t bytes = SizeOf(first); first > 0 && SizeOf(first - 1) <= 2 * bytes;) {
    bytes += SizeOf(--first);
  }
  if (first + 1 < segments_.size()) {
    const std::string rows = reduce(Read(first), first == 0);
    const std::string merged = Write(columns_.empty() ? rows : Storing(columns_, rows));
    change_.table()->storage().Remove(StateFilePath(change_.table(), segments_.back()));
    segments_.resize(first);
    segments_.push_back(merged);
  }
}

void StateRows::Replace(const std::string& query) {
  segments_ = {Write(query)};
}

void StateRows::Compact(const Reducer& reduce) {
  if (!empty()) {
    const std::string rows = reduce(sql(), true);
    Replace(columns_.empty() ? rows : Storing(columns_, rows));
  }
}

void StateRows::Filter(const std::string& condition) {
  for (std::string& segment : segments_) {
    segment =
        Write(fmt::format("FROM {} WHERE {}", Read(change_.table(), {&segment, 1}), condition));
  }
}

schema::Schema StateRows::StoredColumns() const {
  schema::Schema all;
  for (const std::string& segment : std::views::reverse(segments_)) {
    std::ranges::copy_if(change_.session().Describe("FROM " + Read(change_.table(), {&segment, 1})),
                         std::back_inserter(all), [&](const schema::Field& column) {
                           return schema::FindField(all, column.name) == nullptr;
                         });
  }
  return all;
}

int64_t StateRows::Count(const std::string& condition) const {
  return empty() ? 0
                 : change_.session().QueryInteger(
                       fmt::format("SELECT count(*) FROM {} WHERE {}", sql(), condition));
}

std::string DescribeTombstones(int64_t count) {
  return count == 0 ? ""
                    : fmt::format("the keys of {}, so that no late event brings one back",
                                  Counted(count, "deletion"));
}

}  // namespace silt::table
