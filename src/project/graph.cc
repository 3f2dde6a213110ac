#include "project/graph.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "base/strings.h"
#include "table/quarantine.h"

namespace silt::project {

Graph::Graph(std::vector<Node> nodes) : nodes_(std::move(nodes)), parents_(nodes_.size()) {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    AddName(i);
  }
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const Model& model = *nodes_[i].model;
    for (engine::TableName outer = model.name; outer.pop_back(), !outer.empty();) {
      if (Find(outer)) {
        model.place.Fail(fmt::format("{} would lie inside the table {}. Rename one of them.",
                                     model.DisplayName(), engine::DisplayName(outer)));
      }
    }
    for (const engine::TableUse& input : nodes_[i].inputs) {
      if (const auto parent = Find(input.name)) {
        parents_[i].push_back(*parent);
      }
    }
  }
  std::vector<size_t> path;
  std::vector<bool> is_ordered(nodes_.size());
  for (const auto& [name, index] : by_name_) {
    Order(index, path, is_ordered);
  }
}

void Graph::AddName(size_t index) {
  const Model& model = *nodes_[index].model;
  if (Lower(model.name.back()).ends_with(table::kQuarantineSuffix)) {
    model.place.Fail(fmt::format("names that end in {} are kept for rejected rows. Choose another.",
                                 table::kQuarantineSuffix));
  }
  const auto [entry, is_new] = by_name_.emplace(Lower(model.DisplayName()), index);
  if (!is_new) {
    model.place.Fail(fmt::format("the name {} is already taken by {}. Rename one of them.",
                                 model.DisplayName(),
                                 nodes_[entry->second].model->place.ToString()));
  }
}

void Graph::Order(size_t index, std::vector<size_t>& path, std::vector<bool>& is_ordered) {
  if (is_ordered[index]) {
    return;
  }
  if (const auto start = std::ranges::find(path, index); start != path.end()) {
    std::string cycle;
    for (const size_t step : std::ranges::subrange(start, path.end())) {
      cycle += nodes_[step].model->DisplayName() + " reads ";
    }
    const Node& last = nodes_[path.back()];
    const auto use = std::ranges::find_if(
        last.inputs, [&](const auto& input) { return Find(input.name) == index; });
    Place{last.model->place.file, use->line}.Fail(
        fmt::format("the models form a cycle: {}{}. Remove one of these reads.", cycle,
                    nodes_[index].model->DisplayName()));
  }
  path.push_back(index);
  for (const size_t parent : parents_[index]) {
    Order(parent, path, is_ordered);
  }
  path.pop_back();
  is_ordered[index] = true;
  order_.push_back(index);
}

std::optional<size_t> Graph::Find(const engine::TableName& name) const {
  std::string key = Lower(engine::DisplayName(name));
  if (key.ends_with(table::kQuarantineSuffix)) {
    key.resize(key.size() - table::kQuarantineSuffix.size());
  }
  const auto found = by_name_.find(key);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Graph::ParentNames(size_t index) const {
  std::set<std::string> names;
  for (const size_t parent : parents_[index]) {
    names.insert(nodes_[parent].model->DisplayName());
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> Graph::Names() const {
  std::vector<std::string> names;
  names.reserve(nodes_.size());
  for (const Node& node : nodes_) {
    names.push_back(node.model->DisplayName());
  }
  return names;
}

std::vector<bool> Graph::Match(std::string_view selector) const {
  const bool with_parents = selector.starts_with('+');
  selector.remove_prefix(with_parents ? 1 : 0);
  const bool with_children = selector.ends_with('+');
  selector.remove_suffix(with_children ? 1 : 0);
  const std::string pattern = Lower(selector);
  std::vector<bool> named(nodes_.size());
  for (const auto& [name, index] : by_name_) {
    named[index] = name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  }
  if (std::ranges::count(named, true) == 0) {
    throw UsageError("there is no model {}. {}", selector, Suggest(selector, Names()));
  }
  std::vector<bool> below = named;
  for (const size_t index : order_) {
    for (const size_t parent : parents_[index]) {
      below[index] = below[index] || (with_children && below[parent]);
    }
  }
  std::vector<bool> above = named;
  for (const size_t index : std::views::reverse(order_)) {
    for (const size_t parent : parents_[index]) {
      above[parent] = above[parent] || (with_parents && above[index]);
    }
    below[index] = below[index] || above[index];
  }
  return below;
}

std::vector<size_t> Graph::Select(const std::vector<std::string>& selectors) const {
  std::vector<bool> is_selected(nodes_.size(), selectors.empty());
  for (const std::string& selector : selectors) {
    const std::vector<bool> matches = Match(selector);
    for (size_t i = 0; i < matches.size(); ++i) {
      is_selected[i] = is_selected[i] || matches[i];
    }
  }
  std::vector<size_t> selected;
  std::ranges::copy_if(order_, std::back_inserter(selected),
                       [&](size_t index) { return is_selected[index]; });
  return selected;
}

}  // namespace silt::project
