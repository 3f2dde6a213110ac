#include "delta/log_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/strings.h"

namespace silt::delta {
namespace {

constexpr size_t kVersionDigits = 20;

}  // namespace

std::string VersionPrefix(int64_t version) {
  return fmt::format("{:020}", version);
}

std::string CommitName(int64_t version) {
  return VersionPrefix(version) + ".json";
}

std::string CheckpointName(int64_t version) {
  return VersionPrefix(version) + ".checkpoint.parquet";
}

std::string CompactionName(int64_t first, int64_t last) {
  return fmt::format("{}.{}.compacted.json", VersionPrefix(first), VersionPrefix(last));
}

std::optional<int64_t> VersionOf(std::string_view name) {
  if (name.size() <= kVersionDigits || name[kVersionDigits] != '.' || !IsDigit(name[0])) {
    return std::nullopt;
  }
  return ParseInteger(name.substr(0, kVersionDigits));
}

LogListing LogListing::Of(const std::vector<std::string>& sorted_names) {
  LogListing listing;
  std::map<std::pair<int64_t, int64_t>, std::vector<std::string>> parts_by_version_and_count;
  for (const std::string& name : sorted_names) {
    const auto version = VersionOf(name);
    if (!version) {
      continue;
    }
    const auto words = Split(std::string_view(name).substr(kVersionDigits + 1), '.');
    const bool is_json = words.back() == "json";
    const bool is_parquet = words.back() == "parquet";
    if (words.size() == 1 && is_json) {
      listing.commits.insert(listing.commits.end(), *version);
    } else if (words.size() == 3 && is_json && words[1] == "compacted") {
      if (const auto last = ParseInteger(words[0]); last && *last >= *version) {
        listing.compactions[*version].insert(*last);
      }
    } else if (words[0] != "checkpoint") {
      continue;
    } else if ((words.size() <= 3 && is_parquet) || (words.size() == 3 && is_json)) {
      listing.checkpoints.push_back({*version, {name}});
    } else if (words.size() == 4 && is_parquet) {
      const int64_t count = ParseInteger(words[2]).value_or(0);
      auto& parts = parts_by_version_and_count[{*version, count}];
      parts.push_back(name);
      if (std::cmp_equal(parts.size(), count)) {
        listing.checkpoints.push_back({*version, parts});
      }
    }
  }
  return listing;
}

std::optional<int64_t> LogListing::CompactionNeeded(int64_t first, int64_t limit) const {
  const auto lasts = compactions.find(first);
  if (lasts == compactions.end() || *lasts->second.begin() > limit) {
    return std::nullopt;
  }
  const int64_t last = *std::prev(lasts->second.upper_bound(limit));
  const bool has_all =
      std::distance(commits.lower_bound(first), commits.upper_bound(last)) > last - first;
  return has_all ? std::nullopt : std::optional(last);
}

std::optional<int64_t> LogListing::LatestVersion() const {
  int64_t latest = commits.empty() ? -1 : *commits.rbegin();
  if (!checkpoints.empty()) {
    latest = std::max(latest, checkpoints.back().version);
  }
  for (const auto& [first, lasts] : compactions) {
    latest = std::max(latest, *lasts.rbegin());
  }
  return latest < 0 ? std::nullopt : std::optional(latest);
}

}  // namespace silt::delta
