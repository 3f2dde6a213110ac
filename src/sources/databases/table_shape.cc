#include "sources/databases/table_shape.h"

#include "base/strings.h"

namespace silt::sources::databases {
namespace {

std::optional<std::string> ChangedFact(const Json& marks, const Origin& origin) {
  const Json facts = marks.value("facts", Json::object());
  for (const auto& [name, value] : facts.items()) {
    const auto now = origin.facts.find(name);
    if (now == origin.facts.end() || Json(now->second) != value) {
      return name + " was altered, replaced or removed";
    }
  }
  return std::nullopt;
}

// The file of a table also changes when it is truncated or compacted.
std::optional<std::string> ChangedColumn(const schema::Field& old, const Column& now,
                                         bool was_rewritten) {
  if (old.metadata.value("number", now.number) != now.number) {
    return fmt::format("the column {} was replaced", now.name);
  }
  if (!IsSameOrWider(old.type, now.type)) {
    return fmt::format("the column {} was given another type", now.name);
  }
  if (was_rewritten && old.metadata.value("version", "") != now.version) {
    return fmt::format("the column {} was rewritten", now.name);
  }
  return std::nullopt;
}

}  // namespace

bool IsSameOrWider(const schema::DataType& old, const schema::DataType& now) {
  return schema::SameType(old, now) ||
         (old.IsNumber() && !now.IsFloating() && schema::IsWidening(old, now));
}

void SaveShape(const Origin& origin, Json& marks) {
  schema::Schema schema;
  for (const Column& column : origin.columns) {
    schema.push_back(
        {column.name, column.type, true, {{"number", column.number}, {"version", column.version}}});
  }
  marks["columns"] = schema::SchemaToJson(schema);
  marks["storage"] = origin.storage;
  marks["facts"] = origin.facts;
}

ShapeChange::ShapeChange(const Json& marks, const Origin& origin, engine::Session& session,
                         const lake::TablePtr& target) {
  if (!marks.contains("columns")) {
    return;
  }
  const schema::Schema before = schema::SchemaFromJson(marks["columns"]);
  const std::vector<std::string> storage = marks.at("storage");
  // A partitioned table has no file of its own to tell by.
  const bool was_rewritten =
      !storage.empty() && !origin.storage.empty() &&
      (storage[0] != origin.storage[0] ||
       (origin.storage == std::vector<std::string>{"0"} && marks.contains("facts")));
  for (const schema::Field& old : before) {
    if (FindColumn(origin.columns, old.name) == nullptr) {
      dropped.push_back(old.name);
    }
  }
  cause = ChangedFact(marks, origin);
  for (const Column& column : ReadOnes(origin.columns)) {
    if (const schema::Field* old = schema::FindField(before, column.name)) {
      is_retyped |= !IsSameOrWider(old->type, column.type);
      cause = cause ? cause : ChangedColumn(*old, column, was_rewritten);
      continue;
    }
    added.push_back(column.name);
    const lake::SnapshotPtr snapshot = session.warehouse().Pinned(target);
    if (snapshot && schema::FindField(snapshot->schema(), column.name) != nullptr) {
      revived.push_back(column.name);
      cause = fmt::format("the column {} was dropped and added again", column.name);
    } else if (!cause && (column.has_default || was_rewritten || !dropped.empty())) {
      cause = fmt::format("the column {} was added with a default, or renamed", column.name);
    }
  }
}

}  // namespace silt::sources::databases
