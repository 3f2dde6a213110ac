#include "sources/files/arrivals.h"

#include <algorithm>
#include <cstring>

#include "base/strings.h"
#include "sources/files/cleaning.h"
#include "sources/files/file_names.h"
#include "sources/files/moves.h"
#include "sources/files/relocation.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

Format FormatAt(const Landing& landing, std::string_view path, const Options& options) {
  try {
    return FormatOf(storage::NameOf(path), options);
  } catch (const FileError& error) {
    throw Error("{} cannot be read: {}.", landing.Show(path), error.what());
  }
}

class Comparison {
 public:
  Comparison(const Landing& landing, const Ledger& ledger, const ArrivalRules& rules)
      : landing_(landing),
        ledger_(ledger),
        rules_(rules),
        takes_no_side_files_(
            !IsSideName(ReplaceAll(storage::NameOf(rules.options.path), "*", ""))) {}

  // Settles a file that is as the ledger has it, and keeps any other for Finish.
  void Consider(std::string_view path, const storage::FileInfo& info) {
    const LoadedFile* known = KnownAs(path, info);
    if (known != nullptr && known->stamp == info.stamp && known->size_bytes == info.size_bytes) {
      Keep(path, info, *known, false);
    } else if (info.size_bytes > 0) {
      changed_.push_back({std::string(path), info});
    }
  }

  void Finish() {
    moves_ = FindMoves(landing_, ledger_, changed_);
    arrivals.rechecked.insert(arrivals.rechecked.end(), moves_.begin(), moves_.end());
    arrivals.must_be_recorded |= !moves_.empty();
    for (const InputFile& file : changed_) {
      try {
        Examine(file.path, file.info, KnownAs(file.path, file.info));
      } catch (const storage::NotFoundError&) {
        continue;
      }
    }
  }

  Arrivals arrivals;

 private:
  // A file that has moved away, or was cleaned away, has freed its name.
  const LoadedFile* KnownAs(std::string_view path, const storage::FileInfo& info) const {
    const auto moved = moves_.find(path);
    const LoadedFile* known = moved != moves_.end() ? &moved->second : ledger_.Find(path);
    if (known == nullptr || known->is_passed_on()) {
      return nullptr;
    }
    // An entry without marks does not say whether its file was cleaned away. That is sure only if
    // there is no retention time.
    const bool is_later = known->is_identified()
                              ? (known->flags & LoadedFile::kCleaned) != 0 && !known->Is(info)
                              : IsExpired(*known) && rules_.options.retention_ms == 0 &&
                                    known->stamp != info.stamp &&
                                    info.modified_ms() > known->loaded_ms;
    return is_later ? nullptr : known;
  }

  bool IsExpired(const LoadedFile& file) const {
    return rules_.options.cleaning != Cleaning::kOff &&
           file.loaded_ms + rules_.options.retention_ms <= rules_.now_ms;
  }

  // For a file that brings nothing. It is cleaned away only once the ledger says so.
  void Keep(std::string_view path, const storage::FileInfo& info, LoadedFile known, bool was_read) {
    const bool is_due = IsExpired(known) && (known.flags & LoadedFile::kUnreadable) == 0;
    const bool is_newly_due = is_due && (known.flags & LoadedFile::kCleaned) == 0;
    if (is_due) {
      arrivals.to_clean.push_back({std::string(path), info});
    }
    if (was_read || is_newly_due || !known.is_identified()) {
      known.flags = (known.flags & ~LoadedFile::kCleaned) | (is_due ? LoadedFile::kCleaned : 0);
      Record(path, info, known);
      arrivals.rechecked_bytes += was_read ? info.size_bytes : 0;
      arrivals.must_be_recorded |= is_newly_due;
    }
  }

  void Examine(std::string_view path, const storage::FileInfo& info, const LoadedFile* known) {
    const auto digest = known != nullptr ? landing_.HashIfStartsAs(path, info.size_bytes,
                                                                   known->size_bytes, known->digest)
                                         : std::nullopt;
    const bool starts_alike = digest.has_value();
    if (starts_alike && info.size_bytes == known->size_bytes) {
      Keep(path, info, *known, true);
      return;
    }
    if (known == nullptr && takes_no_side_files_ && IsSideName(storage::NameOf(path))) {
      arrivals.passed_over.emplace(path);
      return;
    }
    const Format format = FormatAt(landing_, path, rules_.options);
    const bool can_grow = format == Format::kJson || format == Format::kCsv ||
                          format == Format::kAvro || format == Format::kText;
    const bool has_grown = starts_alike && can_grow && (known->flags & LoadedFile::kIgnored) == 0;
    const bool is_next_turn = !starts_alike && IsRotatedName(storage::NameOf(path));
    // A file that could not be read left no rows. Cleaning frees a name, and so does rotation.
    if (known == nullptr || is_next_turn || (known->flags & LoadedFile::kUnreadable) != 0 ||
        (!has_grown && IsExpired(*known))) {
      arrivals.to_load.push_back({std::string(path), info, format});
    } else if (has_grown && !rules_.consumer.kind.needs_whole_batches() &&
               !LastLineGrew(path, *known)) {
      arrivals.to_load.push_back({std::string(path), info, format, known->lines, known->size_bytes,
                                  *digest, (known->flags & LoadedFile::kEndsWhole) != 0});
    } else {
      HandleRewritten({std::string(path), info, format}, *known, has_grown);
    }
  }

