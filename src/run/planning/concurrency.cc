#include "run/planning/concurrency.h"

#include <algorithm>
#include <thread>

#include "base/strings.h"
#include "base/units.h"
#include "engine/sql/tokens.h"
#include "storage/path.h"

namespace silt::run {
namespace {

// The names that a model may use for tables, in lower case. Only the last part of each is taken,
// since too many names merely cost some concurrency.
struct Footprint {
  std::set<std::string> of_statements;
  std::set<std::string> of_query;  // With that of its own table.
  std::set<const Step*> views;     // Those that the query reads.
  bool reads_anything = false;     // As a file does that a statement may have written.
};

void AddQueryNames(const Pipeline& pipeline, const Step& step, Footprint& footprint) {
  footprint.of_query.insert(Lower(step.model.name.back()));
  footprint.reads_anything = footprint.reads_anything || step.model.facts.has_hidden_input ||
                             !step.model.facts.files.empty() || step.source_traits().reads_files;
  for (const engine::TableUse& input : step.Inputs()) {
    footprint.reads_anything = footprint.reads_anything || engine::IsPathName(input.name);
    footprint.of_query.insert(Lower(input.name.back()));
    if (const Step* view = pipeline.Find(input.name);
        view != nullptr && view->is_view() && footprint.views.insert(view).second) {
      AddQueryNames(pipeline, *view, footprint);
    }
  }
}

Footprint FootprintOf(const Pipeline& pipeline, const Step& step) {
  Footprint footprint;
  AddQueryNames(pipeline, step, footprint);
  for (const project::Piece& statement : step.model.statements) {
    for (const engine::Token& token : engine::Tokenize(statement.text)) {
      footprint.of_statements.insert(Lower(token.Value()));
    }
  }
  return footprint;
}

// Whether the statements of the first model may touch what the second reads or writes.
bool Reaches(const Footprint& writer, const Footprint& other) {
  const auto is_named = [&](const std::string& name) {
    return writer.of_statements.contains(name);
  };
  const bool writes_files = is_named("copy") || is_named("delta");
  return !writer.of_statements.empty() &&
         (!other.of_statements.empty() || (writes_files && other.reads_anything) ||
          std::ranges::any_of(other.of_query, is_named));
}

void AddInputs(const project::Graph& graph, const std::map<size_t, size_t>& positions, size_t index,
               std::set<size_t>& seen, std::vector<size_t>& inputs) {
  for (const size_t parent : graph.ParentsOf(index)) {
    if (!seen.insert(parent).second) {
      continue;
    }
    if (const auto selected = positions.find(parent); selected != positions.end()) {
      inputs.push_back(selected->second);
    } else {
      AddInputs(graph, positions, parent, seen, inputs);
    }
  }
}

}  // namespace

std::vector<Prerequisites> FindPrerequisites(const Pipeline& pipeline, const project::Graph& graph,
                                             const std::vector<Selected>& selection) {
  const bool has_statements = std::ranges::any_of(selection, [&](const Selected& selected) {
    return !pipeline.steps()[selected.index].model.statements.empty();
  });
  std::vector<Prerequisites> all;
  std::map<size_t, size_t> positions;
  std::vector<Footprint> footprints;
  for (const auto& [index, options] : selection) {
    const Step& step = pipeline.steps()[index];
    positions[index] = all.size();
    Prerequisites& prerequisites = all.emplace_back();
    std::set<size_t> seen;
    AddInputs(graph, positions, index, seen, prerequisites.inputs);
    if (has_statements) {
      const Footprint own = FootprintOf(pipeline, step);
      for (size_t earlier = 0; earlier < footprints.size(); ++earlier) {
        if (Reaches(own, footprints[earlier]) || Reaches(footprints[earlier], own)) {
          prerequisites.predecessors.push_back(earlier);
        }
      }
      footprints.push_back(own);
    }
    if (options.is_on_spark) {
      prerequisites.resources.emplace_back("Spark");
    }
  }
  return all;
}

Workers::Limits LimitsFor(const engine::DatabaseOptions& options) {
  // A small model spends most of its time on requests if it lies in a bucket, and some on syncs if
  // it lies on disk.
  constexpr size_t kBusyInBucket = 32;
  constexpr size_t kMostIdle = 16;
  constexpr int64_t kBytesPerModel = 256 * kMebibyte;
  if (options.threads == 1) {
    return {};
  }
  const size_t threads = options.threads.value_or(std::thread::hardware_concurrency());
  size_t busy = storage::IsUrl(options.warehouse) ? std::max(kBusyInBucket, threads) : threads + 1;
  if (options.memory_limit_bytes) {
    busy = std::clamp<size_t>(*options.memory_limit_bytes / kBytesPerModel, 1, busy);
  }
  return {busy, busy + kMostIdle};
}

}  // namespace silt::run
