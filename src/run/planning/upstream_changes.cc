#include "run/planning/upstream_changes.h"

#include "base/strings.h"
#include "run/planning/intervals.h"
#include "run/planning/through_views.h"

namespace silt::run {
namespace {

void CollectParents(const Pipeline& pipeline, const std::vector<engine::TableUse>& inputs,
                    std::set<const Step*>& parents) {
  const auto collect = [&](const engine::TableUse& input) {
    if (const Step* parent = pipeline.Find(input.name); parent != nullptr && !parent->is_view()) {
      parents.insert(parent);
    }
  };
  for (const engine::TableUse& input : inputs) {
    collect(input);
    if (const Step* view = pipeline.Find(input.name); view != nullptr && view->is_view()) {
      ThroughViews(pipeline, *view, [&](const Step& each) {
        std::ranges::for_each(each.model.facts.tables, collect);
        return "";
      });
    }
  }
}

Json PartOf(const table::Progress& progress, const char* name, const Json& fallback) {
  return progress.lineage.is_object() ? progress.lineage.value(name, fallback) : fallback;
}

// Each entry is [batch, ranges], for the batches since the entry before it. Neighbours are merged
// so that entries span more the older they are. A dependant that has seen only a part of one redoes
// a little more than it must, in proportion to its lag.
void Condense(Json& writes) {
  constexpr size_t kMostEntries = 32;
  if (writes.size() <= kMostEntries) {
    return;
  }
  const auto batch = [&](size_t index) { return writes[index][0].get<double>(); };
  const auto harm = [&](size_t index) {
    return (batch(index + 1) - (index == 0 ? 0 : batch(index - 1))) /
           (batch(writes.size() - 1) - batch(index + 1) + 1);
  };
  const size_t best = std::ranges::min(std::views::iota(size_t{0}, writes.size() - 1), {}, harm);
  writes[best + 1][1] = TimeRanges::FromJson(writes[best][1])
                            .Union(TimeRanges::FromJson(writes[best + 1][1]))
                            .ToJson();
  writes.erase(best);
}

void Compare(const std::string& name, const Json& seen, const table::Progress& upstream,
             UpstreamChanges& upstream_changes) {
  if (seen["build_id"] != upstream.build_id) {
    upstream_changes.rebuilt = name;
    upstream_changes.rewritten.Add(kAllTime);
    return;
  }
  if (seen["restatements"] != upstream.restatements) {
    upstream_changes.restated = name;
  }
  if (const TimeRanges written = WrittenSince(upstream, seen["batch"]); !written.empty()) {
    upstream_changes.rewritten = upstream_changes.rewritten.Union(written);
    upstream_changes.writer = name;
  }
}

Json SightOf(const table::Progress& upstream) {
  return {{"build_id", upstream.build_id},
          {"batch", upstream.batch()},
          {"restatements", upstream.restatements}};
}

TimeRanges UnfinishedUpstream(Workspace& workspace, const Step& step) {
  std::set<const Step*> ancestors;
  for (std::vector<const Step*> next = {&step}; !next.empty();) {
    std::set<const Step*> parents;
    CollectParents(workspace.pipeline(), next.back()->Inputs(), parents);
    next.pop_back();
    std::ranges::copy_if(parents, std::back_inserter(next),
                         [&](const Step* parent) { return ancestors.insert(parent).second; });
  }
  TimeRanges unfinished;
  for (const Step* ancestor : ancestors) {
    if (ancestor->uses_intervals()) {
      unfinished =
          unfinished.Union(UnfinishedIntervals(*ancestor, workspace.ProgressOf(*ancestor)));
    }
  }
  return unfinished;
}

}  // namespace

UpstreamChanges LookUpstream(Workspace& workspace, const Step& step,
                             const table::Progress& progress) {
  std::set<const Step*> parents;
  const bool follows_source = step.source && !step.kind->traits().replaces_table();
  CollectParents(workspace.pipeline(),
                 follows_source ? step.source->inputs() : step.model.facts.tables, parents);
  const Json seen = PartOf(progress, "seen", Json::object());
  UpstreamChanges upstream_changes{.seen = Json::object()};
  const project::KindTraits traits = step.kind->traits();
  if (step.uses_intervals() &&
      (traits.redo == project::Redo::kRepeatsRows || traits.keeps_history)) {
    upstream_changes.unfinished = UnfinishedUpstream(workspace, step);
  }
  for (const Step* parent : parents) {
    const table::Progress upstream = workspace.ProgressOf(*parent);
    const std::string name = parent->model.DisplayName();
    if (upstream.id == 0) {
      continue;
    }
    if (seen.contains(Lower(name))) {
      Compare(name, seen[Lower(name)], upstream, upstream_changes);
    }
    upstream_changes.seen[Lower(name)] = SightOf(upstream);
  }
  return upstream_changes;
}

TimeRanges WrittenSince(const table::Progress& progress, int64_t batch) {
  TimeRanges written;
  for (const Json& entry : PartOf(progress, "writes", Json::array())) {
    if (entry[0] > batch) {
      written = written.Union(TimeRanges::FromJson(entry[1]));
    }
  }
  return written;
}

bool HasSeen(const table::Progress& progress, const std::string& name,
             const table::Progress& upstream) {
  UpstreamChanges changes;
  if (const Json seen = PartOf(progress, "seen", Json::object()); seen.contains(Lower(name))) {
    Compare(name, seen[Lower(name)], upstream, changes);
  }
  return !changes.rebuilt && !changes.restated &&
         changes.rewritten.Intersection(ScheduleState::FromJson(progress.schedule).done).empty();
}

void MarkAsSeen(table::Progress& progress, const std::string& name,
                const table::Progress& upstream) {
  if (PartOf(progress, "seen", Json::object()).contains(Lower(name))) {
    progress.lineage["seen"][Lower(name)] = SightOf(upstream);
  }
}

void TellDownstream(const UpstreamChanges& upstream_changes, int64_t batch,
                    const TimeRanges& written, bool is_restatement, table::Progress& next) {
  Json writes = PartOf(next, "writes", Json::array());
  if (!written.empty()) {
    writes.push_back({batch, written.ToJson()});
    Condense(writes);
  }
  next.restatements += is_restatement ? 1 : 0;
  next.lineage = {{"seen", upstream_changes.seen}, {"writes", std::move(writes)}};
}

}  // namespace silt::run
