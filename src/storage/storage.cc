#include "storage/storage.h"

#include "base/units.h"

namespace silt::storage {
namespace {

constexpr int64_t kCopiedPieceBytes = 16 * kMebibyte;

void CopyInPieces(const ReadableFile& source, WritableFile& copy) {
  const int64_t size_bytes = source.info().size_bytes;
  for (int64_t offset = 0; offset < size_bytes; offset += kCopiedPieceBytes) {
    copy.Append(source.ReadString(offset, std::min(kCopiedPieceBytes, size_bytes - offset)));
  }
  copy.Finish();
}

}  // namespace

std::string ReadableFile::ReadString(int64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  Read(offset, bytes.data(), size);
  return bytes;
}

std::vector<std::string_view> ReadableFile::ReadRanges(std::span<const ByteRange> ranges,
                                                       std::string& buffer) const {
  std::vector<ByteRange> runs;
  std::vector<ByteRange> places;
  int64_t total = 0;
  for (const ByteRange& range : ranges) {
    int64_t gap = runs.empty() ? -1 : range.offset - runs.back().offset - runs.back().size;
    if (gap < 0 || gap > GapBytes()) {
      runs.push_back({range.offset, 0});
      gap = 0;
    }
    runs.back().size += gap + range.size;
    places.push_back({total + gap, range.size});
    total += gap + range.size;
  }
  buffer.resize(std::max<size_t>(buffer.size(), total));
  ReadRuns(runs, buffer.data());
  std::vector<std::string_view> pieces;
  pieces.reserve(places.size());
  for (const ByteRange& place : places) {
    pieces.push_back(std::string_view(buffer).substr(place.offset, place.size));
  }
  return pieces;
}

void ReadableFile::ReadRuns(std::span<const ByteRange> runs, char* buffer) const {
  for (const ByteRange& run : runs) {
    Read(run.offset, buffer, run.size);
    buffer += run.size;
  }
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

void Storage::Duplicate(const std::string& from, const std::string& to) {
  const auto source = Open(from);
  Remove(to);
  CopyInPieces(*source, *Create(to));
}

bool Storage::MoveByCopying(const std::string& from, const std::string& to) {
  if (Stat(to)) {
    return false;
  }
  const auto source = Open(from);
  const int64_t size_bytes = source->info().size_bytes;
  if (size_bytes > kCopiedPieceBytes) {
    CopyInPieces(*source, *Create(to));
  } else if (!PutIfAbsent(to, source->ReadString(0, size_bytes))) {
    return false;
  }
  RemoveIfUnchanged(from, source->info());
  return true;
}

bool Storage::RemoveIfUnchanged(const std::string& path, const FileInfo& seen) {
  const auto now = Stat(path);
  if (!now || !now->IsUnchangedSince(seen)) {
    return false;
  }
  Remove(path);
  return true;
}

Digest ReadableFile::Hash(int64_t size_bytes) const {
  constexpr int64_t kPieceBytes = 1 << 20;
  Hasher hasher;
  std::string piece;
  for (int64_t offset = 0; offset < size_bytes; offset += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, size_bytes - offset));
    Read(offset, piece.data(), piece.size());
    hasher.Add(piece);
  }
  return hasher.digest();
}

}  // namespace silt::storage
