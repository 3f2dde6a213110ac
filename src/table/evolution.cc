#include "table/evolution.h"

#include <algorithm>

#include "delta/features.h"
#include "delta/properties.h"
#include "engine/quote.h"
#include "table/place.h"

namespace silt::table {
namespace {

using delta::DataType;
using delta::TypeId;

class Widener {
 public:
  Widener(const Change& change, bool numbers_may_become_text)
      : change_(change), numbers_may_become_text_(numbers_may_become_text) {}

  void Widen(DataType& stored, const DataType& incoming, const Place& place) {
    if (stored.IsNested() && stored.id == incoming.id) {
      for (size_t i = 0; i < stored.children.size(); ++i) {
        if (const auto* child = delta::FindField(incoming.children, stored.children[i].name)) {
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
    return change_.has_rows() && change_.engine().QueryInteger(
                                     fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1",
                                                 change_.Rows().sql(), place.Any(condition))) != 0;
  }

  DataType Wider(const DataType& stored, const DataType& incoming, const Place& place) const {
    if (delta::IsWidening(stored, incoming) ||
        (stored.id == TypeId::kDate && incoming.IsTimestamp())) {
      return incoming;
    }
    if (const auto common = delta::CommonDecimal(stored, incoming)) {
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
bool RecordWidening(const DataType& old_type, DataType& type, delta::Field& owner,
                    const std::string& path) {
  if (delta::SameType(old_type, type)) {
    return true;
  }
  if (type.IsNested() && type.id == old_type.id) {
    for (size_t i = 0; i < type.children.size(); ++i) {
      delta::Field& child = type.children[i];
      const bool is_field = type.id == TypeId::kStruct;
      const std::string child_path = is_field ? "" : path + (path.empty() ? "" : ".") + child.name;
      if (!RecordWidening(old_type.children[i].type, child.type, is_field ? child : owner,
                          child_path)) {
        return false;
      }
    }
    return true;
  }
  if (!delta::IsWidening(old_type, type)) {
    return false;
  }
  Json note = {{"fromType", delta::PrimitiveName(old_type)},
               {"toType", delta::PrimitiveName(type)}};
  if (!path.empty()) {
    note["fieldPath"] = path;
  }
  owner.metadata[delta::kTypeChangesKey].push_back(std::move(note));
  return true;
}

void RewriteFiles(Change& change) {
  // A file that is added meanwhile would have the old columns.
  change.engine().warehouse().RecordRead(change.log().root(), delta::AnyFile);
  if (change.has_rows()) {
    change.Rearrange(change.base()->files(), {});
  }
}

}  // namespace

bool Holds(const DataType& stored, const DataType& incoming) {
  if (incoming.id == TypeId::kVoid || delta::SameType(stored, incoming) ||
      delta::IsWidening(incoming, stored)) {
    return true;
  }
  if (const auto common = delta::CommonDecimal(stored, incoming)) {
    return delta::SameType(*common, stored);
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

delta::Schema Storable(delta::Schema columns) {
  for (delta::Field& column : columns) {
    column.metadata.erase(engine::kNanosecondsKey);
    column.metadata.erase(engine::kCollatedKey);
    column.type.children = Storable(std::move(column.type.children));
    if (column.type.id == TypeId::kVoid) {
      column.type.id = TypeId::kString;
    }
  }
  return columns;
}

std::vector<std::string> AddMissingFields(delta::Schema& stored, const delta::Schema& incoming) {
  std::vector<std::string> added;
  for (const delta::Field& field : incoming) {
    delta::Field* present = delta::FindField(stored, field.name);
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

void WidenToHold(engine::Engine& engine, const delta::Log& log, const delta::Schema& incoming,
                 bool numbers_may_become_text) {
  Change change(engine, log);
  delta::Schema schema = change.schema();
  Widener widener(change, numbers_may_become_text);
  for (delta::Field& column : schema) {
    if (const delta::Field* arriving = delta::FindField(incoming, column.name)) {
      widener.Widen(column.type, arriving->type, Place(column.name));
    }
  }
  if (!delta::SameType(DataType::Struct(schema), DataType::Struct(change.schema()))) {
    Retype(change, std::move(schema));
    change.Commit({.name = "CHANGE COLUMN"});
  }
}

std::vector<std::string> SchemaDifferences(const delta::Schema& stored,
                                           const delta::Schema& incoming) {
  std::vector<std::string> differences;
  for (const delta::Field& column : incoming) {
    const delta::Field* old = delta::FindField(stored, column.name);
    if (old == nullptr) {
      differences.push_back("adds the column " + column.name);
    } else if (!column.type.Contains(TypeId::kVoid) && !delta::SameType(old->type, column.type)) {
      differences.push_back(fmt::format("changes {} from {} to {}", column.name,
                                        engine::SqlType(old->type), engine::SqlType(column.type)));
    }
  }
  for (const delta::Field& column : stored) {
    if (delta::FindField(incoming, column.name) == nullptr) {
      differences.push_back("lacks the column " + column.name);
    }
  }
  return differences;
}

void SyncColumns(engine::Engine& engine, const delta::Log& log, const delta::Schema& incoming,
                 bool drops) {
  Change change(engine, log);
  delta::Metadata metadata = change.metadata();
  std::erase_if(metadata.schema, [&](const delta::Field& column) {
    return drops && delta::FindField(incoming, column.name) == nullptr;
  });
  for (delta::Field& column : metadata.schema) {
    const delta::Field* arriving = delta::FindField(incoming, column.name);
    if (arriving != nullptr && !arriving->type.Contains(TypeId::kVoid) &&
        !delta::SameType(column.type, arriving->type)) {
      column.type = arriving->type;
    }
  }
  if (delta::SameType(DataType::Struct(metadata.schema), DataType::Struct(change.schema()))) {
    return;
  }
  change.SetMetadata(std::move(metadata));
  RewriteFiles(change);
  change.Commit({.name = "REPLACE COLUMNS"});
}

void Retype(Change& change, delta::Schema schema) {
  delta::Metadata metadata = change.metadata();
  delta::Field widened{"", DataType::Struct(schema)};
  const bool widens = delta::Flag(metadata, delta::property::kTypeWidening) &&
                      RecordWidening(DataType::Struct(metadata.schema), widened.type, widened, "");
  metadata.schema = widens ? std::move(widened.type.children) : std::move(schema);
  change.SetMetadata(std::move(metadata));
  if (!widens) {
    RewriteFiles(change);
  }
}

}  // namespace silt::table
