#include "table/evolution.h"

#include <algorithm>

#include "engine/sql/quote.h"
#include "lake/properties.h"
#include "schema/types.h"
#include "table/place.h"

namespace silt::table {
namespace {

using schema::DataType;
using schema::TypeId;

class Widener {
 public:
  Widener(const Change& change, bool numbers_may_become_text)
      : change_(change), numbers_may_become_text_(numbers_may_become_text) {}

  void Widen(DataType& stored, const DataType& incoming, const Place& place) {
    if (stored.IsNested() && stored.id == incoming.id) {
      for (size_t i = 0; i < stored.children.size(); ++i) {
        if (const auto* child = schema::FindField(incoming.children, stored.children[i].name)) {
          Widen(stored.children[i].type, child->type, place.Child(stored, i));
        }
      }
    } else if (!Holds(stored, incoming)) {
      stored = Wider(stored, incoming, place);
    }
  }

 private:
  bool AnyStored(const Place& place, std::string_view test) const {
    const auto condition = [&](const std::string& value) {
      return value + " " + std::string(test);
    };
    return change_.has_rows() && change_.session().QueryInteger(
                                     fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1",
                                                 change_.Rows().sql(), place.Any(condition))) != 0;
  }

  DataType Wider(const DataType& stored, const DataType& incoming, const Place& place) const {
    if (schema::IsWidening(stored, incoming) ||
        (stored.id == TypeId::kDate && incoming.IsTimestamp())) {
      return incoming;
    }
    if (const auto common = schema::CommonDecimal(stored, incoming)) {
      return *common;
    }
    if ((stored.IsInteger() || stored.id == TypeId::kFloat) && incoming.IsNumber() &&
        !AnyStored(place, "NOT BETWEEN -9007199254740992 AND 9007199254740992")) {
      return {TypeId::kDouble};
    }
    if (numbers_may_become_text_ && stored.IsInteger() && incoming.id == TypeId::kString) {
      return incoming;
    }
    if (!AnyStored(place, "IS NOT NULL")) {
      return Storable({{"", incoming}})[0].type;
    }
    if (stored.id == TypeId::kString && !incoming.IsNested() && incoming.id != TypeId::kBinary) {
      return stored;
    }
    throw NoWiderTypeError(
        "the column {} is {} in the table, and the query now gives {}, which could lose "
        "values. CAST it in the query, or rebuild the table with --full-refresh.",
        place.name(), engine::SqlType(stored), engine::SqlType(incoming));
  }

  const Change& change_;
  bool numbers_may_become_text_;
};

// Notes each change in the nearest struct field, as the protocol asks. False if one is no widening.
bool RecordWidening(const DataType& old_type, DataType& type, schema::Field& owner,
                    const std::string& path) {
  if (schema::SameType(old_type, type)) {
    return true;
  }
  if (type.IsNested() && type.id == old_type.id) {
    for (size_t i = 0; i < type.children.size(); ++i) {
      schema::Field& child = type.children[i];
      const bool is_field = type.id == TypeId::kStruct;
      const std::string child_path = is_field ? "" : path + (path.empty() ? "" : ".") + child.name;
      if (!RecordWidening(old_type.children[i].type, child.type, is_field ? child : owner,
                          child_path)) {
        return false;
      }
    }
    return true;
  }
  if (!schema::IsWidening(old_type, type)) {
    return false;
  }
  Json note = {{"fromType", schema::PrimitiveName(old_type)},
               {"toType", schema::PrimitiveName(type)}};
  if (!path.empty()) {
    note["fieldPath"] = path;
  }
  owner.metadata[schema::kTypeChangesKey].push_back(std::move(note));
  return true;
}

}  // namespace

bool Holds(const DataType& stored, const DataType& incoming) {
  if (incoming.id == TypeId::kVoid || schema::SameType(stored, incoming) ||
      schema::IsWidening(incoming, stored)) {
    return true;
  }
  if (const auto common = schema::CommonDecimal(stored, incoming)) {
    return schema::SameType(*common, stored);
  }
  return (stored.id == TypeId::kDouble && incoming.IsNumber()) ||
         (stored.IsTimestamp() && (incoming.IsTimestamp() || incoming.id == TypeId::kDate));
}

