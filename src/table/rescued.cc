#include "table/rescued.h"

#include "base/strings.h"
#include "engine/quote.h"
#include "engine/tokens.h"

namespace silt::table {
namespace {

// Text that casts to a value of each type.
struct StandIns {
  const char* number;
  const char* time;
  const char* other;
};
// Two, since a filter may stop one, or a default equal it.
constexpr std::array<StandIns, 2> kStandIns = {
    {{"0.7", "1999-02-03 04:05:06", "f"}, {"1999999999", "2099-11-12 13:14:15", "t"}}};

std::string StandInFor(const delta::DataType& type, const StandIns& values) {
  std::vector<std::string> parts;
  for (const delta::Field& child : type.children) {
    const std::string name = engine::QuoteName(child.name) + " := ";
    parts.push_back((type.id == delta::TypeId::kStruct ? name : "") +
                    StandInFor(child.type, values));
  }
  switch (type.id) {
    case delta::TypeId::kStruct:
      return fmt::format("struct_pack({})", Join(parts, ", "));
    case delta::TypeId::kArray:
      return fmt::format("[{}]", parts[0]);
    case delta::TypeId::kMap:
      return fmt::format("map([{}], [{}])", parts[0], parts[1]);
    case delta::TypeId::kVoid:
      return "NULL";
    default:
      const char* text =
          type.IsTimestamp() || type.id == delta::TypeId::kDate ? values.time : values.other;
      return fmt::format("TRY_CAST('{}' AS {})", type.IsNumber() ? values.number : text,
                         engine::SqlType(type));
  }
}

// SQL for a JSON pointer that goes one step further, by the name that `step` computes.
std::string PointerTo(const std::string& parent, const std::string& step) {
  return fmt::format("{} || '/' || replace(replace(lower({}), '~', '~0'), '/', '~1')", parent,
                     step);
}

// SQL for `value` with stand-ins for what was rescued of it. `pointer` leads to that in the JSON.
std::string WithStandIns(const std::string& value, const delta::DataType& type,
                         const std::string& pointer, const StandIns& values) {
  const std::string each = fmt::format("__silt_{}", pointer.size());
  std::string inside = value;
  if (type.id == delta::TypeId::kStruct) {
    std::vector<std::string> fields;
    for (const delta::Field& field : type.children) {
      const std::string name = engine::QuoteText(field.name);
      fields.push_back(fmt::format("{}: {}", name,
                                   WithStandIns(fmt::format("{}[{}]", value, name), field.type,
                                                PointerTo(pointer, name), values)));
    }
    inside = fmt::format("{{{}}}", Join(fields, ", "));
  } else if (type.id == delta::TypeId::kArray) {
    inside = fmt::format(
        "list_transform({0}, lambda {1}, {1}_at: {2})", value, each,
        WithStandIns(each, type.children[0].type,
                     PointerTo(pointer, fmt::format("({}_at - 1)::VARCHAR", each)), values));
  } else if (type.id == delta::TypeId::kMap) {
    inside = fmt::format(
        "map_from_entries(list_transform(map_entries({0}), lambda {1}: ({1}['key'], {2})))", value,
        each,
        WithStandIns(each + "['value']", type.children[1].type,
                     PointerTo(pointer, each + "['key']::VARCHAR"), values));
  }
  return fmt::format(
      "CASE WHEN {} IS NOT NULL THEN {} WHEN json_exists(lower({}::VARCHAR), {}) THEN {} END",
      value, inside, kRescuedColumn, pointer, StandInFor(type, values));
}

// Whether each has a row that the other lacks. One that has only lost rows has met a filter.
bool HaveOtherRows(engine::Engine& engine, const engine::Relation& a, const engine::Relation& b) {
  return engine.QueryInteger(fmt::format(
             "SELECT 1 WHERE EXISTS (FROM {0} EXCEPT ALL FROM {1}) AND EXISTS (FROM {1} EXCEPT ALL "
             "FROM {0})",
             a.sql(), b.sql())) != 0;
}

std::string RemedyFor(const delta::Field& column) {
  return fmt::format("load it with {} and rebuild with --full-refresh",
                     column.type.IsNested()
                         ? "other schema_hints"
                         : fmt::format("schema_hints ({} VARCHAR)", column.name));
}

bool DependsOnRescued(engine::Engine& engine, const delta::Field& column, const std::string& rows,
                      const Derivation& derive) {
  const std::string name = engine::QuoteName(column.name);
  const std::string pointer = PointerTo("''", engine::QuoteText(column.name));
  try {
    const engine::Relation as_it_is = derive(rows);
    for (const StandIns& values : kStandIns) {
      const engine::Relation otherwise =
          derive(fmt::format("(SELECT * REPLACE ({} AS {}) FROM {})",
                             WithStandIns(name, column.type, pointer, values), name, rows));
      if (HaveOtherRows(engine, as_it_is, otherwise)) {
        // A random result differs for no reason.
        return !HaveOtherRows(engine, as_it_is, derive(rows));
      }
    }
  } catch (const engine::SqlError&) {
    // The query need not take a value that the source never gave.
    return false;
  }
  return false;
}

}  // namespace

std::optional<RescuedValue> FindRescued(engine::Engine& engine, const delta::Schema& columns,
                                        const std::string& rows, const Derivation& derive) {
  if (delta::FindField(columns, kRescuedColumn) == nullptr) {
    return std::nullopt;
  }
  const std::string names =
      fmt::format("json_keys(TRY_CAST(lower({}::VARCHAR) AS JSON))", kRescuedColumn);
  for (const engine::Row& name : engine.Query(
           fmt::format("SELECT DISTINCT unnest({}) FROM {} WHERE {} IS NOT NULL ORDER BY 1", names,
                       rows, kRescuedColumn))) {
    const delta::Field* column = delta::FindField(columns, name[0].value_or(""));
    if (column == nullptr) {
      continue;
    }
    const engine::Relation suspects =
        engine.Materialize(fmt::format("FROM {} WHERE list_contains({}, {})", rows, names,
                                       engine::QuoteText(name[0].value_or(""))));
    if (DependsOnRescued(engine, *column, suspects.sql(), derive)) {
      std::vector<std::string> examples;
      for (const engine::Row& row : engine.Query(fmt::format(
               "SELECT min({0}::VARCHAR) FROM {1} GROUP BY json_structure({0}::VARCHAR) LIMIT 3",
               kRescuedColumn, suspects.sql()))) {
        examples.push_back(Excerpt(row[0].value_or("")));
      }
      return RescuedValue{column->name, Join(examples, ", "), RemedyFor(*column)};
    }
  }
  return std::nullopt;
}

void RefuseRescuedKeys(engine::Engine& engine, const std::string& keys,
                       const delta::Schema& columns, const std::string& rows) {
  if (const auto found = FindRescued(engine, columns, rows, [&](const std::string& some) {
        return engine.Materialize(fmt::format("SELECT {} FROM {}", keys, some));
      })) {
    throw Error("a value of the key does not fit the column {}: {}. Mend the record, or {}.",
                found->column, found->examples, found->remedy);
  }
}

}  // namespace silt::table
