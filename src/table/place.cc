#include "table/place.h"

#include <fmt/format.h>

#include "engine/sql/quote.h"

namespace silt::table {

Place::Place(const std::string& column) : Place(column, engine::QuoteName(column)) {}

Place::Place(std::string column, std::string value)
    : name_(std::move(column)),
      any_([value = std::move(value)](const Condition& condition) { return condition(value); }) {}

Place Place::Child(const schema::DataType& type, size_t index) const {
  const std::string& child_name = type.children[index].name;
  Place child = *this;
  child.name_ += "." + child_name;
  ++child.depth_;
  child.any_ = [parent = *this, id = type.id, child_name](const Condition& condition) {
    return parent.Any([&](const std::string& value) {
      if (id == schema::TypeId::kStruct) {
        const auto field =
            fmt::format("struct_extract({}, {})", value, engine::QuoteText(child_name));
        return fmt::format("({} IS NOT NULL AND {})", value, condition(field));
      }
      const std::string item = fmt::format("__silt_item_{}", parent.depth_);
      const std::string items =
          id == schema::TypeId::kMap ? fmt::format("map_{}s({})", child_name, value) : value;
      return fmt::format("len(list_filter({}, lambda {}: {})) > 0", items, item, condition(item));
    });
  };
  return child;
}

}  // namespace silt::table
