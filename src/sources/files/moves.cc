#include "sources/files/moves.h"

#include "base/strings.h"
#include "sources/files/byte_stream.h"
#include "sources/files/file_names.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

using Moves = std::map<std::string, LoadedFile, std::less<>>;

bool IsPutAway(std::string_view path) {
  static const std::vector<std::string> kFolders = {"done",   "processed", "archive", "archived",
                                                    "loaded", "completed", "old",     "backup"};
  return std::ranges::any_of(Split(storage::ParentOf(path), '/'),
                             std::bind_front(ContainsIgnoreCase, std::cref(kFolders)));
}

// The paths from which rotation or compression may have made this one, the likeliest first.
std::vector<std::string> EarlierPaths(const std::string& path) {
  const std::string_view name = storage::NameOf(path);
  const std::string_view unpacked = WithoutCompression(name);
  const std::string plain = path.substr(0, path.size() - name.size()).append(PlainName(name));
  const std::string_view suffix =
      unpacked.substr(std::min(PlainName(name).size(), unpacked.size()));
  std::vector<std::string> paths;
  if (unpacked != name && !suffix.empty()) {
    paths.push_back(plain + std::string(suffix));
  }
  constexpr int64_t kMostTurns = 1000;
  for (int64_t turn = ParseInteger(suffix.substr(suffix.empty() ? 0 : 1)).value_or(0) - 1;
       turn > 0 && turn < kMostTurns; --turn) {
    paths.push_back(fmt::format("{}{}{}", plain, suffix[0], turn));
  }
  if (plain != path) {
    paths.push_back(plain);
  }
  return paths;
}

class MoveFinder {
 public:
  MoveFinder(const Landing& landing, const Ledger& ledger, const std::vector<InputFile>& files)
      : landing_(landing), ledger_(ledger) {
    for (const InputFile& file : files) {
      const LoadedFile* own = ledger.Find(file.path);
      if (own == nullptr || own->is_passed_on() || !own->Is(file.info)) {
        unplaced_.push_back(&file);
      }
    }
  }

  Moves Run() {
    if (unplaced_.empty() || ledger_.all().empty()) {
      return {};
    }
    MatchBy([](std::string_view /*path*/, const LoadedFile& file) { return file.inode_mark; },
            [](const InputFile& file, std::string_view /*origin*/, const LoadedFile& loaded) {
              return loaded.Is(file.info);
            });
    // An object that is moved, or a file that is moved to another disk, is a copy.
    const auto named = [](std::string_view path, uint64_t more) {
      return std::hash<std::string_view>()(storage::NameOf(path)) + more;
    };
    MatchBy(
        [&](std::string_view path, const LoadedFile& file) {
          const auto& [low, middle, high] = file.time_mark;
          const int64_t time = low + (256 * (middle + (256 * high)));
          return file.inode_mark == 0 ? 0 : named(path, (file.size_bytes << 24) + time);
        },
        nullptr);
    if (std::ranges::any_of(unplaced_, IsPutAway, &InputFile::path)) {
      MatchBy([&](std::string_view path,
                  const LoadedFile& file) { return named(path, file.size_bytes); },
              [](const InputFile& file, std::string_view origin, const LoadedFile& /*loaded*/) {
                return IsPutAway(file.path) && !IsPutAway(origin);
              });
    }
    for (const InputFile* file : unplaced_) {
      for (const std::string& origin : EarlierPaths(file->path)) {
        Try(*file, origin);
      }
    }
    for (const std::string& origin : origins_) {
      LoadedFile left = *ledger_.Find(origin);
      left.flags |= LoadedFile::kPassedOn;
      moves_.emplace(origin, left);
    }
    return std::move(moves_);
  }

 private:
  using Test = std::function<bool(const InputFile&, std::string_view origin, const LoadedFile&)>;

  // Tries the pairs of a file and an entry that have the same key, unless that is 0.
  template <typename Key>
  void MatchBy(const Key& key_of, const Test& test) {
    std::unordered_multimap<uint64_t, const InputFile*> by_key;
    for (const InputFile* file : unplaced_) {
      LoadedFile marks{.size_bytes = file->info.size_bytes};
      marks.Identify(file->info);
      if (const uint64_t key = key_of(file->path, marks); key != 0) {
        by_key.emplace(key, file);
      }
    }
    if (by_key.empty()) {
      return;
    }
    for (const auto& [origin, loaded] : ledger_.all()) {
      for (auto [pair, last] = by_key.equal_range(key_of(origin, loaded)); pair != last; ++pair) {
        if (!test || test(*pair->second, origin, loaded)) {
          Try(*pair->second, origin);
        }
      }
    }
  }

