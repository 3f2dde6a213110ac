// What VACUUM does to a table's published metadata.

#include <set>

#include "base/clock.h"
#include "iceberg/manifest.h"
#include "iceberg/publish/published.h"
#include "storage/path.h"

namespace silt::iceberg {
namespace {

// Files go by their names, as they do for VACUUM itself.
using Names = std::set<std::string, std::less<>>;

class NeededFiles {
 public:
  explicit NeededFiles(storage::Storage& storage) : storage_(storage) {}

  // Adds the names of all that the snapshot needs, but for those of manifests that an earlier call
  // has seen. Returns false if a part of it is missing.
  bool AddUnseen(const Json& snapshot, Names& names) {
    try {
      const std::string list = LocationOf(snapshot.at("manifest-list"));
      names.emplace(storage::NameOf(list));
      for (const Manifest& manifest : ReadManifestList(storage_, list)) {
        const std::string path = LocationOf(manifest.path());
        if (seen_.insert(path).second) {
          names.emplace(storage::NameOf(path));
          const std::vector<Entry> entries = ReadManifest(storage_, path, manifest);
          for (const Entry& entry : entries | std::views::filter(&Entry::is_live)) {
            names.emplace(storage::NameOf(entry.path));
          }
        }
      }
      return true;
    } catch (const storage::NotFoundError&) {
      return false;
    }
  }

 private:
  storage::Storage& storage_;
  Names seen_;
};

}  // namespace
}  // namespace silt::iceberg

namespace silt::lake {

std::vector<std::string> ExpireIceberg(const Table& table, const std::vector<std::string>& garbage,
                                       bool is_dry_run) {
  iceberg::Names doomed;
  for (const std::string& path : garbage) {
    doomed.emplace(storage::NameOf(path));
  }
  iceberg::Published published(table);
  if (published.metadata().is_null()) {
    return {};
  }
  const Json snapshots = published.metadata().at("snapshots");
  iceberg::NeededFiles finder(table.storage());
  iceberg::Names needed;
  iceberg::Names given_up;
  size_t expired = 0;
  for (size_t place = snapshots.size(); place > 0; --place) {
    iceberg::Names names;
    const bool is_whole =
        finder.AddUnseen(snapshots[place - 1], names) &&
        std::ranges::none_of(names, [&](const auto& name) { return doomed.contains(name); });
    if (!is_whole && place == snapshots.size()) {
      return {};  // It is not yet, or no longer, the table's. The next publication fixes that.
    }
    expired = std::max(expired, is_whole ? 0 : place);
    (expired > 0 ? given_up : needed).merge(names);
  }
  if (expired > 0 && !is_dry_run) {
    Json next = published.metadata();
    iceberg::DropOldestSnapshots(next, expired);
    if (!published.Advance(std::move(next))) {
      return ExpireIceberg(table, garbage, is_dry_run);
    }
  }
  // A young file that no snapshot has needed may belong to one in the making.
  std::vector<std::string> unused = published.OutdatedFiles();
  const auto wants = [](std::string_view path, bool /*is_folder*/) {
    return path.starts_with(iceberg::kOwnFilePrefix) || path.starts_with(iceberg::kDeletesFolder);
  };
  const auto visit = [&](std::string_view path, const storage::FileInfo& info) {
    const std::string_view name = storage::NameOf(path);
    if (!needed.contains(name) &&
        (given_up.contains(name) || info.modified_ms() < NowMillis() - kMillisPerHour)) {
      unused.push_back(storage::JoinPath(published.folder(), path));
    }
  };
  table.storage().Walk(published.folder(),
                       {.wants = wants, .visit = visit, .follows_links = false});
  return unused;
}

}  // namespace silt::lake
