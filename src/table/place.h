#pragma once

#include <functional>
#include <string>

#include "schema/types.h"

namespace silt::table {

// A column, or a field, element, key or value at any depth inside one.
class Place {
 public:
  // Gives SQL for a condition on the value that it is handed the SQL of.
  using Condition = std::function<std::string(const std::string& value)>;

  explicit Place(const std::string& column);
  // For a column whose value this SQL gives.
  Place(std::string column, std::string value);
  // `type` is that of this place.
  Place Child(const schema::DataType& type, size_t index) const;

  const std::string& name() const { return name_; }
  // SQL for whether a row has a value here that meets the condition.
  std::string Any(const Condition& condition) const { return any_(condition); }

 private:
  std::string name_;
  int depth_ = 0;
  std::function<std::string(const Condition&)> any_;
};

}  // namespace silt::table
