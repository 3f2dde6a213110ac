#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "project/model.h"

namespace silt::project {

// Which models read which. Models go by their index in the list that the graph was made from.
class Graph {
 public:
  struct Node {
    const Model* model = nullptr;
    std::vector<engine::TableUse> inputs;  // Of both its query and its source.
  };

  // Throws UsageError for a cycle, and for names that are the same or would lie inside each other.
  explicit Graph(std::vector<Node> nodes);

  // The model that writes this table.
  std::optional<size_t> Find(const engine::TableName& name) const;
  std::vector<std::string> Names() const;
  const std::vector<size_t>& ParentsOf(size_t index) const { return parents_[index]; }
  std::vector<std::string> ParentNames(size_t index) const;

  // The models that `selectors` name, or all if there are none, each after those that it reads.
  // "a+" adds what depends on a, "+a" what it needs, and * stands for any part of a name.
  std::vector<size_t> Select(const std::vector<std::string>& selectors) const;

 private:
  void AddName(size_t index);
  void Order(size_t index, std::vector<size_t>& path, std::vector<bool>& is_ordered);
  std::vector<bool> Match(std::string_view selector) const;

  std::vector<Node> nodes_;
  std::map<std::string, size_t> by_name_;
  std::vector<std::vector<size_t>> parents_;
  std::vector<size_t> order_;
};

}  // namespace silt::project
