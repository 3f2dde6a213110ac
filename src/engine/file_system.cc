#include "engine/file_system.h"

#include "engine/database.h"
#include "storage/path.h"

namespace silt::engine {
namespace {

using duckdb::FileHandle;
using duckdb::FileOpener;
using duckdb::idx_t;
using duckdb::optional_ptr;

struct Handle final : FileHandle {
  Handle(duckdb::FileSystem& system, Database& owner, const std::string& full_path,
         duckdb::FileOpenFlags open_flags)
      : FileHandle(system, full_path, open_flags), database(owner) {}

  // A file that is destroyed without being closed stays unfinished.
  void Close() override {
    if (const auto file = std::move(writable)) {
      database.Guard([&] { file->Finish(); });
    }
  }

  Database& database;
  std::unique_ptr<storage::ReadableFile> readable;
  std::unique_ptr<storage::WritableFile> writable;
  int64_t written_bytes = 0;
};

// Offers just what reading and writing Parquet needs.
class StorageFileSystem final : public duckdb::FileSystem {
 public:
  explicit StorageFileSystem(Database& database) : database_(database) {}

  std::string GetName() const override { return "silt"; }
  bool CanHandleFile(const std::string& path) override { return path.starts_with(kStorageScheme); }
  bool CanSeek() override { return true; }
  bool OnDiskFile(FileHandle& handle) override {
    return !storage::IsUrl(handle.path.substr(kStorageScheme.size()));
  }

  duckdb::unique_ptr<FileHandle> OpenFile(const std::string& path, duckdb::FileOpenFlags flags,
                                          optional_ptr<FileOpener> /*opener*/) override {
    auto handle = duckdb::make_uniq<Handle>(*this, database_, path, flags);
    database_.Guard([&] {
      const std::string location = path.substr(kStorageScheme.size());
      if (flags.OpenForWriting()) {
        handle->writable = database_.storage().Create(location);
      } else {
        handle->readable = database_.storage().Open(location);
      }
    });
    return handle;
  }

  void Read(FileHandle& handle, void* buffer, int64_t size, idx_t offset) override {
    database_.Guard([&] {
      handle.Cast<Handle>().readable->Read(static_cast<int64_t>(offset), static_cast<char*>(buffer),
                                           size);
    });
  }

  int64_t Write(FileHandle& handle, void* buffer, int64_t size) override {
    auto& file = handle.Cast<Handle>();
    database_.Guard([&] {
      file.writable->Append({static_cast<const char*>(buffer), static_cast<size_t>(size)});
    });
    file.written_bytes += size;
    return size;
  }

  using FileSystem::Read;
  using FileSystem::Write;

  // Close does that.
  void FileSync(FileHandle& /*handle*/) override {}

  int64_t GetFileSize(FileHandle& handle) override {
    const auto& file = handle.Cast<Handle>();
    return file.readable ? file.readable->info().size_bytes : file.written_bytes;
  }

  duckdb::timestamp_t GetLastModifiedTime(FileHandle& handle) override {
    const auto& file = handle.Cast<Handle>();
    return duckdb::timestamp_t(file.readable ? file.readable->info().modified_ns / 1000 : 0);
  }

  duckdb::FileType GetFileType(FileHandle& /*handle*/) override {
    return duckdb::FileType::FILE_TYPE_REGULAR;
  }

  duckdb::vector<duckdb::OpenFileInfo> Glob(const std::string& path,
                                            FileOpener* /*opener*/) override {
    return {path};
  }

  // COPY asks before it writes, and tidies up after a failure. Names are new and silt tidies up.
  bool FileExists(const std::string& /*path*/, optional_ptr<FileOpener> /*opener*/) override {
    return false;
  }

 private:
  Database& database_;
};

}  // namespace

duckdb::unique_ptr<duckdb::FileSystem> MakeStorageFileSystem(Database& database) {
  return duckdb::make_uniq<StorageFileSystem>(database);
}

}  // namespace silt::engine
