#include "run/upkeep/tables.h"

#include <fnmatch.h>

#include "base/strings.h"
#include "run/planning/through_views.h"
#include "table/quarantine.h"

namespace silt::run {
namespace {

class Selection {
 public:
  explicit Selection(Workspace& workspace)
      : workspace_(workspace),
        warehouse_(workspace.session().warehouse()),
        graph_(workspace.CheckedGraph()),
        others_(warehouse_.ListTables()) {
    // A model that has become a view leaves its table behind.
    std::erase_if(others_, [&](const engine::TableName& name) {
      const Step* step = workspace.pipeline().Find(name);
      return step != nullptr && !step->is_view();
    });
  }

  void Add(const std::string& selector) {
    const bool with_inputs = selector.starts_with('+');
    const bool with_readers = selector.ends_with('+') && selector.size() > 1;
    const size_t start = with_inputs ? 1 : 0;
    const std::vector<engine::TableName> found =
        FindOthers(selector.substr(start, selector.size() - start - (with_readers ? 1 : 0)));
    plain_.insert(found.begin(), found.end());
    if (with_readers) {
      AddReadersOf(found);
    }
    try {
      for (const size_t index : graph_.Select({selector})) {
        models_.insert(index);
        if (with_inputs) {
          std::ranges::copy_if(TablesReadBy(workspace_, StepAt(index)),
                               std::inserter(plain_, plain_.end()),
                               [&](const auto& name) { return IsAmong(others_, name); });
        }
      }
    } catch (const UsageError&) {
      if (found.empty() && selector != "*") {
        throw;
      }
    }
  }

  TableSelection Take() const {
    TableSelection selection{.others = others_};
    for (const size_t index : models_) {
      selection.models.insert(StepAt(index).model.DisplayName());
    }
    std::vector<ProjectTable>& tables = selection.tables;
    const auto add = [&](const engine::TableName& name, const Step* step, bool is_quarantine) {
      if (warehouse_.HasTable(name)) {
        tables.push_back({name, warehouse_.TableNamed(name), step, is_quarantine});
      }
    };
    for (const size_t index : graph_.Select({})) {
      if (const Step& step = StepAt(index); models_.contains(index) && !step.is_view()) {
        add(step.model.name, &step, false);
        add(table::QuarantineName(step.model.name), &step, true);
      }
    }
    for (const engine::TableName& name : plain_) {
      const lake::TablePtr table = warehouse_.TableNamed(name);
      if (std::ranges::none_of(tables, [&](const ProjectTable& each) {
            return each.table->root() == table->root();
          })) {
        tables.insert(tables.begin(), {name, table});
      }
    }
    return selection;
  }

 private:
  const Step& StepAt(size_t index) const { return workspace_.pipeline().steps()[index]; }

  bool IsAmong(const std::vector<engine::TableName>& names, const engine::TableName& name) const {
    const std::string root = warehouse_.TableNamed(name)->root();
    return std::ranges::any_of(names, [&](const engine::TableName& each) {
      return warehouse_.TableNamed(each)->root() == root;
    });
  }

  std::vector<engine::TableName> FindOthers(const std::string& pattern) const {
    if (const engine::TableName path = {"delta", pattern};
        pattern.find('/') != std::string::npos && warehouse_.HasTable(path)) {
      return {path};
    }
    std::vector<engine::TableName> found;
    std::ranges::copy_if(others_, std::back_inserter(found), [&](const engine::TableName& name) {
      const std::string text = Lower(engine::DisplayName(name));
      return text == Lower(pattern) || text == "main." + Lower(pattern) ||
             (fnmatch(Lower(pattern).c_str(), text.c_str(), 0) == 0 && !IsOfOtherProject(name));
    });
    return found;
  }

  // Who reads such a table is unknown.
  bool IsOfOtherProject(const engine::TableName& name) const {
    const lake::TablePtr table = warehouse_.TableNamed(name);
    const auto version = table->LatestVersion();
    return !version || table::BatchAt(table, *version) > 0;
  }

  void AddReadersOf(const std::vector<engine::TableName>& tables) {
    for (const size_t index : tables.empty() ? std::vector<size_t>() : graph_.Select({})) {
      if (std::ranges::any_of(TablesReadBy(workspace_, StepAt(index)),
                              [&](const auto& name) { return IsAmong(tables, name); })) {
        std::ranges::copy(graph_.Select({StepAt(index).model.DisplayName() + "+"}),
                          std::inserter(models_, models_.end()));
      }
    }
  }

  Workspace& workspace_;
  engine::Warehouse& warehouse_;
  project::Graph graph_;
  std::vector<engine::TableName> others_;  // The tables that no model of the project writes.
  std::set<size_t> models_;
  std::set<engine::TableName> plain_;
};

}  // namespace

TableSelection SelectTables(Workspace& workspace, const std::vector<std::string>& selectors) {
  Selection selection(workspace);
  for (const std::string& selector :
       selectors.empty() ? std::vector<std::string>{"*"} : selectors) {
    selection.Add(selector);
  }
  return selection.Take();
}

std::vector<engine::TableName> TablesReadBy(Workspace& workspace, const Step& step) {
  const engine::Warehouse& warehouse = workspace.session().warehouse();
  const auto resolve = std::bind_front(&engine::Warehouse::Resolve, &warehouse);
  std::set<engine::TableName> names;
  const auto add = [&](const Step& each) {
    std::vector<engine::TableUse> inputs = each.model.facts.tables;
    if (each.source) {
      std::ranges::move(each.source->inputs(), std::back_inserter(inputs));
    }
    for (const engine::TableUse& input : inputs) {
      if (const engine::TableName name = resolve(input.name);
          name != step.model.name && !warehouse.HasView(name) && warehouse.HasTable(name)) {
        names.insert(name);
      }
    }
    return "";
  };
  ThroughViews(workspace.pipeline(), step, add, resolve);
  return {names.begin(), names.end()};
}

}  // namespace silt::run
