#pragma once

#include <optional>
#include <string>

#include "run/workspace.h"

// How a model learns that rows which it has already used were written again. Each progress record
// lists the ranges of time that the model's batches wrote, and how far it has seen its inputs'
// lists. So a backfill or a rebuild reaches every dependant, however the runs are cut short or
// selected.
namespace silt::run {

// What the models upstream have done since a progress record was written.
struct UpstreamChanges {
  TimeRanges rewritten;
  std::string writer;  // Of some of those ranges.
  // The name of one that was rebuilt or rewound, and of one that a backfill has reached.
  std::optional<std::string> rebuilt;
  std::optional<std::string> restated;
  // For a model that cannot write an interval twice: those that any model above it has yet to
  // write.
  TimeRanges unfinished;
  Json seen;
};

// A model with a source follows only the tables of that.
UpstreamChanges LookUpstream(Workspace& workspace, const Step& step,
                             const table::Progress& progress);

// Whether `progress` has taken in all that the model of this name had written again by the record
// `upstream`. The second has it count as taken in.
bool HasSeen(const table::Progress& progress, const std::string& name,
             const table::Progress& upstream);
void MarkAsSeen(table::Progress& progress, const std::string& name,
                const table::Progress& upstream);
// The ranges of time that the record's model has written since this batch.
TimeRanges WrittenSince(const table::Progress& progress, int64_t batch);

// Records in `next` that the news has been taken in, and that its batch wrote `written`.
void TellDownstream(const UpstreamChanges& upstream_changes, int64_t batch,
                    const TimeRanges& written, bool is_restatement, table::Progress& next);

}  // namespace silt::run
