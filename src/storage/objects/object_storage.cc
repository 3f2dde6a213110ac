// Storage in buckets, where a folder is no more than the start of its objects' keys.

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "base/units.h"
#include "storage/credentials.h"
#include "storage/objects/lease.h"
#include "storage/objects/transfer.h"
#include "storage/path.h"

namespace silt::storage {
namespace objects {
namespace {

std::string PrefixOf(const std::string& key) {
  return key.empty() || key.ends_with('/') ? key : key + "/";
}

// Asks about each folder on the way to a file only once, if the files come sorted.
class PathFilter {
 public:
  explicit PathFilter(const Walker& walker) : walker_(walker) {}

  bool Wants(std::string_view path) {
    if (!refused_.empty() && path.starts_with(refused_)) {
      return false;
    }
    for (size_t end = path.find('/'); end != std::string_view::npos;
         end = path.find('/', end + 1)) {
      const std::string_view folder = path.substr(0, end + 1);
      if (entered_.starts_with(folder)) {
        continue;
      }
      if (!walker_.wants(path.substr(0, end), true)) {
        refused_ = folder;
        return false;
      }
      entered_ = folder;
    }
    // Some programs mark a folder with an object of its name.
    return !path.empty() && !path.ends_with('/') && walker_.wants(path, false);
  }

 private:
  const Walker& walker_;
  std::string entered_;
  std::string refused_;
};

class ObjectStorage final : public Storage {
 public:
  // One listing tells a file from a folder, since either sorts among the first with its prefix.
  std::optional<FileInfo> Stat(const std::string& path) override {
    constexpr int kFewEntries = 20;
    const auto [client, key] = Locate(path);
    const std::string folder = PrefixOf(key);
    if (client.is_directory_bucket()) {
      return StatWithoutOrder(client, key);
    }
    std::optional<FileInfo> info;
    client.List({.prefix = key, .groups = true, .most_entries = kFewEntries}, [&](Page& page) {
      const auto file = std::ranges::find(page.objects, key, &Object::key);
      if (key == folder ? !page.objects.empty() || !page.folders.empty()
                        : std::ranges::count(page.folders, folder) > 0) {
        info = {.is_folder = true};
      } else if (file != page.objects.end()) {
        info = InfoOf(*file);
      }
      return !info && (page.objects.empty() || page.objects.back().key < folder) &&
             (page.folders.empty() || page.folders.back() < folder);
    });
    return info;
  }

  std::unique_ptr<ReadableFile> Open(const std::string& path) override {
    const auto [client, key] = Locate(path);
    return OpenObject(client, key);
  }

  std::vector<std::string> List(const std::string& folder, std::string_view from) override {
    const auto [client, key] = Locate(folder);
    ListRequest request = Below(key, from);
    // Azure starts from a nested name only in a flat listing.
    request.groups = from.empty();
    std::vector<std::string> names;
    const auto add = [&](std::string_view entry) {
      entry.remove_prefix(request.prefix.size());
      entry = entry.substr(0, entry.find('/'));
      if (!entry.empty() && entry >= from) {
        names.emplace_back(entry);
      }
    };
    client.List(request, [&](const Page& page) {
      std::ranges::for_each(page.objects, add, &Object::key);
      std::ranges::for_each(page.folders, add);
      return true;
    });
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
  }

  void Walk(const std::string& folder, const Walker& walker) override {
    const auto [client, key] = Locate(folder);
    const ListRequest request = Below(key, walker.from);
    PathFilter filter(walker);
    client.List(request, [&](const Page& page) {
      for (const Object& object : page.objects) {
        const std::string_view path = std::string_view(object.key).substr(request.prefix.size());
        if (filter.Wants(path)) {
          walker.visit(path, InfoOf(object));
        }
      }
      return true;
    });
  }

  std::unique_ptr<WritableFile> Create(const std::string& path) override {
    const auto [client, key] = Locate(path);
    client.CheckMayWrite(key);
    return CreateObject(client, key);
  }

  bool PutIfAbsent(const std::string& path, std::string_view bytes) override {
    const auto [client, key] = Locate(path);
    client.CheckMayWrite(key);
    return client.Put(key, bytes, {.is_absent = true}).has_value();
  }

