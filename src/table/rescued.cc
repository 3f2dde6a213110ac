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
// Several, since a filter may stop one, a default equal it, or a conversion refuse it.
constexpr std::array<StandIns, 3> kStandIns = {{{"0.7", "1999-02-03 04:05:06", "f"},
                                                {"20240203", "2024-02-03 00:00:00", "t"},
                                                {"1999999999", "2099-11-12 13:14:15", "z"}}};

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

std::string WithStandIns(const delta::Field& column, const StandIns& values) {
  return WithStandIns(engine::QuoteName(column.name), column.type,
                      PointerTo("''", engine::QuoteText(column.name)), values);
}

// Rows in which a value of one of the columns is NULL because it was rescued.
class Suspects {
 public:
  Suspects(engine::Engine& engine, delta::Schema columns, const std::string& rows)
      : engine_(engine), columns_(std::move(columns)) {
    std::vector<std::string> tests;
    for (const delta::Field& column : columns_) {
      tests.push_back(fmt::format("{} IS DISTINCT FROM {}", engine::QuoteName(column.name),
                                  WithStandIns(column, kStandIns[0])));
    }
    rows_ = engine_.Materialize(fmt::format("FROM {} WHERE {} IS NOT NULL AND ({})", rows,
                                            kRescuedColumn, Join(tests, " OR ")),
                                &count_);
  }

  bool Decide(const Derivation& derive) const {
    if (count_ == 0) {
      return false;
    }
    const engine::Relation as_it_is = derive(rows_.sql());
    bool takes_any = false;
    for (const StandIns& values : kStandIns) {
      const engine::Relation rows = With(values);
      try {
        if (HaveOtherRows(engine_, as_it_is, derive(rows.sql()))) {
          // A random result differs for no reason.
          return !HaveOtherRows(engine_, as_it_is, derive(rows_.sql()));
        }
        takes_any = true;
      } catch (const engine::SqlError&) {
        continue;
      }
    }
    // What refuses every value makes some use of it.
    return !takes_any && engine_.QueryInteger("SELECT count(*) FROM " + as_it_is.sql()) > 0;
  }

  bool GiveNull(const Derivation& derive) const {
    return count_ > 0 &&
           engine_.QueryInteger(fmt::format("SELECT 1 FROM {} r(value) WHERE value IS NULL LIMIT 1",
                                            derive(rows_.sql()).sql())) != 0;
  }

  RescuedValue Describe() const {
    std::vector<std::string> examples;
    for (const engine::Row& row : engine_.Query(fmt::format(
             "SELECT min({0}::VARCHAR) FROM {1} GROUP BY json_structure({0}::VARCHAR) LIMIT 3",
             kRescuedColumn, rows_.sql()))) {
      examples.push_back(Excerpt(row[0].value_or("")));
    }
    return {Join(delta::FieldNames(columns_), " or "), Join(examples, ", "),
            RemedyFor(columns_[0])};
  }

  const std::string& sql() const { return rows_.sql(); }

 private:
  engine::Relation With(const StandIns& values) const {
    std::vector<std::string> replaced;
    for (const delta::Field& column : columns_) {
      replaced.push_back(WithStandIns(column, values) + " AS " + engine::QuoteName(column.name));
    }
    return engine_.Materialize(
        fmt::format("SELECT * REPLACE ({}) FROM {}", Join(replaced, ", "), sql()));
  }

  engine::Engine& engine_;
  delta::Schema columns_;
  engine::Relation rows_;
  int64_t count_ = 0;
};

delta::Schema ColumnsWithRescued(engine::Engine& engine, delta::Schema columns,
                                 const std::string& rows) {
  if (delta::FindField(columns, kRescuedColumn) == nullptr) {
    return {};
  }
  std::vector<std::string> names;
  for (const engine::Row& name :
       engine.Query(fmt::format("SELECT DISTINCT unnest(json_keys(TRY_CAST({0} AS JSON))) FROM {1} "
                                "WHERE {0} IS NOT NULL",
                                kRescuedColumn, rows))) {
    names.push_back(name[0].value_or(""));
  }
  std::erase_if(columns,
                [&](const auto& column) { return !ContainsIgnoreCase(names, column.name); });
  return columns;
}

}  // namespace

std::optional<RescuedValue> FindRescued(engine::Engine& engine, const delta::Schema& columns,
                                        const std::string& rows, const Derivation& derive,
                                        const std::vector<std::string>& named) {
  const delta::Schema rescued = ColumnsWithRescued(engine, columns, rows);
  if (rescued.empty()) {
    return std::nullopt;
  }
  const Suspects all(engine, rescued, rows);
  const bool all_decide = all.Decide(derive);
  for (const delta::Field& column : rescued) {
    const bool is_named = ContainsIgnoreCase(named, column.name) && !column.type.IsNested();
    if (all_decide || is_named) {
      const Suspects some(engine, {column}, all.sql());
      if ((all_decide && some.Decide(derive)) || (is_named && some.GiveNull(derive))) {
        return some.Describe();
      }
    }
  }
  return all_decide ? std::optional(all.Describe()) : std::nullopt;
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