  bool LastLineGrew(std::string_view path, const LoadedFile& known) const {
    if ((known.flags & LoadedFile::kEndsOpen) == 0) {
      return false;
    }
    const std::string next =
        landing_.storage.Open(landing_.Locate(path))->ReadString(known.size_bytes, 1);
    return next != "\n" && next != "\r";
  }

  // A line that was cut short may have given a wrong key, which loading it again would not undo.
  void HandleRewritten(InputFile file, LoadedFile known, bool last_line_grew) {
    if (rules_.options.on_change == OnChange::kIgnore) {
      known.digest = landing_.Hash(file.path, file.info.size_bytes);
      known.flags |= LoadedFile::kIgnored;
      arrivals.must_be_recorded = true;
      Record(file.path, file.info, known);
    } else if (rules_.options.on_change || rules_.consumer.kind.needs_whole_batches() ||
               (rules_.consumer.kind.is_keyed() && !rules_.consumer.adds_up && !last_line_grew)) {
      arrivals.to_load.push_back(std::move(file));
    } else {
      throw Error(
          "{} {}. Set on_change reload to load all of it again, earlier rows too, or on_change "
          "ignore to pass over it, or rebuild the model with --full-refresh.",
          landing_.Show(file.path),
          last_line_grew
              ? "was loaded while its last line was half written, and that line has grown since"
              : "was rewritten after it was loaded, and loading it again could repeat rows");
    }
  }

  void Record(std::string_view path, const storage::FileInfo& info, LoadedFile file) {
    file.size_bytes = info.size_bytes;
    file.stamp = info.stamp;
    file.Identify(info);
    arrivals.rechecked.emplace_back(path, file);
  }

  const Landing& landing_;
  const Ledger& ledger_;
  const ArrivalRules& rules_;
  bool takes_no_side_files_;  // Unless the path asks for them.
  std::vector<InputFile> changed_;
  std::map<std::string, LoadedFile, std::less<>> moves_;
};

}  // namespace

Arrivals FindArrivals(const Landing& landing, const storage::Pattern& pattern, Ledger& ledger,
                      const ArrivalRules& rules) {
  Comparison comparison(landing, ledger, rules);
  std::vector<InputFile> strangers;
  const auto admits = [&](std::string_view name) {
    const bool is_finished = IsFinishedName(name);
    if (!is_finished && !IsHiddenName(name)) {
      comparison.arrivals.passed_over.emplace(name);
    }
    return is_finished;
  };
  pattern.Find(admits, [&](std::string_view path, const storage::FileInfo& info) {
    if (const auto claimed = ClaimedPath(path); claimed && !storage::IsUrl(landing.root)) {
      comparison.arrivals.claimed.push_back(*claimed);
    } else if (ledger.has_set_aside() && info.size_bytes > 0 && ledger.Find(path) == nullptr) {
      strangers.push_back({std::string(path), info});
    } else {
      comparison.Consider(path, info);
    }
  });
  comparison.arrivals.must_be_recorded |=
      Inherit(landing, strangers, rules.has_new_root, ledger) || rules.has_new_root;
  for (const InputFile& file : strangers) {
    comparison.Consider(file.path, file.info);
  }
  comparison.Finish();
  std::ranges::sort(comparison.arrivals.to_load, [](const InputFile& a, const InputFile& b) {
    // By number within names, so that 9.json comes before 10.json.
    return a.info.modified_ns != b.info.modified_ns
               ? a.info.modified_ns < b.info.modified_ns
               : strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  return std::move(comparison.arrivals);
}

std::vector<InputFile> FindCompanions(const Landing& landing, const Ledger& ledger,
                                      const Options& options,
                                      const std::vector<InputFile>& changed) {
  std::set<int64_t> batches;
  std::set<std::string_view> paths;
  for (const InputFile& file : changed) {
    paths.insert(file.path);
    if (const LoadedFile* loaded = ledger.Find(file.path);
        loaded != nullptr && loaded->has_its_rows()) {
      batches.insert(loaded->loaded_ms);
    }
  }
  std::vector<InputFile> companions;
  for (const auto& [path, loaded] : ledger.all()) {
    if (!batches.contains(loaded.loaded_ms) || paths.contains(path) || path.starts_with('.') ||
        !loaded.has_its_rows()) {
      continue;
    }
    if (const auto info = landing.storage.Stat(landing.Locate(path));
        info && info->size_bytes == loaded.size_bytes) {
      companions.push_back({.path = std::string(path),
                            .info = *info,
                            .format = FormatAt(landing, path, options),
                            .is_companion = true});
    }
  }
  std::ranges::sort(companions, {}, &InputFile::path);
  return companions;
}

}  // namespace silt::sources::files