  void Try(const InputFile& file, std::string_view origin) {
    const LoadedFile* loaded = ledger_.Find(origin);
    if (loaded == nullptr || loaded->is_passed_on() || origin.starts_with('.') ||
        origin == file.path || origins_.contains(origin) || moves_.contains(file.path) ||
        ((loaded->flags & LoadedFile::kCleaned) != 0 && !loaded->Is(file.info))) {
      return;
    }
    try {
      if (HasLeft(origin, *loaded, file) && !KeepsOwnEntry(file, *loaded)) {
        if (const auto entry = TakenOver(file, origin, *loaded)) {
          moves_[file.path] = *entry;
          origins_.emplace(origin);
        }
      }
    } catch (const storage::NotFoundError&) {
      return;
    } catch (const FileError&) {
      return;  // That shows when it is loaded.
    }
  }

  bool StartsAs(std::string_view path, const storage::FileInfo& info,
                const LoadedFile& loaded) const {
    if (info.size_bytes < loaded.size_bytes) {
      return false;
    }
    const std::pair start(std::string(path), loaded.size_bytes);
    if (!digests_.contains(start)) {
      digests_.emplace(start, landing_.Hash(path, loaded.size_bytes));
    }
    return digests_.at(start) == loaded.digest;
  }

  bool HasLeft(std::string_view origin, const LoadedFile& loaded, const InputFile& heir) const {
    const auto [place, is_new] = places_.try_emplace(std::string(origin));
    if (is_new) {
      place->second = landing_.storage.Stat(landing_.Locate(origin));
    }
    const std::optional<storage::FileInfo>& now = place->second;
    if (now && heir.info.inode != 0 && loaded.Is(heir.info)) {
      return !loaded.Is(*now);
    }
    return !now || (now->stamp != loaded.stamp && !StartsAs(origin, *now, loaded));
  }

  // As after the whole folder has been copied.
  bool KeepsOwnEntry(const InputFile& file, const LoadedFile& other) const {
    const LoadedFile* own = ledger_.Find(file.path);
    return own != nullptr && !own->is_passed_on() && !other.Is(file.info) &&
           StartsAs(file.path, file.info, *own);
  }

  std::optional<LoadedFile> TakenOver(const InputFile& file, std::string_view origin,
                                      LoadedFile loaded) const {
    constexpr int64_t kPieceBytes = 1 << 20;
    loaded.stamp = 0;
    loaded.flags &= ~LoadedFile::kCleaned;
    if (WithoutCompression(file.path) == file.path || WithoutCompression(origin) != origin) {
      return StartsAs(file.path, file.info, loaded) ? std::optional(loaded) : std::nullopt;
    }
    ByteStream stream(landing_, file);
    Hasher hasher;
    std::string piece;
    for (int64_t left = loaded.size_bytes; left > 0;) {
      piece.clear();
      if (!stream.Append(piece, kPieceBytes)) {
        return std::nullopt;
      }
      const int64_t used = std::min(left, std::ssize(piece));
      hasher.Add(std::string_view(piece).substr(0, used));
      piece.erase(0, used);
      left -= used;
    }
    if (hasher.digest() != loaded.digest) {
      return std::nullopt;
    }
    stream.Append(piece, 1);
    const bool has_line_grown =
        (loaded.flags & LoadedFile::kEndsOpen) != 0 && piece.find_first_of("\r\n") != 0;
    // If there is more, it counts as having grown from none of its bytes, but from all those lines.
    loaded.size_bytes = piece.empty() ? file.info.size_bytes : 0;
    loaded.digest =
        has_line_grown && !piece.empty() ? Digest() : landing_.Hash(file.path, loaded.size_bytes);
    loaded.flags &= ~(LoadedFile::kEndsOpen | LoadedFile::kEndsWhole);
    return loaded;
  }

  const Landing& landing_;
  const Ledger& ledger_;
  std::vector<const InputFile*> unplaced_;
  // Many files may have the same name and time, and each is looked at once.
  mutable std::map<std::string, std::optional<storage::FileInfo>> places_;
  mutable std::map<std::pair<std::string, int64_t>, Digest> digests_;
  Moves moves_;
  std::set<std::string, std::less<>> origins_;
};

}  // namespace

Moves FindMoves(const Landing& landing, const Ledger& ledger, const std::vector<InputFile>& files) {
  return MoveFinder(landing, ledger, files).Run();
}

}  // namespace silt::sources::files
