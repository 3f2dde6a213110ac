#pragma once

#include <optional>
#include <string>
#include <vector>

#include "importers/conversion.h"

namespace silt::importers::sqlmesh {

// NAME (property value, ...) as text that can be edited. What is not edited keeps its comments and
// layout.
class ClauseText {
 public:
  struct Property {
    std::string name;  // In lower case.
    std::string value;
    Place place;
    bool is_removed = false;
    // The text around the value.
    std::string gap;
    std::string label;
    std::string before_comma;
  };

  // `start` is the place of text[0].
  ClauseText(std::string_view text, const Place& start);

  const Place& place() const { return place_; }
  // In upper case.
  std::string name() const;
  void Rename(std::string name) { name_ = std::move(name); }

  std::vector<Property>& properties() { return properties_; }
  // Null if it is absent or removed. Valid until the next Add.
  Property* Find(std::string_view name);
  // Removes it, and gives what it was.
  std::optional<Property> Take(std::string_view name);
  void Add(const std::string& name, std::string value, const Place& place);

  std::string ToText() const;

 private:
  Place place_;
  std::string lead_;
  std::string name_;
  std::string opener_ = " (";
  std::vector<Property> properties_;
  std::string last_gap_;
  std::string tail_;
};

}  // namespace silt::importers::sqlmesh
