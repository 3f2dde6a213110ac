#include "engine/file_system.h"

#include "duckdb/common/file_opener.hpp"
#include "engine/client.h"
#include "storage/path.h"
#include "storage/pattern.h"

namespace silt::engine {
namespace {

using duckdb::FileHandle;
using duckdb::FileOpener;
using duckdb::idx_t;
using duckdb::optional_ptr;

std::string LocationOf(const std::string& path) {
  return path.substr(path.starts_with(kStorageScheme) ? kStorageScheme.size() : 0);
}

// A connection that belongs to no session gets only the message of a failure.
template <typename Body>
auto GuardFor(Client* client, const Body& body) {
  return client != nullptr ? client->Guard(body) : body();
}

struct Handle final : FileHandle {
  Handle(duckdb::FileSystem& system, Client* opener, const std::string& full_path,
         duckdb::FileOpenFlags open_flags)
      : FileHandle(system, full_path, open_flags), client(opener) {}

  // A file that is destroyed without being closed stays unfinished.
  void Close() override {
    if (const auto file = std::move(writable)) {
      GuardFor(client, [&] { file->Finish(); });
      if (client != nullptr && client->on_file_written) {
        client->on_file_written(LocationOf(path), written.digest());
      }
    }
  }

  Client* client;
  std::unique_ptr<storage::ReadableFile> readable;
  std::unique_ptr<storage::WritableFile> writable;
  Hasher written;
  int64_t position = 0;
};

// For tables' files, and for the URLs that queries read or COPY writes.
class StorageFileSystem final : public duckdb::FileSystem {
 public:
  explicit StorageFileSystem(storage::Storage& storage) : storage_(storage) {}

  std::string GetName() const override { return "silt"; }
  bool CanHandleFile(const std::string& path) override {
    return storage::IsUrl(path) && !path.starts_with("file:");
  }
  bool CanSeek() override { return true; }
  bool OnDiskFile(FileHandle& handle) override { return !storage::IsUrl(LocationOf(handle.path)); }

  duckdb::unique_ptr<FileHandle> OpenFile(const std::string& path, duckdb::FileOpenFlags flags,
                                          optional_ptr<FileOpener> opener) override {
    auto handle = duckdb::make_uniq<Handle>(*this, ClientOf(opener), path, flags);
    GuardFor(handle->client, [&] {
      const std::string location = LocationOf(path);
      if (flags.OpenForWriting()) {
        handle->writable = storage_.Create(location);
      } else {
        handle->readable = storage_.Open(location);
      }
    });
    return handle;
  }

  void Read(FileHandle& handle, void* buffer, int64_t size, idx_t offset) override {
    GuardFor(handle.Cast<Handle>().client, [&] {
      handle.Cast<Handle>().readable->Read(static_cast<int64_t>(offset), static_cast<char*>(buffer),
                                           size);
    });
  }

  int64_t Read(FileHandle& handle, void* buffer, int64_t size) override {
    auto& file = handle.Cast<Handle>();
    size = std::clamp<int64_t>(GetFileSize(handle) - file.position, 0, size);
    if (size > 0) {
      Read(handle, buffer, size, file.position);
    }
    file.position += size;
    return size;
  }

  void Seek(FileHandle& handle, idx_t offset) override {
    handle.Cast<Handle>().position = static_cast<int64_t>(offset);
  }
  idx_t SeekPosition(FileHandle& handle) override { return handle.Cast<Handle>().position; }

  int64_t Write(FileHandle& handle, void* buffer, int64_t size) override {
    auto& file = handle.Cast<Handle>();
    const std::string_view bytes(static_cast<const char*>(buffer), size);
    GuardFor(file.client, [&] { file.writable->Append(bytes); });
    file.written.Add(bytes);
    file.position += size;
    return size;
  }

  using FileSystem::Write;

  // Close does that.
  void FileSync(FileHandle& /*handle*/) override {}

  int64_t GetFileSize(FileHandle& handle) override {
    const auto& file = handle.Cast<Handle>();
    return file.readable ? file.readable->info().size_bytes : file.position;
  }

  duckdb::timestamp_t GetLastModifiedTime(FileHandle& handle) override {
    const auto& file = handle.Cast<Handle>();
    return duckdb::timestamp_t(file.readable ? file.readable->info().modified_ns / 1000 : 0);
  }

  duckdb::FileType GetFileType(FileHandle& /*handle*/) override {
    return duckdb::FileType::FILE_TYPE_REGULAR;
  }

  duckdb::vector<duckdb::OpenFileInfo> Glob(const std::string& path, FileOpener* opener) override {
    if (path.starts_with(kStorageScheme) || !HasGlob(path)) {
      return {path};
    }
    std::set<std::string> found;
    GuardFor(ClientOf(opener), [&] {
      const storage::Pattern pattern(storage_, "/", path);
      pattern.Find([](std::string_view /*name*/) { return true; },
                   [&](std::string_view name, const storage::FileInfo& /*info*/) {
                     found.insert(storage::JoinPath(pattern.root(), name));
                   });
    });
    return {found.begin(), found.end()};
  }

  // An object store has no folders to make.
  bool DirectoryExists(const std::string& /*path*/, optional_ptr<FileOpener> /*opener*/) override {
    return false;
  }
  void CreateDirectory(const std::string& /*path*/, optional_ptr<FileOpener> /*opener*/) override {}

  // COPY asks before it writes, and tidies up after a failure. Names are new and silt tidies up,
  // or else they are those of objects, which appear whole.
  bool FileExists(const std::string& /*path*/, optional_ptr<FileOpener> /*opener*/) override {
    return false;
  }

 private:
  static Client* ClientOf(optional_ptr<FileOpener> opener) {
    return Client::Find(FileOpener::TryGetClientContext(opener));
  }

  storage::Storage& storage_;
};

}  // namespace

duckdb::unique_ptr<duckdb::FileSystem> MakeStorageFileSystem(storage::Storage& storage) {
  return duckdb::make_uniq<StorageFileSystem>(storage);
}

}  // namespace silt::engine
