#include "sources/databases/gtid_set.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace silt::sources::databases {

GtidSet::GtidSet(std::string_view text) {
  for (const std::string& entry : Split(Lower(text), ',')) {
    const std::vector<std::string> parts = Split(Trim(entry), ':');
    std::string source = parts.empty() ? "" : parts[0];
    for (size_t i = 1; i < parts.size(); ++i) {
      if (!parts[i].empty() && !IsDigit(parts[i][0])) {
        source = parts[0] + ":" + parts[i];
        continue;
      }
      const size_t dash = parts[i].find('-');
      const auto first = ParseInteger(parts[i].substr(0, dash));
      const auto last = ParseInteger(parts[i].substr(dash + 1));
      if (!first || !last || *first < 1 || *last < *first) {
        throw Error("the set of GTIDs {} is malformed", Excerpt(entry));
      }
      Add(source, *first, *last);
    }
  }
}

std::string GtidSet::Text() const {
  std::vector<std::string> entries;
  for (const auto& [source, ranges] : ranges_) {
    std::string& entry = entries.emplace_back(source);
    for (const auto& [first, last] : ranges) {
      entry += fmt::format(":{}-{}", first, last);
    }
  }
  return Join(entries, ",");
}

void GtidSet::Add(const std::string& source, int64_t first, int64_t last) {
  std::map<int64_t, int64_t>& ranges = ranges_[source];
  auto range = ranges.upper_bound(first);
  if (range != ranges.begin() && std::prev(range)->second >= first - 1) {
    first = (--range)->first;
  }
  for (; range != ranges.end() && range->first - 1 <= last; range = ranges.erase(range)) {
    last = std::max(last, range->second);
  }
  ranges[first] = last;
}

void GtidSet::Add(const GtidSet& other) {
  for (const auto& [source, ranges] : other.ranges_) {
    for (const auto& [first, last] : ranges) {
      Add(source, first, last);
    }
  }
}

bool GtidSet::Has(const std::string& source, int64_t first, int64_t last) const {
  const auto ranges = ranges_.find(source);
  if (ranges == ranges_.end()) {
    return false;
  }
  const auto next = ranges->second.upper_bound(first);
  return next != ranges->second.begin() && std::prev(next)->second >= last;
}

bool GtidSet::Has(const GtidSet& other) const {
  return std::ranges::all_of(other.ranges_, [this](const auto& entry) {
    return std::ranges::all_of(entry.second, [&](const auto& range) {
      return Has(entry.first, range.first, range.second);
    });
  });
}

bool GtidSet::SharesSource(const GtidSet& other) const {
  return std::ranges::any_of(other.ranges_,
                             [this](const auto& entry) { return ranges_.contains(entry.first); });
}

}  // namespace silt::sources::databases
