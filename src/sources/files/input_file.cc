#include "sources/files/input_file.h"

#include <algorithm>

#include "base/strings.h"
#include "sources/files/text_stream.h"
#include "storage/path.h"

namespace silt::sources::files {

std::vector<std::pair<std::string, std::optional<std::string>>> InputFile::FolderValues() const {
  std::vector<std::pair<std::string, std::optional<std::string>>> values;
  for (const std::string& folder : Split(storage::ParentOf(path), '/')) {
    const size_t sign = folder.find('=');
    if (sign != std::string::npos && sign > 0) {
      const std::string value = EscapeInvalidUtf8(storage::PercentDecode(folder.substr(sign + 1)));
      const bool is_null = value.empty() || value == "__HIVE_DEFAULT_PARTITION__";
      values.emplace_back(EscapeInvalidUtf8(storage::PercentDecode(folder.substr(0, sign))),
                          is_null ? std::nullopt : std::optional(value));
    }
  }
  return values;
}

std::string Landing::Locate(std::string_view path) const {
  return storage::JoinPath(root, path);
}

std::string Landing::Show(std::string_view path) const {
  return storage::Relative(project_folder, Locate(path));
}

Digest Landing::Hash(std::string_view path, int64_t size_bytes) const {
  return storage.Open(Locate(path))->Hash(size_bytes);
}

std::optional<Digest> Landing::HashIfStartsAs(std::string_view path, int64_t size_bytes,
                                              int64_t start_bytes, const Digest& start) const {
  // So small a piece is still in the processor's cache when it is hashed.
  constexpr int64_t kPieceBytes = 1 << 18;
  if (size_bytes < start_bytes) {
    return std::nullopt;
  }
  const auto file = storage.Open(Locate(path));
  Hasher hasher;
  std::string piece;
  int64_t offset = 0;
  const auto digest_to = [&](int64_t end) {
    for (; offset < end; offset += std::ssize(piece)) {
      piece.resize(std::min(kPieceBytes, end - offset));
      file->Read(offset, piece.data(), piece.size());
      hasher.Add(piece);
    }
    return hasher.digest();
  };
  return digest_to(start_bytes) == start ? std::optional(digest_to(size_bytes)) : std::nullopt;
}

std::unique_ptr<storage::ReadableFile> Landing::Open(const InputFile& file) const {
  if (file.stand_in) {
    return storage.Open(file.stand_in->path());
  }
  auto opened = storage.Open(Locate(file.path));
  const storage::FileInfo& now = opened->info();
  // An object cannot grow, so it can only have been replaced.
  const auto has_only_grown = [&] {
    return files_may_grow && !storage::IsUrl(root) && now.inode == file.info.inode &&
           (file.bytes_loaded == 0 || Hash(file.path, file.info.size_bytes) == file.digest_listed);
  };
  if (now.size_bytes < file.info.size_bytes ||
      (now.stamp != file.info.stamp && !has_only_grown())) {
    FailAsChanged(file);
  }
  return opened;
}

Digest Landing::HashUnchanged(const InputFile& file) const {
  const auto is_as_listed = [&] {
    const auto now = storage.Stat(Locate(file.path));
    return now && now->stamp == file.info.stamp;
  };
  try {
    if (const Digest digest = Hash(file.path, file.info.size_bytes); is_as_listed()) {
      return digest;
    }
  } catch (const storage::StorageError&) {
    if (is_as_listed()) {
      throw;
    }
  }
  FailAsChanged(file);
}

void Landing::FailAsChanged(const InputFile& file) const {
  throw TransientError(
      "{} was changed while it was being read. Write it under a name that ends in .tmp, and rename "
      "it when it is whole.",
      Show(file.path));
}

}  // namespace silt::sources::files
