#include "storage/pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <climits>
#include <span>

#include "base/hash.h"
#include "base/strings.h"
#include "storage/path.h"

namespace silt::storage {
namespace {

using Parts = std::span<const std::string>;

std::vector<std::string> ExpandBraces(const std::string& pattern) {
  const size_t close = pattern.find('}');
  const size_t open = close == std::string::npos ? close : pattern.rfind('{', close);
  if (open == std::string::npos) {
    return {pattern};
  }
  std::vector<std::string> patterns;
  for (const std::string& choice : Split(pattern.substr(open + 1, close - open - 1), ',')) {
    std::ranges::move(ExpandBraces(pattern.substr(0, open) + choice + pattern.substr(close + 1)),
                      std::back_inserter(patterns));
  }
  return patterns;
}

// What follows the first dot matches in any letter case, since *.csv is meant for ORDERS.CSV too.
bool MatchesName(const std::string& pattern, const std::string& name) {
  if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) {
    return true;
  }
  const size_t dot = pattern.find('.');
  return dot != std::string::npos && fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0 &&
         fnmatch((pattern.substr(0, dot) + ".*").c_str(), name.c_str(), 0) == 0;
}

// For a folder: whether anything below it could match.
bool Matches(Parts pattern, Parts path, bool is_folder) {
  if (pattern.empty() || path.empty()) {
    return pattern.empty() || is_folder;
  }
  if (pattern[0] == "**") {
    return Matches(pattern.subspan(1), path, is_folder) ||
           Matches(pattern, path.subspan(1), is_folder);
  }
  return MatchesName(pattern[0], path[0]) &&
         Matches(pattern.subspan(1), path.subspan(1), is_folder);
}

}  // namespace

Pattern::Pattern(Storage& storage, const std::string& base_folder, std::string_view pattern,
                 std::string_view ignored_prefix)
    : storage_(storage),
      root_(Resolve(base_folder, pattern)),
      ignored_prefix_(IsUrl(root_) ? "" : ignored_prefix) {
  const size_t wildcard = pattern.find_first_of("*?[{");
  if (wildcard != std::string_view::npos && (IsUrl(root_) || !storage.Stat(root_))) {
    is_known_ = true;
    const size_t start = pattern.rfind('/', wildcard) + 1;
    root_ = Resolve(base_folder, pattern.substr(0, start));
    for (const std::string& choice : ExpandBraces(std::string(pattern.substr(start)))) {
      std::erase(choices_.emplace_back(Split(choice, '/')), "");
    }
  }
}

bool Pattern::FindFile(const std::string& path, const Visitor& visit) const {
  const auto find = [&](const std::string& location) {
    const auto info = storage_.Stat(location);
    if (info && !info->is_folder) {
      visit(NameOf(location), *info);
    }
    return info && !info->is_folder;
  };
  const std::string prefixed = ignored_prefix_ + std::string(NameOf(path));
  const bool is_prefixed = !ignored_prefix_.empty() && prefixed.size() <= NAME_MAX &&
                           find(JoinPath(ParentOf(path), prefixed));
  return find(path) || is_prefixed;
}

void Pattern::LookAtPath() const {
  if (!std::exchange(is_known_, true) &&
      FindFile(root_, [](std::string_view /*name*/, const FileInfo& /*info*/) {})) {
    single_file_ = NameOf(root_);
    root_ = ParentOf(root_);
  }
}

const std::string& Pattern::root() const {
  LookAtPath();
  return root_;
}

void Pattern::Find(const NameTest& admits, const Visitor& visit) const {
  if (!single_file_.empty()) {
    FindFile(JoinPath(root_, single_file_), visit);
    return;
  }
  // A name with a dot is more likely a file's. Trying the likelier first saves a request.
  const bool seems_file = NameOf(root_).find('.') != std::string_view::npos;
  const auto visit_file = [&] { return !is_known_ && FindFile(root_, visit); };
  if (seems_file && visit_file()) {
    return;
  }
  bool is_folder_seen = false;
  const auto wants = [&](std::string_view path, bool is_folder) {
    is_folder_seen = true;
    std::string plain;
    if (!is_folder && !ignored_prefix_.empty() && NameOf(path).starts_with(ignored_prefix_)) {
      plain = std::string(path).erase(path.size() - NameOf(path).size(), ignored_prefix_.size());
      path = plain;
    }
    return (choices_.empty() ||
            std::ranges::any_of(choices_,
                                [&, parts = Split(path, '/')](const auto& choice) {
                                  return Matches(choice, parts, is_folder);
                                })) &&
           admits(NameOf(path));
  };
  storage_.Walk(root_, {.wants = wants, .visit = visit});
  if (!seems_file && !is_folder_seen) {
    visit_file();
  }
}

bool Pattern::Covers(const std::string& folder, const NameTest& admits) const {
  const std::string path = folder == root() ? "" : Relative(root_, folder);
  if (!single_file_.empty() || path == folder) {
    return false;
  }
  std::vector<std::string> parts = Split(path, '/');
  std::erase(parts, "");
  // A pattern that picks files by name can leave the folder's alone.
  const auto takes_all = [&](const auto& choice) { return Matches(choice, parts, false); };
  return std::ranges::all_of(parts, admits) &&
         (choices_.empty() || std::ranges::any_of(choices_, takes_all));
}

std::string Pattern::Fingerprint(const NameTest& admits) const {
  // A sum, since the files come in no order.
  Digest sum;
  Find(admits, [&](std::string_view path, const FileInfo& info) {
    const Digest digest = HashBytes(fmt::format("{} {} {}", info.size_bytes, info.stamp, path));
    sum.low += digest.low;
    sum.high += digest.high;
  });
  return sum.Hex();
}

}  // namespace silt::storage
