#include "table/edit.h"

#include <set>
#include <span>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "table/condition_keys.h"
#include "table/constraints.h"
#include "table/identity.h"

namespace silt::table {
namespace {

// `current`, a value of `type`, with the field at `path` set to `value`.
std::string WithField(const std::string& current, const schema::DataType& type,
                      std::span<const std::string> path, const std::string& value) {
  if (path.empty()) {
    return engine::Cast(engine::Enclose(value), type);
  }
  if (type.id != schema::TypeId::kStruct) {
    throw Error("cannot set the field {} of a value that is no struct", path.front());
  }
  const schema::Field& assigned = RequireColumn(type.children, path.front());
  std::vector<std::string> fields;
  for (const schema::Field& field : type.children) {
    const std::string old =
        fmt::format("struct_extract({}, {})", current, engine::QuoteText(field.name));
    fields.push_back(
        engine::QuoteName(field.name) +
        " := " + (&field == &assigned ? WithField(old, field.type, path.subspan(1), value) : old));
  }
  return fmt::format("struct_pack({})", Join(fields, ", "));
}

RowsByFile RowsWhere(const Change& change, const std::string& alias,
                     const std::optional<std::string>& condition) {
  if (!condition || !change.has_rows() ||
      !engine::MayHaveIndex(engine::ScanSpec::Of(change.base()))) {
    return FindRows(change.session(), change.Rows(), alias, condition);
  }
  const KeyedCondition keyed = FindKeys(change.session(), change.schema(), alias, *condition);
  return FindRows(change.session(), change.RowsWithKeys(keyed.lookup), alias, keyed.condition);
}

}  // namespace

const schema::Field& RequireColumn(const schema::Schema& schema, std::string_view name) {
  const schema::Field* column = schema::FindField(schema, name);
  if (column == nullptr) {
    throw Error("there is no column {}. {}", name, Suggest(name, schema::FieldNames(schema)));
  }
  return *column;
}

std::map<std::string, std::string> AssignedValues(const schema::Schema& schema,
                                                  const std::string& alias,
                                                  const std::vector<Assignment>& assignments,
                                                  bool keeps_others) {
  std::map<std::string, std::string> values;
  for (const schema::Field& column : schema) {
    if (keeps_others && !IsGenerated(column)) {
      values[column.name] = engine::QuoteColumn(alias, column.name);
    }
  }
  std::set<std::string> assigned;
  for (const auto& [full_path, value] : assignments) {
    std::span path(full_path);
    if (path.size() > 1 && EqualsIgnoreCase(path[0], alias) &&
        schema::FindField(schema, path[1]) != nullptr) {
      path = path.subspan(1);
    }
    const schema::Field& column = RequireColumn(schema, path[0]);
    if (keeps_others && IsIdentity(column)) {
      throw Error("{} is an identity column, which cannot be updated", column.name);
    }
    if (const std::string name = Join({path.begin(), path.end()}, ".");
        !assigned.insert(Lower(name)).second) {
      throw Error("{} is given two values. Set it once.", name);
    }
    if (!value && path.size() == 1) {
      values.erase(column.name);
      continue;
    }
    std::string& current =
        values.try_emplace(column.name, engine::Cast("NULL", column.type)).first->second;
    current = path.size() == 1
                  ? *value
                  : WithField(current, column.type, path.subspan(1), value.value_or("NULL"));
  }
  return values;
}

RowsByFile FindRows(engine::Session& session, const engine::Relation& rows,
                    const std::string& alias, const std::optional<std::string>& condition) {
  return session.CollectRows(fmt::format(
      "SELECT {}, {} FROM {} AS {} WHERE {}", engine::kFileColumn, engine::kRowColumn, rows.sql(),
      engine::QuoteName(alias), engine::Enclose(condition.value_or("true"))));
}

int64_t UpdateWhere(Change& change, const std::string& alias,
                    const std::vector<Assignment>& assignments,
                    const std::optional<std::string>& condition) {
  const auto values = AssignedValues(change.schema(), alias, assignments, true);
  const RowsByFile found = RowsWhere(change, alias, condition);
  const engine::Relation old_rows = change.RowsAt(found);
  change.Supersede(found);
  return change.Append(
      {.updated = {CompleteRows(change.session(), change.schema(), values,
                                old_rows.sql() + " AS " + engine::QuoteName(alias))}});
}

int64_t DeleteWhere(Change& change, const std::string& alias,
                    const std::optional<std::string>& condition) {
  if (!condition) {
    return change.ReplaceAll(change.metadata());
  }
  const RowsByFile found = RowsWhere(change, alias, condition);
  change.Delete(found);
  return CountRows(found);
}

}  // namespace silt::table
