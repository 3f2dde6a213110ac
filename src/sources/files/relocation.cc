#include "sources/files/relocation.h"

#include <ranges>
#include <unordered_set>

#include "sources/files/arrivals.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

std::string FolderDigest(const Landing& landing, std::string_view folder) {
  const std::string& project = landing.project_folder;
  return HashBytes(folder == project ? "." : storage::Relative(project, folder)).Hex();
}

bool EndsWithPath(std::string_view path, std::string_view end) {
  return path == end || (path.ends_with(end) && path[path.size() - end.size() - 1] == '/');
}

// Gives the entries that were set aside to the files that are there now, each to one at most.
class Heirs {
 public:
  Heirs(const Landing& landing, const Ledger& ledger) : landing_(landing), ledger_(ledger) {
    for (const auto& [name, file] : ledger.all()) {
      by_size_.emplace(file.size_bytes, name);
      by_file_name_.emplace(storage::NameOf(name), name);
    }
  }

  // False unless `name` is that of an entry.
  bool Give(std::string_view name, const InputFile& file) {
    const auto entry = ledger_.all().find(name);
    if (entry != ledger_.all().end() && given_.insert(entry->first).second) {
      entries_.emplace_back(file.path, entry->second);
    }
    return entry != ledger_.all().end();
  }

  std::string_view WithSameBytes(const InputFile& file) const {
    const auto [first, last] = by_size_.equal_range(file.info.size_bytes);
    const Digest digest = first == last ? Digest() : landing_.Hash(file.path, file.info.size_bytes);
    for (const std::string_view name : std::ranges::subrange(first, last) | std::views::values) {
      // A file whose rewriting was ignored has no digest.
      const Digest& loaded = ledger_.Find(name)->digest;
      if (!given_.contains(name) &&
          (loaded == digest || (loaded == Digest() && IsNamedAlike(name, file)))) {
        return name;
      }
    }
    return {};
  }

  std::string_view WithSameStart(const InputFile& file) const {
    std::string_view found;
    int64_t longest = 0;
    const auto [first, last] = by_file_name_.equal_range(storage::NameOf(file.path));
    for (const std::string_view name : std::ranges::subrange(first, last) | std::views::values) {
      const LoadedFile& loaded = *ledger_.Find(name);
      if (!given_.contains(name) && IsNamedAlike(name, file) && loaded.size_bytes > longest &&
          loaded.size_bytes < file.info.size_bytes &&
          landing_.Hash(file.path, loaded.size_bytes) == loaded.digest) {
        found = name;
        longest = loaded.size_bytes;
      }
    }
    return found;
  }

  Ledger::Entries Finish() {
    for (const auto& [name, file] : ledger_.all()) {
      if (!given_.contains(name)) {
        entries_.emplace_back(name, file);
      }
    }
    return std::move(entries_);
  }

 private:
  // Its path may have gained or lost folders at its start.
  static bool IsNamedAlike(std::string_view name, const InputFile& file) {
    const std::string_view old = name.substr(name.find('/') + 1);
    return EndsWithPath(old, file.path) || EndsWithPath(file.path, old);
  }

  const Landing& landing_;
  const Ledger& ledger_;
  std::unordered_multimap<int64_t, std::string_view> by_size_;
  std::unordered_multimap<std::string_view, std::string_view> by_file_name_;
  std::unordered_set<std::string_view> given_;
  Ledger::Entries entries_;
};

}  // namespace

std::string RootDigest(const Landing& landing) {
  return FolderDigest(landing, landing.root);
}

std::string FindSetAside(const Landing& landing, const Ledger& ledger, std::string_view path) {
  if (!ledger.has_set_aside()) {
    return {};
  }
  const std::string location = landing.Locate(path);
  std::string found;
  std::pair<int64_t, int64_t> latest{INT64_MIN, 0};
  for (size_t slash = location.find('/'); slash != std::string::npos;
       slash = location.find('/', slash + 1)) {
    std::string name =
        fmt::format(".{}{}", FolderDigest(landing, location.substr(0, std::max<size_t>(slash, 1))),
                    location.substr(slash));
    const LoadedFile* file = ledger.Find(name);
    if (file != nullptr && std::pair(file->loaded_ms, file->size_bytes) > latest) {
      latest = {file->loaded_ms, file->size_bytes};
      found = std::move(name);
    }
  }
  return found;
}

void Relocate(const Landing& landing, const storage::Pattern& pattern, std::string_view old_root,
              Ledger& ledger) {
  Ledger::Entries aside;
  for (const bool is_set_aside : {true, false}) {
    for (const auto& [path, file] : ledger.all()) {
      if (path.starts_with('.') == is_set_aside) {
        aside.emplace_back(is_set_aside ? std::string(path) : fmt::format(".{}/{}", old_root, path),
                           file);
      }
    }
  }
  ledger.Replace(aside);

  Heirs heirs(landing, ledger);
  std::vector<InputFile> strangers;
  pattern.Find(IsFinishedName, [&](std::string_view path, const storage::FileInfo& info) {
    InputFile file{std::string(path), info};
    if (!heirs.Give(FindSetAside(landing, ledger, path), file)) {
      strangers.push_back(std::move(file));
    }
  });
  for (const auto find : {&Heirs::WithSameBytes, &Heirs::WithSameStart}) {
    std::erase_if(strangers, [&](const InputFile& file) {
      try {
        return heirs.Give((heirs.*find)(file), file);
      } catch (const storage::NotFoundError&) {
        return true;
      }
    });
  }
  ledger.Replace(heirs.Finish());
}

}  // namespace silt::sources::files
