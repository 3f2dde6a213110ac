#include "storage/storage.h"

namespace silt::storage {

std::string ReadableFile::ReadString(int64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  Read(offset, bytes.data(), size);
  return bytes;
}

std::string Storage::ReadAll(const std::string& path) {
  const auto file = Open(path);
  return file->ReadString(0, file->info().size_bytes);
}

std::optional<std::string> Storage::ReadIfPresent(const std::string& path) {
  try {
    return ReadAll(path);
  } catch (const NotFoundError&) {
    return std::nullopt;
  }
}

void Storage::WriteNew(const std::string& path, std::string_view bytes) {
  const auto file = Create(path);
  file->Append(bytes);
  file->Finish();
}

}  // namespace silt::storage
