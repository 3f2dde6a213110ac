#include "sources/records/shape.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/letter_case.h"

namespace silt::sources::records {
namespace {

using schema::DataType;
using schema::TypeId;

DataType Flat(DataType type) {
  type.children.clear();
  return type;
}

Column* FindChild(Column& parent, std::string_view name) {
  for (const auto equals : {EqualsIgnoreCase, engine::EqualsFolded}) {
    const auto found = std::ranges::find_if(
        parent.children, [&](const Column& child) { return equals(child.name, name); });
    if (found != parent.children.end()) {
      return &*found;
    }
    if (std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; })) {
      break;
    }
  }
  return nullptr;
}

size_t CountFields(const Column& column) {
  size_t count = column.type.id == TypeId::kStruct ? column.children.size() : 0;
  for (const Column& child : column.children) {
    count += CountFields(child);
  }
  return count;
}

// Arrays and maps always have their children.
void SetType(Column& column, DataType type) {
  if (type.id != column.type.id) {
    column.children.clear();
    column.child_index.clear();
    if (type.id == TypeId::kArray) {
      column.children = {{.name = "element"}};
    } else if (type.id == TypeId::kMap) {
      column.children = {{.name = "key", .type = {TypeId::kString}, .settled = {TypeId::kString}},
                         {.name = "value"}};
    }
  }
  column.type = std::move(type);
}

void Settle(Column& column, const DataType& type, bool is_hint) {
  SetType(column, column.settled = Flat(type));
  column.is_hinted = is_hint;
  for (const schema::Field& field : type.children) {
    Column* child = FindChild(column, field.name);
    if (child == nullptr) {
      child = &column.children.emplace_back(field.name);
    }
    Settle(*child, field.type, is_hint);
    if (!is_hint) {
      child->has_large_integers = field.metadata.contains(kLargeIntegersKey);
      child->first_seen = Sighting(0, -1, child - column.children.data());
    }
  }
}

// The type that holds every value of both, if there is one.
std::optional<DataType> Common(const DataType& a, const DataType& b, bool has_large_integers) {
  if (b.id == TypeId::kVoid || schema::SameType(a, b) || schema::IsWidening(b, a)) {
    return a;
  }
  if (a.id == TypeId::kVoid || schema::IsWidening(a, b)) {
    return b;
  }
  const auto is_time = [](const DataType& type) {
    return type.IsTimestamp() || type.id == TypeId::kDate;
  };
  if (is_time(a) && is_time(b)) {
    return DataType{TypeId::kTimestamp};
  }
  if (((a.IsInteger() && b.IsFloating()) || (a.IsFloating() && b.IsInteger())) &&
      !has_large_integers) {
    return DataType{TypeId::kDouble};
  }
  return schema::CommonDecimal(a, b);
}

// An array's or map's evidence stands in the nearest struct field, which alone has metadata.
bool HasLargeIntegers(const Column& column) {
  return column.has_large_integers || (column.type.id != TypeId::kStruct &&
                                       std::ranges::any_of(column.children, HasLargeIntegers));
}

void SpreadLargeIntegers(Column& column) {
  for (Column& child : column.children) {
    child.has_large_integers = child.has_large_integers ||
                               (column.type.id != TypeId::kStruct && column.has_large_integers);
    SpreadLargeIntegers(child);
  }
}

DataType TypeOf(const Column& column) {
  DataType type = column.type;
  for (const Column& child : column.children) {
    type.children.push_back({child.name, TypeOf(child)});
    if (HasLargeIntegers(child)) {
      type.children.back().metadata[kLargeIntegersKey] = true;
    }
  }
  // SQL has no struct without fields.
  return type.id == TypeId::kStruct && type.children.empty() ? DataType() : type;
}

void FixTypesOf(Column& column) {
  column.settled = column.type;
  std::ranges::for_each(column.children, FixTypesOf);
}

void SortFields(Column& column) {
  column.child_index.clear();
  column.spelling.clear();
  if (column.type.id == TypeId::kStruct) {
    std::ranges::stable_sort(column.children, {}, [](const Column& child) {
      return std::pair(!child.first_seen, child.first_seen);
    });
  }
  std::ranges::for_each(column.children, SortFields);
}

}  // namespace

bool IsFieldName(std::string_view name) {
  return !name.empty() && name.find('\0') == std::string_view::npos;
}

Shape::Shape(const Options& options, const Json& stored)
    : options_(&options), is_first_batch_(stored.is_null()) {
  Settle(root_,
         DataType::Struct(is_first_batch_ ? schema::Schema() : schema::SchemaFromJson(stored)),
         false);
  SpreadLargeIntegers(root_);
  for (const Hint& hint : options.hints) {
    ApplyHint(hint);
  }
  field_count_ = CountFields(root_);
}

void Shape::ApplyHint(const Hint& hint) {
  Column* column = &root_;
  for (const std::string& name : hint.path) {
    if (!column->type.IsNested()) {
      const TypeId id = name == "element" ? TypeId::kArray : TypeId::kStruct;
      SetType(*column, column->settled = {id});
    }
    Column* child = FindChild(*column, name);
    if (child == nullptr && column->type.id != TypeId::kStruct) {
      throw Error("the hint for {} leads into an array or map. Go on with element, key or value.",
                  Join(hint.path, "."));
    }
    column = child != nullptr ? child : &column->children.emplace_back(name);
  }
  Settle(*column, hint.type, true);
}

schema::Schema Shape::ToSchema() const {
  return TypeOf(root_).children;
}

