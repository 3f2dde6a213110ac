#include "sources/files/relocation.h"

#include "storage/path.h"

namespace silt::sources::files {
namespace {

std::string FolderDigest(const Landing& landing, std::string_view folder) {
  const std::string& project = landing.project_folder;
  return HashBytes(folder == project ? "." : storage::Relative(project, folder)).Hex();
}

// The path, and what is left of it as it loses the folders at its start.
std::vector<std::string_view> EndingsOf(std::string_view path) {
  std::vector<std::string_view> endings = {path};
  for (size_t at = path.find('/'); at != std::string::npos; at = path.find('/', at + 1)) {
    endings.push_back(path.substr(at + 1));
  }
  return endings;
}

// Gives the entries that were set aside to the files that are there now, each to one at most.
class Heirs {
 public:
  Heirs(const Landing& landing, const Ledger& ledger, const std::vector<InputFile>& files,
        bool takes_any_name)
      : landing_(landing), ledger_(ledger), takes_any_name_(takes_any_name) {
    for (const auto& [name, file] : ledger.all()) {
      if (name.starts_with('.') && !IsPassedOn(name)) {
        by_size_.emplace(file.size_bytes, name);
        const std::vector<std::string_view> endings = EndingsOf(name);
        for (size_t i = 1; i < endings.size(); ++i) {
          (i == 1 ? by_path_ : by_ending_).emplace(endings[i], name);
        }
      }
    }
    for (const InputFile& file : files) {
      if (const std::string_view name = InPlace(file); !name.empty()) {
        reserved_.emplace(name, file.path);
      }
    }
  }

  // False if `name` is empty.
  bool Give(std::string_view name, const InputFile& file) {
    if (!name.empty()) {
      given_.emplace(name, InPlace(file) == name);
      entries_.emplace_back(file.path, *ledger_.Find(name)).second.flags &= ~LoadedFile::kPassedOn;
    }
    return !name.empty();
  }

  // The latest entry of a file in this one's place.
  std::string_view InPlace(const InputFile& file) const {
    const std::string location = landing_.Locate(file.path);
    std::string_view found;
    std::tuple<bool, int64_t, int64_t> latest{false, INT64_MIN, 0};
    for (size_t slash = location.find('/'); slash != std::string::npos;
         slash = location.find('/', slash + 1)) {
      const auto entry = ledger_.all().find(fmt::format(
          ".{}{}", FolderDigest(landing_, location.substr(0, std::max<size_t>(slash, 1))),
          location.substr(slash)));
      if (entry == ledger_.all().end()) {
        continue;
      }
      const auto& [name, loaded] = *entry;
      if (const std::tuple age(!IsPassedOn(name), loaded.loaded_ms, loaded.size_bytes);
          age > latest) {
        latest = age;
        found = name;
      }
    }
    return found;
  }

  std::string_view Unchanged(const InputFile& file) const {
    const std::string_view name = InPlace(file);
    const LoadedFile* loaded = ledger_.Find(name);
    return loaded != nullptr && !IsPassedOn(name) && loaded->size_bytes == file.info.size_bytes &&
                   (loaded->stamp == file.info.stamp || StartsAs(file, *loaded))
               ? name
               : "";
  }

  std::string_view WithSameBytes(const InputFile& file) const {
    std::optional<Digest> digest;
    const auto [first, last] = by_size_.equal_range(file.info.size_bytes);
    for (auto entry = first; takes_any_name_ && entry != last; ++entry) {
      digest = digest ? digest : landing_.Hash(file.path, file.info.size_bytes);
      if (ledger_.Find(entry->second)->digest == digest && IsFreeFor(entry->second, file)) {
        return entry->second;
      }
    }
    return {};
  }

  std::string_view WithSameStart(const InputFile& file) const {
    std::string_view found;
    // What was loaded of the file in this place is not loaded again for a shorter likeness.
    const LoadedFile* own = ledger_.Find(InPlace(file));
    int64_t least_bytes = own != nullptr && StartsAs(file, *own) ? own->size_bytes : 0;
    for (const std::string_view name : NamedAlike(file)) {
      const LoadedFile& loaded = *ledger_.Find(name);
      if (IsFreeFor(name, file) && loaded.size_bytes >= least_bytes && StartsAs(file, loaded)) {
        found = name;
        least_bytes = loaded.size_bytes + 1;
      }
    }
    return found;
  }

  // A file that has moved away has freed its place.
  std::string_view Changed(const InputFile& file) const {
    const std::string_view name = InPlace(file);
    return name.empty() || !IsPassedOn(name) || StartsAs(file, *ledger_.Find(name)) ? name : "";
  }

  bool has_given() const { return !given_.empty(); }

  // An entry that has gone to another place stays too, since the file may have been copied.
  Ledger::Entries Finish() {
    for (const auto& [name, file] : ledger_.all()) {
      const auto given = given_.find(name);
      if (given == given_.end() || !given->second) {
        entries_.emplace_back(name, file).second.flags |=
            given == given_.end() ? 0 : LoadedFile::kPassedOn;
      }
    }
    return std::move(entries_);
  }

 private:
  // Those whose path may have gained or lost folders at its start.
  std::vector<std::string_view> NamedAlike(const InputFile& file) const {
    std::vector<std::string_view> names;
    const auto add = [&](const auto& index, std::string_view path) {
      for (auto [entry, last] = index.equal_range(path); entry != last; ++entry) {
        names.push_back(entry->second);
      }
    };
    add(by_ending_, file.path);
    for (const std::string_view ending : EndingsOf(file.path)) {
      add(by_path_, ending);
    }
    return names;
  }

  bool IsPassedOn(std::string_view name) const { return ledger_.Find(name)->is_passed_on(); }

  bool IsFreeFor(std::string_view name, const InputFile& file) const {
    const auto reserved = reserved_.find(name);
    return !given_.contains(name) && (reserved == reserved_.end() || reserved->second == file.path);
  }

  bool StartsAs(const InputFile& file, const LoadedFile& loaded) const {
    return loaded.size_bytes <= file.info.size_bytes &&
           landing_.Hash(file.path, loaded.size_bytes) == loaded.digest;
  }

  const Landing& landing_;
  const Ledger& ledger_;
  bool takes_any_name_;
  std::unordered_multimap<int64_t, std::string_view> by_size_;
  std::unordered_multimap<std::string_view, std::string_view> by_path_;
  std::unordered_multimap<std::string_view, std::string_view> by_ending_;
  // For the file in the entry's place.
  std::unordered_map<std::string_view, std::string> reserved_;
  // And whether to that file.
  std::unordered_map<std::string_view, bool> given_;
  Ledger::Entries entries_;
};

}  // namespace

std::string RootDigest(const Landing& landing) {
  return FolderDigest(landing, landing.root);
}

void SetEntriesAside(std::string_view old_root, Ledger& ledger) {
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
}

bool Inherit(const Landing& landing, std::vector<InputFile> files, bool takes_any_name,
             Ledger& ledger) {
  if (files.empty()) {
    return false;
  }
  Heirs heirs(landing, ledger, files, takes_any_name);
  for (const auto find :
       {&Heirs::Unchanged, &Heirs::WithSameBytes, &Heirs::WithSameStart, &Heirs::Changed}) {
    std::erase_if(files, [&](const InputFile& file) {
      try {
        return heirs.Give((heirs.*find)(file), file);
      } catch (const storage::NotFoundError&) {
        return true;
      }
    });
  }
  if (heirs.has_given()) {
    ledger.Replace(heirs.Finish());
  }
  return heirs.has_given();
}

}  // namespace silt::sources::files
