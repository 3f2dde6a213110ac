#include "monitor/size_meter.h"

#include "base/parallel.h"
#include "table/change.h"

namespace silt::monitor {
namespace {

int64_t BytesInFolder(const lake::Table& table) {
  int64_t bytes = 0;
  table.storage().Walk(table.root(),
                       {.wants = [](std::string_view /*path*/, bool /*is_folder*/) { return true; },
                        .visit = [&](std::string_view /*path*/,
                                     const storage::FileInfo& info) { bytes += info.size_bytes; },
                        .follows_links = false});
  return bytes;
}

}  // namespace

void SizeMeter::Update(engine::Session& session, const run::Step& step, Reading& reading) {
  // Files are also deleted without a commit, so even a table at rest is listed again in the end.
  constexpr std::chrono::minutes kLongestRest(5);
  // A table that commits all the time is being listed for at most a hundredth of the time.
  constexpr int kRestPerListing = 100;
  const lake::SnapshotPtr snapshot =
      session.warehouse().Pinned(session.warehouse().TableNamed(step.model.name));
  if (!snapshot) {
    reading = {};
    return;
  }
  const bool is_first = !reading.size;
  TableSize& size = is_first ? reading.size.emplace() : *reading.size;
  const std::string& commit = snapshot->commit_digest();
  if (is_first || commit != reading.counted_commit) {
    size.rows = table::CountLiveRows(session, engine::ScanSpec::Of(snapshot));
    size.live_bytes = 0;
    for (const schema::DataFile& file : snapshot->files()) {
      size.live_bytes += file.size_bytes;
    }
    reading.counted_commit = commit;
  }
  const Clock::time_point start = Clock::now();
  const Clock::duration rest = start - reading.listed_at;
  if (is_first || (rest >= kRestPerListing * reading.listing_took &&
                   (commit != reading.listed_commit || rest >= kLongestRest))) {
    size.total_bytes = BytesInFolder(*snapshot->table());
    reading.listed_commit = commit;
    reading.listed_at = Clock::now();
    reading.listing_took = reading.listed_at - start;
  }
}

std::map<std::string, TableSize> SizeMeter::Measure(const run::Workspace& workspace,
                                                    const std::vector<const run::Step*>& steps,
                                                    const std::stop_token& stop) {
  std::map<std::string, Reading> wanted;
  for (const run::Step* step : steps) {
    wanted[step->model.DisplayName()] = readings_[step->model.DisplayName()];
  }
  readings_ = std::move(wanted);
  ForEachAtOnce(steps.size(), [&](size_t i) {
    Reading& reading = readings_.at(steps[i]->model.DisplayName());
    if (steps[i]->is_view() || stop.stop_requested()) {
      reading = {};
      return;
    }
    try {
      Update(workspace.Fork()->session(), *steps[i], reading);
    } catch (const Error&) {
      reading = {};  // The model's status, or its next run, says what is wrong with the table.
    }
  });
  std::map<std::string, TableSize> sizes;
  for (const auto& [model, reading] : readings_) {
    if (reading.size) {
      sizes[model] = *reading.size;
    }
  }
  return sizes;
}

void SizeMeter::AddTo(const run::Workspace& workspace, std::vector<ModelStatus>& models) {
  std::vector<const run::Step*> steps;
  std::ranges::transform(models, std::back_inserter(steps), &ModelStatus::step);
  const std::map<std::string, TableSize> sizes = Measure(workspace, steps);
  for (ModelStatus& status : models) {
    if (const auto found = sizes.find(status.model); found != sizes.end()) {
      status.size = found->second;
    }
  }
}

}  // namespace silt::monitor