Json Shape::Save() const {
  return schema::SchemaToJson(ToSchema());
}

bool Shape::SettleWeakValues() {
  return SettleWeakValuesIn(root_);
}

bool Shape::SettleWeakValuesIn(Column& column) const {
  bool has_changed = column.has_weak_values && column.type.id == TypeId::kVoid &&
                     Observe(column, {TypeId::kString});
  for (Column& child : column.children) {
    has_changed = SettleWeakValuesIn(child) || has_changed;
  }
  return has_changed;
}

void Shape::FixTypes() {
  FixTypesOf(root_);
}

Shape::Lookup Shape::Admit(Column& parent, std::string_view name, const Sighting& sighting,
                           std::string_view place) {
  constexpr size_t kMostFields = 10'000;
  if (Column* known = FindChild(parent, name)) {
    known->first_seen = std::min(known->first_seen.value_or(sighting), sighting);
    return {.index = known - parent.children.data()};
  }
  // A struct that has been only NULL or empty so far takes its first fields in every mode.
  const bool is_open = is_first_batch_ || parent.settled.id == TypeId::kVoid;
  const Evolution evolution = is_open ? Evolution::kAddNewColumns : options_->evolution;
  if (!IsFieldName(name) || (&parent == &root_ && EqualsIgnoreCase(name, kRescuedColumn))) {
    return {};
  }
  if (evolution == Evolution::kFail) {
    throw Error(
        "{} has the new column {}, and schema_evolution is fail. Add the column to schema_hints, "
        "choose another schema_evolution, or remove that input.",
        place, name);
  }
  if (evolution != Evolution::kAddNewColumns) {
    return {};
  }
  if (++field_count_ > kMostFields) {
    throw Error(
        "{} brings more than {} columns and fields, with {}{}. If their names are data, give their "
        "object the type MAP(VARCHAR, VARCHAR) in schema_hints.",
        place, kMostFields, Excerpt(name), parent.name.empty() ? "" : " in " + parent.name);
  }
  parent.children.push_back({.name = std::string(name), .first_seen = sighting});
  return {.index = parent.children.size() - 1, .is_new = true};
}

DataType Shape::Resolve(const Column& column) const {
  DataType type = column.settled;
  const bool is_open = type.id == TypeId::kVoid;
  const bool widens =
      options_->evolution == Evolution::kAddNewColumns || options_->evolution == Evolution::kFail;
  if (column.is_hinted || (!is_open && !widens)) {
    return type;
  }
  if ((is_open && !options_->infers_types && !column.is_declared && !column.seen.empty()) ||
      (column.has_padded_digits && (is_open || type.IsInteger()))) {
    return {TypeId::kString};
  }
  for (const DataType& seen : column.seen) {
    const auto common = Common(type, seen, column.has_large_integers);
    if (!common && is_open) {
      return {TypeId::kString};
    }
    // The zone of a timestamp is applied, and does not change a column that has none.
    type = common && !(column.settled.IsTimestamp()) ? *common : type;
  }
  return type;
}

bool Shape::Observe(Column& column, const DataType& type) const {
  const auto order = [](const DataType& each) {
    return std::tuple(each.id, each.precision, each.scale);
  };
  const auto position = std::ranges::lower_bound(column.seen, order(type), {}, order);
  if (type.id != TypeId::kVoid &&
      (position == column.seen.end() || order(*position) != order(type))) {
    column.seen.insert(position, type);
  }
  DataType resolved = Resolve(column);
  const bool changes = !schema::SameType(resolved, column.type);
  SetType(column, std::move(resolved));
  return changes;
}

void Shape::Declare(const schema::Schema& fields, size_t file_index, std::string_view place) {
  DeclareIn(root_, fields, file_index, place);
}

void Shape::DeclareIn(Column& parent, const schema::Schema& fields, size_t file_index,
                      std::string_view place) {
  for (const schema::Field& field : fields) {
    const auto index =
        Admit(parent, field.name, {file_index, 0, &field - fields.data()}, place).index;
    if (!index || field.type.id == TypeId::kVoid) {
      continue;
    }
    Column& column = parent.children[*index];
    column.is_declared = true;
    column.has_large_integers =
        column.has_large_integers || field.metadata.contains(kLargeIntegersKey);
    Observe(column, Flat(field.type));
    if (column.type.id == field.type.id) {
      DeclareIn(column, field.type.children, file_index, place);
    }
  }
}

void Shape::Merge(const Shape& other) {
  MergeInto(root_, other.root_);
  SortFields(root_);
  field_count_ = CountFields(root_);
}

void Shape::MergeInto(Column& column, const Column& other) const {
  column.has_large_integers = column.has_large_integers || other.has_large_integers;
  column.is_declared = column.is_declared || other.is_declared;
  column.has_padded_digits = column.has_padded_digits || other.has_padded_digits;
  column.has_weak_values = column.has_weak_values || other.has_weak_values;
  if (other.first_seen && (!column.first_seen || other.first_seen < column.first_seen)) {
    column.first_seen = other.first_seen;
    column.name = other.name;
  }
  Observe(column, {});
  for (const DataType& type : other.seen) {
    Observe(column, type);
  }
  if (column.type.id != other.type.id) {
    return;
  }
  for (const Column& theirs : other.children) {
    Column* ours = FindChild(column, theirs.name);
    MergeInto(ours != nullptr ? *ours : column.children.emplace_back(theirs.name), theirs);
  }
}

}  // namespace silt::sources::records
