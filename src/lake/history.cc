#include "lake/history.h"

#include <ranges>

#include "base/clock.h"

namespace silt::lake {

std::optional<int64_t> TimeOfCommitAfter(const Snapshot& latest, int64_t version) {
  const auto times_ms =
      version < latest.version() ? latest.CommitTimes(version + 1) : std::map<int64_t, int64_t>();
  return times_ms.empty() ? std::nullopt : std::optional(times_ms.begin()->second);
}

int64_t VersionAtOrBefore(const Snapshot& latest, int64_t micros) {
  const auto times = latest.CommitTimes(0);
  for (const auto& [version, time_ms] : std::views::reverse(times)) {
    if (time_ms * 1000 <= micros) {
      return version;
    }
  }
  throw HistoryGoneError(
      "{} has no version as early as {} UTC{}", latest.table()->root(), FormatIsoTime(micros),
      times.empty() ? "" : ". Its oldest is from " + FormatIsoTime(times.begin()->second * 1000));
}

int64_t VersionAt(const Snapshot& latest, int64_t micros) {
  const int64_t version = VersionAtOrBefore(latest, micros);
  if (version == latest.version()) {
    const int64_t newest_micros = latest.CommitTimes(0).rbegin()->second * 1000;
    if (micros >= newest_micros + 1000) {
      throw Error(
          "{} UTC is later than the newest commit of {}, which is version {} from {}. Leave AS OF "
          "out to read that.",
          FormatIsoTime(micros), latest.table()->root(), version, FormatIsoTime(newest_micros));
    }
  }
  return version;
}

int64_t VersionAtOrAfter(const Snapshot& latest, int64_t micros) {
  const auto times = latest.CommitTimes(0);
  for (const auto& [version, time_ms] : times) {
    if (time_ms * 1000 < micros) {
      continue;
    }
    if (version > 0 && version == times.begin()->first && time_ms * 1000 > micros) {
      throw HistoryGoneError("the log of {} was cleaned up to version {}, which is later than {}.",
                             latest.table()->root(), version, FormatIsoTime(micros));
    }
    return version;
  }
  return latest.version() + 1;
}

bool ChangesRowsOrColumns(const Table& table, int64_t earlier, int64_t later) {
  const Commit commit = table.ReadCommit(later);
  return commit.ChangesData() ||
         (commit.metadata && schema::SchemaToJson(commit.metadata().schema) !=
                                 schema::SchemaToJson(table.At(earlier)->schema()));
}

int64_t LastVersionWithSameRows(const Snapshot& latest, int64_t version) {
  try {
    for (const int64_t next : latest.table()->VersionsBetween(version + 1, latest.version())) {
      if (ChangesRowsOrColumns(*latest.table(), version, next)) {
        break;
      }
      version = next;
    }
    return version;
  } catch (const HistoryGoneError&) {
    return version;
  }
}

}  // namespace silt::lake
