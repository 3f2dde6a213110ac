#include "run/checking/lineage.h"

#include "base/log.h"
#include "base/strings.h"
#include "cli/commands.h"

namespace silt::cli {
namespace {

// Follows the edges from some columns to their ends.
class LineageWalk {
 public:
  LineageWalk(run::Workspace& workspace, const LineageOptions& options)
      : workspace_(workspace),
        options_(options),
        lineage_(workspace),
        graph_(workspace.CheckedGraph()) {}

  // The columns that the name stands for.
  std::vector<run::ColumnRef> Starts() {
    engine::TableName table = Split(options_.name, '.');
    std::optional<std::string> wanted;
    if (!IsKnown(table) && table.size() > 1) {
      wanted = table.back();
      table.pop_back();
    }
    if (!IsKnown(table)) {
      throw UsageError("there is no model {}. {}", options_.name,
                       Suggest(options_.name, graph_.Names()));
    }
    const run::Step* step = workspace_.pipeline().Find(table);
    const schema::Schema columns = lineage_.ColumnsOf(table);
    if (const auto fault = step != nullptr ? lineage_.Of(*step).fault : std::nullopt;
        fault && columns.empty()) {
      throw Error("the columns of {} cannot be traced: {}", step->model.DisplayName(), *fault);
    }
    std::vector<run::ColumnRef> starts;
    for (const schema::Field& column : columns) {
      if (EqualsIgnoreCase(wanted.value_or(column.name), column.name)) {
        starts.push_back(
            {engine::DisplayName(step != nullptr ? step->model.name : table), column.name});
      }
    }
    if (starts.empty()) {
      throw UsageError("{} has no column {}. {}", engine::DisplayName(table), wanted.value_or(""),
                       Suggest(wanted.value_or(""), schema::FieldNames(columns)));
    }
    return starts;
  }

  // Adds the tree from this column on. A column that it reaches twice is followed only the first
  // time.
  void Walk(const run::ColumnRef& start) {
    std::set<run::ColumnRef> seen;
    lines.push_back(start.ToString());
    Follow(start, 1, seen);
  }

  std::vector<std::string> lines;
  std::set<Json> edges;

 private:
  bool IsKnown(const engine::TableName& table) const {
    return workspace_.pipeline().Find(table) != nullptr ||
           workspace_.session().warehouse().HasTable(table);
  }

  // The edges that lead to the table's columns or, downstream, to those of its readers.
  const std::vector<run::LineageEdge>& EdgesAt(const std::string& table) {
    const auto [entry, is_new] = by_table_.try_emplace(table);
    const auto is_it = [&](const engine::TableName& name) {
      return EqualsIgnoreCase(engine::DisplayName(name), table);
    };
    if (!is_new) {
      return entry->second;
    }
    for (const run::Step& step : workspace_.pipeline().steps()) {
      if (options_.is_downstream
              ? std::ranges::none_of(step.Inputs(), is_it, &engine::TableUse::name)
              : !is_it(step.model.name)) {
        continue;
      }
      std::ranges::move(lineage_.EdgesInto(step, options_.with_conditions),
                        std::back_inserter(entry->second));
      if (const auto& fault = lineage_.Of(step).fault; fault && warned_.insert(&step).second) {
        Warn(fmt::format("the lineage ends at {}: {}", step.model.DisplayName(), *fault));
      }
    }
    return entry->second;
  }

  void Follow(const run::ColumnRef& column, size_t depth, std::set<run::ColumnRef>& seen) {
    if (column.is_outside || !seen.insert(column).second) {
      return;
    }
    for (const run::LineageEdge& edge : EdgesAt(column.table)) {
      const auto [near, far] =
          options_.is_downstream ? std::tie(edge.from, edge.to) : std::tie(edge.to, edge.from);
      if (EqualsIgnoreCase(near.ToString(), column.ToString())) {
        lines.push_back(fmt::format("{:{}}{}{}", "", 2 * depth, far.ToString(),
                                    edge.is_condition ? " (condition)" : ""));
        edges.insert(Json{{"from", edge.from.ToString()},
                          {"to", edge.to.ToString()},
                          {"is_condition", edge.is_condition}});
        Follow(far, depth + 1, seen);
      }
    }
  }

  run::Workspace& workspace_;
  const LineageOptions& options_;
  run::Lineage lineage_;
  project::Graph graph_;
  std::map<std::string, std::vector<run::LineageEdge>> by_table_;
  std::set<const run::Step*> warned_;
};

}  // namespace

ExitCode ShowLineage(const LineageOptions& options, const CommonOptions& common) {
  const auto workspace = OpenWorkspace(common);
  LineageWalk walk(*workspace, options);
  for (const run::ColumnRef& start : walk.Starts()) {
    walk.Walk(start);
  }
  fmt::print("{}\n", common.json ? ToText(walk.edges) : Join(walk.lines, "\n"));
  return ExitCode::kDone;
}

}  // namespace silt::cli
