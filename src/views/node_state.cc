#include "views/node_state.h"

#include <span>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/evolution.h"
#include "table/state_rows.h"

namespace silt::views {
namespace {

// The batch that wrote a row.
constexpr const char* kAgeColumn = "__silt_batch";

std::string StateName(const Node& node) {
  return fmt::format("node {}", node.id);
}

schema::DataType StoredType(const ColumnType& type) {
  return table::Storable({{"", type.stored}})[0].type;
}

// Neighbouring keys share row groups, which a lookup can then skip.
std::string SortedBy(const Columns& keys) {
  return keys.empty()
             ? ""
             : " ORDER BY " +
                   ListOf({keys.begin(), keys.begin() + std::min<ptrdiff_t>(2, std::ssize(keys))});
}

std::string Newest(const std::string& query, const std::string& row_keys) {
  return fmt::format("FROM ({}) QUALIFY row_number() OVER (PARTITION BY {} ORDER BY {} DESC) = 1",
                     query, row_keys, kAgeColumn);
}

}  // namespace

NodeStates::NodeStates(table::Change& change, Scratch& scratch, table::KindState& next)
    : change_(change), scratch_(scratch), next_(next), before_(next.segments) {}

std::string NodeStates::Read(const Node& node, When when, const Layout& layout,
                             const Columns& row_keys, const Keys& keys) {
  engine::ScanSpec empty{.table = change_.table(),
                         .schema = {{kAgeColumn, {schema::TypeId::kLong}}}};
  std::string outputs = kAgeColumn;
  for (const Field& field : layout) {
    empty.schema.push_back({field.name, StoredType(field.type)});
    outputs += fmt::format(", CAST({0} AS {1}) AS {0}", field.name, field.type.sql);
  }
  std::map<ColumnId, std::string> fields;
  for (const Keys::Part& part : keys.parts) {
    fields[part.column] = NameOf(part.column);
  }
  const auto read = [&](std::span<const std::string> names) {
    engine::ScanSpec spec = empty;
    for (const std::string& name : names) {
      const std::string path = table::StateFilePath(change_.table(), name);
      const auto info = change_.table()->storage().Stat(path);
      if (!info) {
        throw CannotContinue("its state file {} is missing", name);
      }
      spec.Add({.path = name, .size_bytes = info->size_bytes}).stand_in = path;
    }
    return scratch_.Matching(
        fmt::format("SELECT {} FROM {}", outputs,
                    scratch_.Scan(std::move(spec), fields, keys, schema::FieldNames(empty.schema))),
        keys);
  };
  const std::span<const std::string> segments =
      (when == When::kOld ? before_ : next_.segments)[StateName(node)];
  if (segments.size() <= 1) {
    return read(segments);
  }
  const std::string later = read(segments.subspan(1));
  const Held newer = scratch_.Hold(segments.size() > 2 ? Newest(later, ListOf(row_keys)) : later);
  std::vector<std::string> tests;
  for (const ColumnId key : row_keys) {
    tests.push_back(fmt::format("base.{0} IS NOT DISTINCT FROM newer.{0}", NameOf(key)));
  }
  return fmt::format("FROM ({0}) AS base ANTI JOIN {1} AS newer ON {2} UNION ALL FROM {1}",
                     read(segments.first(1)), newer.sql, Join(tests, " AND "));
}

std::string NodeStates::Stored(const Layout& layout, const Columns& row_keys,
                               const std::string& query) const {
  std::string outputs = fmt::format("{}::BIGINT AS {}", table::NextBatch(change_), kAgeColumn);
  for (const Field& field : layout) {
    outputs +=
        fmt::format(", {} AS {}", engine::Cast(field.name, StoredType(field.type)), field.name);
  }
  return fmt::format("SELECT {} FROM ({}){}", outputs, query, SortedBy(row_keys));
}

void NodeStates::Replace(const Node& node, const Layout& layout, const Columns& row_keys,
                         const std::string& query) {
  table::StateRows(change_, next_.segments[StateName(node)])
      .Replace(Stored(layout, row_keys, query));
}

void NodeStates::Put(const Node& node, const Layout& layout, const Columns& row_keys,
                     const std::string& query, const std::string& is_live) {
  table::StateRows(change_, next_.segments[StateName(node)])
      .Add(Stored(layout, row_keys, query), [&](const std::string& rows, bool are_all) {
        return fmt::format("FROM ({}) WHERE {}{}", Newest("FROM " + rows, ListOf(row_keys)),
                           are_all ? is_live : "true", SortedBy(row_keys));
      });
}

// Only an aggregate with keys has several segments. Their columns tell its keys, so this needs no
// plan, which an edit may have changed.
void NodeStates::Compact(table::Change& change, table::KindState& state) {
  for (auto& [name, segments] : state.segments) {
    if (segments.size() <= 1) {
      continue;
    }
    table::StateRows rows(change, segments);
    const std::vector<std::string> names = schema::FieldNames(rows.StoredColumns());
    const auto end_of_keys = std::ranges::find(names, kRowCount);
    SILT_CHECK(names[0] == kAgeColumn && end_of_keys != names.end());
    const std::string keys = Join({names.begin() + 1, end_of_keys}, ", ");
    rows.Replace(fmt::format("FROM ({}) WHERE {} > 0 ORDER BY {}",
                             Newest("FROM " + rows.sql(), keys), kRowCount, keys));
  }
}

bool NodeStates::IsComplete(const Node& node) const {
  return next_.marks.at("complete").at(StateName(node));
}

void NodeStates::SetComplete(const Node& node, bool is_complete) {
  next_.marks["complete"][StateName(node)] = is_complete;
}

}  // namespace silt::views
