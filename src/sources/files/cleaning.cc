#include "sources/files/cleaning.h"

#include "base/log.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

std::string ClaimOf(std::string path) {
  return path.insert(path.size() - storage::NameOf(path).size(), kClaimPrefix);
}

class Cleaner {
 public:
  Cleaner(const Landing& landing, const Options& options, const Ledger& ledger)
      : landing_(landing), storage_(landing.storage), options_(options), ledger_(ledger) {}

  // Both return whether the file was cleaned away.
  bool Clean(const InputFile& file) const {
    const std::string location = landing_.Locate(file.path);
    const bool is_object = storage::IsUrl(location);
    if (!is_object || options_.cleaning == Cleaning::kArchive) {
      if (const auto now = storage_.Stat(location); !now || !now->IsUnchangedSince(file.info)) {
        return false;
      }
    }
    const std::optional<bool> is_claimed = is_object ? std::nullopt : TryToClaim(file.path);
    return is_claimed ? *is_claimed && Settle(file.path, &file.info)
                      : Discard(location, file.path, file.info);
  }

  // For a claimed file. It goes back to its place unless it is the one that was loaded.
  bool Settle(const std::string& path, const storage::FileInfo* listed = nullptr) const {
    const std::string claim = landing_.Locate(ClaimOf(path));
    try {
      const auto info = storage_.Stat(claim);
      if (info && options_.cleaning != Cleaning::kOff && IsLoaded(path, *info, listed) &&
          Discard(claim, path, *info)) {
        return true;
      }
    } catch (const storage::StorageError&) {
      PutBack(path);
      throw;
    }
    PutBack(path);
    return false;
  }

 private:
  // False if an earlier claim is in the way. Nothing if the file cannot be renamed, as on some
  // mounts of buckets, or if its name is too long for the prefix.
  std::optional<bool> TryToClaim(const std::string& path) const {
    try {
      return storage_.MoveIfAbsent(landing_.Locate(path), landing_.Locate(ClaimOf(path)));
    } catch (const storage::StorageError&) {
      return std::nullopt;
    }
  }

  // Renaming changes a file's stamp, and on some mounts its inode and its time too.
  bool IsLoaded(const std::string& path, const storage::FileInfo& claim,
                const storage::FileInfo* listed) const {
    if (listed != nullptr && claim.inode == listed->inode && claim.born_ns == listed->born_ns &&
        claim.modified_ns == listed->modified_ns && claim.size_bytes == listed->size_bytes) {
      return true;
    }
    const LoadedFile* loaded = ledger_.Find(path);
    return loaded != nullptr && (loaded->flags & LoadedFile::kCleaned) != 0 &&
           loaded->size_bytes == claim.size_bytes &&
           loaded->digest == landing_.Hash(ClaimOf(path), claim.size_bytes);
  }

  bool Discard(const std::string& location, const std::string& path,
               const storage::FileInfo& seen) const {
    if (options_.cleaning != Cleaning::kArchive) {
      return storage_.RemoveIfUnchanged(location, seen);
    }
    const std::string target =
        storage::JoinPath(storage::Resolve(landing_.project_folder, options_.archive_path), path);
    for (int copy = 1; !storage_.MoveIfAbsent(
             location, copy == 1 ? target : fmt::format("{}.{}", target, copy));) {
      ++copy;
    }
    return true;
  }

  // A file that has come to its place since would have overwritten it, so it is then discarded.
  void PutBack(const std::string& path) const {
    const std::string claim = landing_.Locate(ClaimOf(path));
    if (const auto info = storage_.Stat(claim);
        info && !storage_.MoveIfAbsent(claim, landing_.Locate(path))) {
      Discard(claim, path, *info);
    }
  }

  const Landing& landing_;
  storage::Storage& storage_;
  const Options& options_;
  const Ledger& ledger_;
};

}  // namespace

std::optional<std::string> ClaimedPath(std::string_view path) {
  const std::string_view name = storage::NameOf(path);
  if (!name.starts_with(kClaimPrefix)) {
    return std::nullopt;
  }
  return std::string(path).erase(path.size() - name.size(), kClaimPrefix.size());
}

int64_t CleanAway(const Landing& landing, const Options& options, const Ledger& ledger,
                  const std::vector<std::string>& claimed, const std::vector<InputFile>& due) {
  const Cleaner cleaner(landing, options, ledger);
  int64_t count = 0;
  const auto attempt = [&](const auto& clean) {
    try {
      count += clean() ? 1 : 0;
    } catch (const storage::StorageError& error) {
      Warn(fmt::format("a loaded file could not be cleaned away: {}", error.what()));
    }
  };
  for (const std::string& path : claimed) {
    attempt([&] { return cleaner.Settle(path); });
  }
  for (const InputFile& file : due) {
    attempt([&] { return cleaner.Clean(file); });
  }
  return count;
}

}  // namespace silt::sources::files
