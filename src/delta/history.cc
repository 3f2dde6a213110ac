#include "delta/history.h"

#include <algorithm>
#include <ranges>

#include "base/clock.h"
#include "delta/features.h"
#include "delta/properties.h"

namespace silt::delta {

std::map<int64_t, int64_t> CommitTimes(const Snapshot& latest, int64_t first) {
  const Log& log = latest.log();
  const bool in_commit = Supports(latest.protocol(), feature::kInCommitTimestamp) &&
                         Flag(latest.metadata(), property::kInCommitTimestamps);
  const int64_t in_commit_from = Number(latest.metadata(), property::kInCommitTimestampsFrom);
  std::map<int64_t, int64_t> times;
  const auto wants = [&](std::string_view name, bool is_folder) {
    const int64_t version = VersionOf(name).value_or(-1);
    return !is_folder && version >= first && version <= latest.version() &&
           name == CommitName(version);
  };
  const auto visit = [&](std::string_view name, const storage::FileInfo& info) {
    times[VersionOf(name).value_or(0)] = info.modified_ms();
  };
  log.storage().Walk(log.PathOf(""),
                     {.wants = wants, .visit = visit, .from = VersionPrefix(first)});
  int64_t previous_ms = -1;
  for (auto& [version, time_ms] : times) {
    if (in_commit && version >= in_commit_from) {
      const auto time = Member<int64_t>(log.ReadCommit(version).commit_info, "inCommitTimestamp");
      if (!time) {
        throw Error("the log of {} is damaged: version {} has no inCommitTimestamp", log.root(),
                    version);
      }
      time_ms = previous_ms = *time;
    } else {
      time_ms = previous_ms = std::max(time_ms, previous_ms + 1);
    }
  }
  return times;
}

std::optional<int64_t> TimeOfCommitAfter(const Snapshot& latest, int64_t version) {
  const auto times_ms =
      version < latest.version() ? CommitTimes(latest, version + 1) : std::map<int64_t, int64_t>();
  return times_ms.empty() ? std::nullopt : std::optional(times_ms.begin()->second);
}

int64_t VersionAtOrBefore(const Snapshot& latest, int64_t micros) {
  const auto times = CommitTimes(latest);
  for (const auto& [version, time_ms] : std::views::reverse(times)) {
    if (time_ms * 1000 <= micros) {
      return version;
    }
  }
  throw HistoryGoneError(
      "{} has no version as early as {} UTC{}", latest.log().root(), FormatIsoTime(micros),
      times.empty() ? "" : ". Its oldest is from " + FormatIsoTime(times.begin()->second * 1000));
}

int64_t VersionAt(const Snapshot& latest, int64_t micros) {
  const int64_t version = VersionAtOrBefore(latest, micros);
  if (version == latest.version()) {
    const int64_t newest_micros = CommitTimes(latest).rbegin()->second * 1000;
    if (micros >= newest_micros + 1000) {
      throw Error(
          "{} UTC is later than the newest commit of {}, which is version {} from {}. Leave AS OF "
          "out to read that.",
          FormatIsoTime(micros), latest.log().root(), version, FormatIsoTime(newest_micros));
    }
  }
  return version;
}

int64_t VersionAtOrAfter(const Snapshot& latest, int64_t micros) {
  const auto times = CommitTimes(latest);
  for (const auto& [version, time_ms] : times) {
    if (time_ms * 1000 < micros) {
      continue;
    }
    if (version > 0 && version == times.begin()->first && time_ms * 1000 > micros) {
      throw HistoryGoneError("the log of {} was cleaned up to version {}, which is later than {}.",
                             latest.log().root(), version, FormatIsoTime(micros));
    }
    return version;
  }
  return latest.version() + 1;
}

}  // namespace silt::delta
