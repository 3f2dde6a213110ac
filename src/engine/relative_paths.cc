#include "engine/relative_paths.h"

#include "storage/path.h"

namespace silt::engine {
namespace {

// Open files belong to the local file system, so only the calls that take paths come here.
class RelativeFileSystem final : public duckdb::FileSystem {
 public:
  using Opener = duckdb::optional_ptr<duckdb::FileOpener>;

  explicit RelativeFileSystem(std::string folder) : prefix_(std::move(folder) + "/") {}

  std::string GetName() const override { return "relative"; }
  bool CanHandleFile(const std::string& path) override {
    return !path.empty() && path[0] != '/' && path[0] != '~' && !path.starts_with("file:") &&
           !storage::IsUrl(path);
  }

  duckdb::unique_ptr<duckdb::FileHandle> OpenFile(const std::string& path,
                                                  duckdb::FileOpenFlags flags,
                                                  Opener opener) override {
    return local_->OpenFile(At(path), flags, opener);
  }
  duckdb::vector<duckdb::OpenFileInfo> Glob(const std::string& path,
                                            duckdb::FileOpener* opener) override {
    if (!HasGlob(path)) {
      return FileExists(path, opener) || IsPipe(path, opener)
                 ? duckdb::vector<duckdb::OpenFileInfo>{path}
                 : duckdb::vector<duckdb::OpenFileInfo>();
    }
    std::string literal;
    for (const char c : prefix_) {
      literal += c == '*' || c == '?' || c == '[' ? std::string{'[', c, ']'} : std::string{c};
    }
    auto files = local_->Glob(literal + path, opener);
    for (duckdb::OpenFileInfo& file : files) {
      file.path.erase(0, file.path.starts_with(prefix_) ? prefix_.size() : 0);
    }
    return files;
  }
  std::string CanonicalizePath(const std::string& path, Opener opener) override {
    return local_->CanonicalizePath(At(path), opener);
  }
  bool FileExists(const std::string& path, Opener opener) override {
    return local_->FileExists(At(path), opener);
  }
  bool IsPipe(const std::string& path, Opener opener) override {
    return local_->IsPipe(At(path), opener);
  }
  bool DirectoryExists(const std::string& path, Opener opener) override {
    return local_->DirectoryExists(At(path), opener);
  }
  bool ListFiles(const std::string& path,
                 const std::function<void(const std::string&, bool)>& visit,
                 duckdb::FileOpener* opener) override {
    return local_->ListFiles(At(path), visit, opener);
  }
  void CreateDirectory(const std::string& path, Opener opener) override {
    local_->CreateDirectory(At(path), opener);
  }
  void RemoveDirectory(const std::string& path, Opener opener) override {
    local_->RemoveDirectory(At(path), opener);
  }
  void RemoveFile(const std::string& path, Opener opener) override {
    local_->RemoveFile(At(path), opener);
  }
  void MoveFile(const std::string& from, const std::string& to, Opener opener) override {
    local_->MoveFile(At(from), At(to), opener);
  }

 private:
  std::string At(const std::string& path) const {
    return path.starts_with('/') ? path : prefix_ + path;
  }

  std::string prefix_;
  duckdb::unique_ptr<duckdb::FileSystem> local_ = CreateLocal();
};

}  // namespace

duckdb::unique_ptr<duckdb::FileSystem> MakeRelativeFileSystem(std::string folder) {
  return duckdb::make_uniq<RelativeFileSystem>(std::move(folder));
}

}  // namespace silt::engine
