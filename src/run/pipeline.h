#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kinds/kind.h"
#include "project/graph.h"
#include "python/models.h"
#include "run/table_sets.h"

namespace silt::run {

// A model with its source and kind made.
struct Step {
  project::Model model;
  std::unique_ptr<kinds::Kind> kind;
  std::unique_ptr<sources::Source> source;  // May be null.
  // Whether rows of the source that a join turns away wait for their match.
  bool waits = false;

  // How many intervals make a batch, if that is fixed. A model that reads its own table takes one.
  std::optional<int64_t> batch_size() const {
    const std::optional<int64_t> size = kind->traits().batch_size;
    return model.self_line ? size.value_or(1) : size;
  }
  bool is_view() const { return !kind->traits().stores_rows(); }
  bool uses_intervals() const {
    return kind->traits().replaces_intervals() || model.uses_interval_macros();
  }
  sources::SourceTraits source_traits() const {
    return source ? source->traits() : sources::SourceTraits();
  }
  bool quarantines() const;
  // No rows, with the columns that its query is known to find in @source. Nothing if they are
  // unknown.
  std::optional<engine::Relation> Sample(engine::Session& session,
                                         const table::Progress& progress) const;
  // Whether it may use the column of @source that `*` leaves out.
  bool reads_metadata() const;
  // The tables that its query, its source and its audits read.
  std::vector<engine::TableUse> Inputs() const;
  // The version of the table up to which it has read the changes, if it follows those. `table_id`
  // is called only if need be.
  std::optional<int64_t> VersionRead(const engine::Warehouse& warehouse,
                                     const lake::TablePtr& table,
                                     const std::function<std::string()>& table_id) const;
};

// The query of the view that has exactly this name, if there is one.
using ViewLookup = std::function<std::optional<std::string>(const engine::TableName&)>;

// The models of a project.
class Pipeline {
 public:
  Pipeline() = default;
  // Without `functions`, it leaves the Python models out.
  Pipeline(storage::Storage& storage, const project::Config& config, python::Models* functions,
           TableLookup lookup);
  // Just one model, from the text that its file would have. Throws UsageError.
  Pipeline(project::Library library, const std::string& file, std::string_view text);

  // Adds a step for each view that the models read and that is none of them. Models thus depend on
  // what such a view reads, and notice when it is replaced.
  void AddOutsideViews(const ViewLookup& lookup);
  // The names that it has looked up, each with what it found.
  const std::map<engine::TableName, std::optional<std::string>>& outside_views() const {
    return outside_views_;
  }

  const project::Library& library() const { return library_; }
  // Those that are free of mistakes.
  const std::vector<Step>& steps() const { return steps_; }
  const Step* Find(const engine::TableName& name) const;
  // Its name then stands for any other table.
  void LeaveOut(const engine::TableName& model);
  const std::vector<ExpandedSet>& table_sets() const { return table_sets_; }

  const std::vector<std::string>& mistakes() const { return mistakes_; }
  // Throws one UsageError with every mistake in the models' files, or else for a fault in how they
  // read each other.
  project::Graph Check(const engine::Warehouse& warehouse) const;

  // The oldest version of the table that a model has read the changes up to.
  std::optional<int64_t> OldestVersionInUse(const engine::Warehouse& warehouse,
                                            const lake::TablePtr& table) const;

 private:
  void ExpandTableSets(const project::Config& config);
  void SpellAsModel(engine::TableUse& use) const;

  project::Library library_;
  std::vector<Step> steps_;
  std::vector<ExpandedSet> table_sets_;
  std::map<engine::TableName, std::optional<std::string>> outside_views_;
  std::vector<std::string> mistakes_;
};

}  // namespace silt::run
