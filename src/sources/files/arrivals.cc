#include "sources/files/arrivals.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "base/strings.h"
#include "sources/files/relocation.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

class Comparison {
 public:
  Comparison(const Landing& landing, const Ledger& ledger, const ArrivalRules& rules)
      : landing_(landing), ledger_(ledger), rules_(rules) {}

  void Consider(std::string_view path, const storage::FileInfo& info) {
    const LoadedFile* known = ledger_.Find(path);
    if (known != nullptr && known->stamp == info.stamp && known->size_bytes == info.size_bytes) {
      ConsiderCleaning(path, info, *known);
    } else if (info.size_bytes > 0) {
      try {
        Examine(path, info, known);
      } catch (const storage::NotFoundError&) {
        return;
      }
    }
  }

  Arrivals arrivals;

 private:
  bool IsExpired(const LoadedFile& file) const {
    return rules_.options.cleaning != Cleaning::kOff &&
           file.loaded_ms + rules_.options.retention_ms <= rules_.now_ms;
  }

  void ConsiderCleaning(std::string_view path, const storage::FileInfo& info,
                        const LoadedFile& known) {
    if (IsExpired(known) && (known.flags & LoadedFile::kUnreadable) == 0) {
      arrivals.to_clean.push_back({std::string(path), info});
    }
  }

  void Examine(std::string_view path, const storage::FileInfo& info, const LoadedFile* known) {
    const bool starts_alike = known != nullptr && StartsAs(path, info, *known);
    if (starts_alike && info.size_bytes == known->size_bytes) {
      Record(path, info, *known);
      ConsiderCleaning(path, info, *known);
      return;
    }
    const Format format = FormatOf(path);
    const bool has_grown =
        starts_alike && format != Format::kParquet && (known->flags & LoadedFile::kIgnored) == 0;
    // A file that could not be read left no rows, and one that was cleaned away has freed its name.
    if (known == nullptr || (known->flags & LoadedFile::kUnreadable) != 0 ||
        (!has_grown && IsExpired(*known))) {
      arrivals.to_load.push_back({std::string(path), info, format});
    } else if (has_grown && !rules_.consumer.needs_whole_batches() && !LastLineGrew(path, *known)) {
      arrivals.to_load.push_back(
          {std::string(path), info, format, known->lines, known->size_bytes, known->digest});
    } else {
      HandleRewritten({std::string(path), info, format}, *known, has_grown);
    }
  }

  bool StartsAs(std::string_view path, const storage::FileInfo& info,
                const LoadedFile& known) const {
    return info.size_bytes >= known.size_bytes &&
           landing_.Hash(path, known.size_bytes) == known.digest;
  }

  bool LastLineGrew(std::string_view path, const LoadedFile& known) const {
    if ((known.flags & LoadedFile::kEndsOpen) == 0) {
      return false;
    }
    const std::string next =
        landing_.storage.Open(landing_.Locate(path))->ReadString(known.size_bytes, 1);
    return next != "\n" && next != "\r";
  }

  // A line that was cut short may have given a wrong key, which loading it again would not mend.
  void HandleRewritten(InputFile file, LoadedFile known, bool last_line_grew) {
    if (rules_.options.on_change == OnChange::kIgnore) {
      known.digest = landing_.Hash(file.path, file.info.size_bytes);
      known.flags |= LoadedFile::kIgnored;
      arrivals.must_be_recorded = true;
      Record(file.path, file.info, known);
    } else if (rules_.options.on_change || rules_.consumer.needs_whole_batches() ||
               (rules_.consumer.is_keyed && !rules_.consumer.adds_up && !last_line_grew)) {
      arrivals.to_load.push_back(std::move(file));
    } else {
      throw Error(
          "{} {}. Set on_change reload to load all of it again, earlier rows too, or on_change "
          "ignore to pass over "
          "it, or rebuild the model with --full-refresh.",
          landing_.Show(file.path),
          last_line_grew
              ? "was loaded while its last line was half written, and that line has grown since"
              : "was rewritten after it was loaded, and loading it again could repeat rows");
    }
  }

  void Record(std::string_view path, const storage::FileInfo& info, LoadedFile file) {
    file.size_bytes = info.size_bytes;
    file.stamp = info.stamp;
    arrivals.rechecked.emplace_back(path, file);
    arrivals.rechecked_bytes += info.size_bytes;
  }

  Format FormatOf(std::string_view path) const {
    const auto format =
        rules_.options.format ? rules_.options.format : FormatOfName(storage::NameOf(path));
    if (!format) {
      throw Error(
          "the name of {} does not tell its format. Set the option format, or narrow the path "
          "with a pattern such as '*.json'.",
          landing_.Show(path));
    }
    if (rules_.options.envelope && format != Format::kJson && format != Format::kAvro) {
      throw Error(
          "{} is neither JSON nor Avro, so it holds no Debezium events. Set format, or narrow the "
          "path.",
          landing_.Show(path));
    }
    return *format;
  }

  const Landing& landing_;
  const Ledger& ledger_;
  const ArrivalRules& rules_;
};

}  // namespace

bool IsFinishedName(std::string_view name) {
  const auto ends_with = [&](std::string_view ending) {
    return name.size() >= ending.size() &&
           EqualsIgnoreCase(name.substr(name.size() - ending.size()), ending);
  };
  return !name.starts_with('.') && !name.starts_with('_') && !ends_with(".tmp") &&
         !ends_with(".part");
}

Arrivals FindArrivals(const Landing& landing, const storage::Pattern& pattern, Ledger& ledger,
                      const ArrivalRules& rules) {
  Comparison comparison(landing, ledger, rules);
  std::vector<InputFile> strangers;
  pattern.Find(IsFinishedName, [&](std::string_view path, const storage::FileInfo& info) {
    if (ledger.has_set_aside() && info.size_bytes > 0 && ledger.Find(path) == nullptr) {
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
  std::ranges::sort(comparison.arrivals.to_load, [](const InputFile& a, const InputFile& b) {
    // By number within names, so that 9.json comes before 10.json.
    return a.info.modified_ns != b.info.modified_ns
               ? a.info.modified_ns < b.info.modified_ns
               : strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  });
  return std::move(comparison.arrivals);
}

int64_t CleanAway(const Landing& landing, const Options& options,
                  const std::vector<InputFile>& files) {
  int64_t count = 0;
  for (const InputFile& file : files) {
    const std::string location = landing.Locate(file.path);
    try {
      const auto now = landing.storage.Stat(location);
      if (!now || now->stamp != file.info.stamp || now->size_bytes != file.info.size_bytes) {
        continue;
      }
      if (options.cleaning == Cleaning::kDelete) {
        landing.storage.Remove(location);
      } else {
        const std::string target = storage::JoinPath(
            storage::Resolve(landing.project_folder, options.archive_path), file.path);
        for (int copy = 1; !landing.storage.MoveIfAbsent(
                 location, copy == 1 ? target : fmt::format("{}.{}", target, copy));) {
          ++copy;
        }
      }
      ++count;
    } catch (const storage::StorageError& error) {
      Warn(fmt::format("a loaded file could not be cleaned away: {}", error.what()));
    }
  }
  return count;
}

}  // namespace silt::sources::files