  void Replace(const std::string& path, std::string_view bytes) override {
    const auto [client, key] = Locate(path);
    client.Put(key, bytes);
  }

  bool MoveIfAbsent(const std::string& from, const std::string& to) override {
    return MoveByCopying(from, to);
  }

  void Duplicate(const std::string& from, const std::string& to) override {
    const auto [source, from_key] = Locate(from);
    const auto [client, key] = Locate(to);
    bool is_copied = false;
    if (&source == &client) {
      // An object that is too large for one request gets a 400.
      client.Send(
          "copy", from_key, [&](Bucket& bucket) { is_copied = bucket.Copy(from_key, key); },
          [](const RequestError& error) { return error.status == 400 || error.status == 501; });
    }
    if (!is_copied) {
      Storage::Duplicate(from, to);
    }
  }

  void Remove(const std::string& path) override {
    const auto [client, key] = Locate(path);
    client.Delete(key);
  }

  bool RemoveIfUnchanged(const std::string& path, const FileInfo& seen) override {
    const auto [client, key] = Locate(path);
    const std::optional<Object> object = FindObject(client, key);
    return object && InfoOf(*object).IsUnchangedSince(seen) && client.DeleteIfUnchanged(*object);
  }

  void Sync(const std::string& /*path*/) override {}

  void RemoveFolder(const std::string& path) override {
    const auto [client, key] = Locate(path);
    // Where folders are real, they are listed too, and must be empty before they go.
    std::vector<std::string> folders;
    client.List(Below(key, ""), [&](const Page& page) {
      ForEachAtOnce(page.objects.size(), [&](size_t i) { client.Delete(page.objects[i].key); });
      folders.insert(folders.end(), page.folders.begin(), page.folders.end());
      return true;
    });
    for (auto folder = folders.rbegin(); folder != folders.rend(); ++folder) {
      client.Delete(ParentOf(*folder));
    }
    client.Delete(key);
  }

  std::unique_ptr<Lock> TryLock(const std::string& path) override {
    const auto [client, key] = Locate(path);
    return TryLease(client, key);
  }

  bool IsLocked(const std::string& path) override {
    return IsHeld(ReadIfPresent(path).value_or(""));
  }

 private:
  // Where listings have an order, a key is the first of those that begin with it.
  static std::optional<Object> FindObject(Client& client, const std::string& key) {
    if (client.is_directory_bucket()) {
      try {
        return key == PrefixOf(key) ? std::nullopt : std::optional(client.Get(key, {0, 1}).object);
      } catch (const NotFoundError&) {
        return std::nullopt;
      }
    }
    std::optional<Object> first;
    client.List({.prefix = key, .most_entries = 1}, [&](Page& page) {
      if (!page.objects.empty() && page.objects.front().key == key) {
        first = page.objects.front();
      }
      return page.objects.empty();
    });
    return first;
  }

  static std::optional<FileInfo> StatWithoutOrder(Client& client, const std::string& key) {
    const std::optional<Object> object = FindObject(client, key);
    std::optional<FileInfo> info = object ? std::optional(InfoOf(*object)) : std::nullopt;
    if (!info) {
      client.List({.prefix = PrefixOf(key), .groups = true, .most_entries = 1}, [&](Page& page) {
        if (!page.objects.empty() || !page.folders.empty()) {
          info = {.is_folder = true};
        }
        return !info;
      });
    }
    return info;
  }

  static ListRequest Below(const std::string& key, std::string_view from) {
    return {.prefix = PrefixOf(key), .from = from.empty() ? "" : PrefixOf(key).append(from)};
  }

  std::pair<Client&, std::string> Locate(const std::string& url) {
    const size_t end = std::min(url.find('/', url.find("://") + 3), url.size());
    const std::string root = url.substr(0, end);
    const auto granted = GrantFor(url);
    const std::scoped_lock lock(mutex_);
    return {clients_.try_emplace({root, granted}, root, granted).first->second,
            url.substr(std::min(end + 1, url.size()))};
  }

  std::mutex mutex_;
  std::map<std::pair<std::string, std::map<std::string, std::string>>, Client> clients_;
};

}  // namespace
}  // namespace objects

std::unique_ptr<Storage> MakeObjectStorage() {
  return std::make_unique<objects::ObjectStorage>();
}

}  // namespace silt::storage