void CheckOrdersAlike(const std::string& name, const DataType& stored, const DataType& incoming) {
  if (stored.IsNumber() && incoming.id == TypeId::kString) {
    throw Error(
        "{0} says which row is newer. It has held numbers and now holds text, where 10 comes "
        "before 9. CAST {0} to a number in the query, or rebuild the model with --full-refresh.",
        name);
  }
}

schema::Schema Storable(schema::Schema columns) {
  for (schema::Field& column : columns) {
    column.metadata.erase(engine::kNanosecondsKey);
    column.metadata.erase(engine::kCollatedKey);
    column.type.children = Storable(std::move(column.type.children));
    if (column.type.id == TypeId::kVoid) {
      column.type.id = TypeId::kString;
    }
  }
  return columns;
}

std::vector<std::string> AddMissingFields(schema::Schema& stored, const schema::Schema& incoming) {
  std::vector<std::string> added;
  for (const schema::Field& field : incoming) {
    schema::Field* present = schema::FindField(stored, field.name);
    if (present == nullptr) {
      stored.push_back(Storable({field})[0]);
      added.push_back(field.name);
    } else if (present->type.id == field.type.id) {
      for (const auto& name : AddMissingFields(present->type.children, field.type.children)) {
        added.push_back(field.name + "." + name);
      }
    }
  }
  return added;
}

void WidenToHold(Change& change, const schema::Schema& incoming, bool numbers_may_become_text) {
  schema::Schema schema = change.schema();
  Widener widener(change, numbers_may_become_text);
  for (schema::Field& column : schema) {
    if (const schema::Field* arriving = schema::FindField(incoming, column.name)) {
      widener.Widen(column.type, arriving->type, Place(column.name));
    }
  }
  if (!schema::SameType(DataType::Struct(schema), DataType::Struct(change.schema()))) {
    Retype(change, std::move(schema));
  }
}

std::vector<std::string> SchemaDifferences(const schema::Schema& stored,
                                           const schema::Schema& incoming) {
  std::vector<std::string> differences;
  for (const schema::Field& column : incoming) {
    const schema::Field* old = schema::FindField(stored, column.name);
    if (old == nullptr) {
      differences.push_back("adds the column " + column.name);
    } else if (!column.type.Contains(TypeId::kVoid) && !schema::SameType(old->type, column.type)) {
      differences.push_back(fmt::format("changes {} from {} to {}", column.name,
                                        engine::SqlType(old->type), engine::SqlType(column.type)));
    }
  }
  for (const schema::Field& column : stored) {
    if (schema::FindField(incoming, column.name) == nullptr) {
      differences.push_back("lacks the column " + column.name);
    }
  }
  return differences;
}

void SyncColumns(Change& change, const schema::Schema& incoming, bool drops) {
  lake::Metadata metadata = change.metadata();
  std::erase_if(metadata.schema, [&](const schema::Field& column) {
    return drops && schema::FindField(incoming, column.name) == nullptr;
  });
  for (schema::Field& column : metadata.schema) {
    const schema::Field* arriving = schema::FindField(incoming, column.name);
    if (arriving != nullptr && !arriving->type.Contains(TypeId::kVoid) &&
        !schema::SameType(column.type, arriving->type)) {
      column.type = arriving->type;
    }
  }
  if (schema::SameType(DataType::Struct(metadata.schema), DataType::Struct(change.schema()))) {
    return;
  }
  change.Reshape(std::move(metadata));
}

void Retype(Change& change, schema::Schema schema) {
  lake::Metadata metadata = change.metadata();
  schema::Field widened{"", DataType::Struct(schema)};
  const bool widens = lake::Flag(metadata, lake::property::kTypeWidening) &&
                      RecordWidening(DataType::Struct(metadata.schema), widened.type, widened, "");
  metadata.schema = widens ? std::move(widened.type.children) : std::move(schema);
  widens ? change.SetMetadata(std::move(metadata)) : change.Reshape(std::move(metadata));
}

}  // namespace silt::table
