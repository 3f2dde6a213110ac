#include "run/pipeline.h"

#include <algorithm>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "run/make_step.h"
#include "storage/path.h"

namespace silt::run {
namespace {

bool IsSameFolder(const lake::TablePtr& a, const lake::TablePtr& b) {
  const auto version = b->LatestVersion();
  return a->root() == b->root() ||
         (version && a->CommitDigest(*version) == b->CommitDigest(*version));
}

}  // namespace

std::vector<engine::TableUse> Step::Inputs() const {
  std::vector<engine::TableUse> inputs =
      source ? source->inputs() : std::vector<engine::TableUse>();
  inputs.insert(inputs.end(), model.facts.tables.begin(), model.facts.tables.end());
  inputs.insert(inputs.end(), model.audit_inputs.begin(), model.audit_inputs.end());
  return inputs;
}

std::optional<int64_t> Step::VersionRead(const engine::Warehouse& warehouse,
                                         const lake::TablePtr& table,
                                         const std::function<std::string()>& table_id) const {
  const auto follows = [&](const engine::TableUse& input) {
    return IsSameFolder(warehouse.TableNamed(input.name), table);
  };
  const bool mirrors = kind->traits().mirrors_query();
  if (!mirrors && (!source || std::ranges::none_of(source->inputs(), follows))) {
    return std::nullopt;
  }
  const lake::TablePtr own = warehouse.TableNamed(model.name);
  const auto version = own->LatestVersion();
  const auto progress = version ? table::ReadProgress(own, *version) : std::nullopt;
  if (!progress) {
    return std::nullopt;
  }
  return mirrors ? kind->VersionRead(progress->kind, table_id()) : sources::VersionRead(*progress);
}

bool Step::quarantines() const {
  return (source && source->quarantines()) || kind->traits().has_watermark() ||
         std::ranges::count(model.row_rules, project::RowRule::Action::kQuarantine,
                            &project::RowRule::action) > 0;
}

std::optional<engine::Relation> Step::Sample(engine::Session& session,
                                             const table::Progress& progress) const {
  if (model.function) {
    return std::nullopt;
  }
  return source ? source->Sample(session, progress) : engine::Relation();
}

bool Step::reads_metadata() const {
  return model.function ||
         Lower(model.query + model.kind.NormalForm()).find("_metadata") != std::string::npos;
}

Pipeline::Pipeline(storage::Storage& storage, const project::Config& config,
                   python::Models* functions, TableLookup lookup) {
  try {
    library_ = project::Library::Load(storage, config);
  } catch (const UsageError& error) {
    mistakes_.emplace_back(error.what());
    return;
  }
  const auto exists = [&](const std::string& path) {
    const auto info = storage.Stat(storage::Resolve(config.folder, path));
    return info && (info->is_folder || info->size_bytes > 0);
  };
  for (const std::string& file : project::FindFiles(storage, config, "models", ".sql")) {
    try {
      const std::string text = project::ReadProjectFile(storage, config, file);
      if (auto set = project::TableSet::Find(file, text, library_)) {
        table_sets_.emplace_back(storage, config, library_, std::move(*set), text, lookup);
        continue;
      }
      steps_.push_back(
          MakeStep(project::Model::Parse(file, text, library_, exists), library_.connections));
    } catch (const UsageError& error) {
      mistakes_.emplace_back(error.what());
    }
  }
  for (const std::string& file : project::FindFiles(storage, config, "models", ".py")) {
    if (functions == nullptr || storage::NameOf(file).starts_with('_')) {
      continue;
    }
    try {
      for (project::Model& model : functions->Load(file, library_)) {
        steps_.push_back(MakeStep(std::move(model), library_.connections));
      }
    } catch (const UsageError& error) {
      mistakes_.emplace_back(error.what());
    }
  }
  for (const Step& step : steps_) {
    const auto& source = step.model.source;
    if (lookup != TableLookup::kLastKnown && source && source->Find("table") != nullptr) {
      WarnOfUnmatchedExclusions(config, *source, {source->Find("table")->DottedName()});
    }
  }
  ExpandTableSets(config);
  for (Step& step : steps_) {
    for (auto* uses : {&step.model.facts.tables, &step.model.audit_inputs}) {
      std::ranges::for_each(*uses, std::bind_front(&Pipeline::SpellAsModel, this));
    }
  }
}

Pipeline::Pipeline(project::Library library, const std::string& file, std::string_view text)
    : library_(std::move(library)) {
  steps_.push_back(MakeStep(project::Model::Parse(file, text, library_), library_.connections));
}

void Pipeline::AddOutsideViews(const ViewLookup& lookup) {
  // A name may be that of a model whose file has a mistake.
  for (size_t i = 0; i < steps_.size() && mistakes_.empty(); ++i) {
    for (const engine::TableUse& input : steps_[i].Inputs()) {
      for (const engine::TableName& name : engine::Spellings(input.name)) {
        if (Find(name) != nullptr) {
          break;
        }
        if (engine::IsPathName(name) || engine::NameFault(name) || outside_views_.contains(name)) {
          continue;
        }
        if (const auto& query = outside_views_[name] = lookup(name)) {
          const std::string text = fmt::format("MODEL (name {}); {}", engine::QuoteTable(name),
                                               project::EscapeMacros(*query));
          try {
            steps_.push_back(MakeStep(
                project::Model::Parse("the view " + engine::DisplayName(name), text, library_),
                library_.connections));
          } catch (const UsageError& error) {
            mistakes_.emplace_back(error.what());
          }
          break;
        }
      }
    }
    for (auto* uses : {&steps_[i].model.facts.tables, &steps_[i].model.audit_inputs}) {
      std::ranges::for_each(*uses, std::bind_front(&Pipeline::SpellAsModel, this));
    }
  }
}

// A model that has a file of its own takes the place of one from a set.
void Pipeline::ExpandTableSets(const project::Config& config) {
  const auto own_count = std::ssize(steps_);
  const auto is_taken = [&](const engine::TableName& name) {
    const Step* step = Find(name);
    return step != nullptr && (step - steps_.data() < own_count ||
                               Join(name, ".").find("{table}") != std::string::npos);
  };
  for (ExpandedSet& set : table_sets_) {
    try {
      std::ranges::move(set.MakeSteps(config, library_, is_taken), std::back_inserter(steps_));
    } catch (const UsageError& error) {
      mistakes_.emplace_back(error.what());
    }
  }
}

void Pipeline::SpellAsModel(engine::TableUse& use) const {
  for (const engine::TableName& spelling : engine::Spellings(use.name)) {
    if (Find(spelling) != nullptr) {
      use.name = spelling;
      return;
    }
  }
}

const Step* Pipeline::Find(const engine::TableName& name) const {
  const auto found = std::ranges::find_if(steps_, [&](const Step& step) {
    return std::ranges::equal(step.model.name, name, EqualsIgnoreCase);
  });
  return found == steps_.end() ? nullptr : &*found;
}

void Pipeline::LeaveOut(const engine::TableName& model) {
  if (const Step* step = Find(model)) {
    steps_.erase(steps_.begin() + (step - steps_.data()));
  }
}

project::Graph Pipeline::Check(const engine::Warehouse& warehouse) const {
  if (!mistakes_.empty()) {
    throw UsageError("{}", Join(mistakes_, "\n"));
  }
  std::vector<project::Graph::Node> nodes;
  nodes.reserve(steps_.size());
  for (const Step& step : steps_) {
    nodes.push_back({&step.model, step.Inputs()});
  }
  project::Graph graph(nodes);
  for (const Step& step : steps_) {
    const std::string& file = step.model.place.file;
    for (const engine::TableUse& input :
         step.source ? step.source->inputs() : std::vector<engine::TableUse>()) {
      if (warehouse.HasView(input.name)) {
        project::Place{file, input.line}.Fail(
            fmt::format("{} is a view, which has no log to follow. Name a stored table.",
                        engine::DisplayName(input.name)));
      }
    }
    // Any other missing table may yet be made by another program, and fails only this model.
    for (const engine::TableUse& input : step.Inputs()) {
      if (graph.Find(input.name) || warehouse.HasView(input.name)) {
        continue;
      }
      std::vector<std::string> others = graph.Names();
      std::erase(others, step.model.DisplayName());
      // raw.orders is no misspelling of main.orders.
      std::erase_if(others, [&](const std::string& other) {
        const std::string schema = Split(other, '.')[0];
        return input.name.size() > 1 && !EqualsIgnoreCase(schema, input.name[0]) &&
               !NearestWord(input.name[0], {schema});
      });
      if (const auto meant = NearestWord(engine::DisplayName(input.name), others);
          meant && !warehouse.HasTable(input.name)) {
        project::Place{file, input.line}.Fail(
            fmt::format("there is no model or table {}. Did you mean {}?",
                        engine::DisplayName(input.name), *meant));
      }
    }
  }
  return graph;
}

std::optional<int64_t> Pipeline::OldestVersionInUse(const engine::Warehouse& warehouse,
                                                    const lake::TablePtr& table) const {
  if (!mistakes_.empty()) {
    throw UsageError(
        "cannot tell what the project's models have yet to read, because of this mistake: {}",
        mistakes_.front());
  }
  std::optional<int64_t> oldest;
  std::optional<std::string> id;
  const auto table_id = [&] { return id ? *id : id.emplace(table->Latest()->metadata().id); };
  for (const Step& step : steps_) {
    if (const auto read = step.VersionRead(warehouse, table, table_id)) {
      oldest = std::min(oldest.value_or(*read), *read);
    }
  }
  return oldest;
}

}  // namespace silt::run
