#include "sources/files/ledger.h"

#include <zstd.h>

#include <bit>
#include <cstring>

namespace silt::sources::files {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(LoadedFile) == 56);

// The digit is the format's version. A checksum of the rest follows, then the records, compressed.
constexpr std::string_view kMagic = "SILTFILES1";

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string Pack(std::string_view records) {
  std::string packed(ZSTD_compressBound(records.size()), '\0');
  const size_t size =
      ZSTD_compress(packed.data(), packed.size(), records.begin(), records.size(), 1);
  SILT_CHECK(ZSTD_isError(size) == 0);
  packed.resize(size);
  return std::string(kMagic).append(BytesOf(HashBytes(packed))).append(packed);
}

std::string Unpack(storage::Storage& storage, const std::string& path) {
  const std::string bytes = storage.ReadIfPresent(path).value_or("");
  const std::string_view packed =
      std::string_view(bytes).substr(std::min(bytes.size(), kMagic.size() + sizeof(Digest)));
  if (!bytes.starts_with(std::string(kMagic).append(BytesOf(HashBytes(packed))))) {
    throw Error(
        "{}, which lists the files loaded so far, is missing or damaged. Restore it from a "
        "backup, or rebuild the model with --full-refresh.",
        path);
  }
  std::string records(ZSTD_getFrameContentSize(packed.begin(), packed.size()), '\0');
  SILT_CHECK(ZSTD_decompress(records.data(), records.size(), packed.begin(), packed.size()) ==
             records.size());
  return records;
}

// A record is a LoadedFile, then its path and a NUL.
void AppendRecord(std::string& records, std::string_view path, const LoadedFile& file) {
  records.append(BytesOf(file)).append(path).push_back('\0');
}

template <typename Visit>
void ForEachRecord(std::string_view records, const Visit& visit) {
  while (!records.empty()) {
    LoadedFile file;
    std::memcpy(&file, records.begin(), sizeof file);
    records.remove_prefix(sizeof file);
    const std::string_view path = records.substr(0, records.find('\0'));
    visit(path, file);
    records.remove_prefix(path.size() + 1);
  }
}

}  // namespace

void LoadedFile::Identify(const storage::FileInfo& info) {
  const bool is_object = info.inode == 0;
  // Stores list an object's time more finely than they give it on request.
  const int64_t time = is_object ? info.modified_ns / 1'000'000'000 : info.modified_ns;
  const uint64_t time_digest = HashBytes(BytesOf(time)).low | 1U;
  std::memcpy(time_mark.data(), &time_digest, time_mark.size());
  const std::array<uint64_t, 2> inode = {info.inode, static_cast<uint64_t>(info.born_ns)};
  inode_mark = is_object ? 0 : static_cast<uint32_t>(HashBytes(BytesOf(inode)).low | 1U);
}

bool LoadedFile::Is(const storage::FileInfo& info) const {
  LoadedFile other;
  other.Identify(info);
  return inode_mark == other.inode_mark && (info.born_ns != 0 || time_mark == other.time_mark);
}

Ledger::Ledger(const lake::TablePtr& table, const std::vector<std::string>& segment_names) {
  for (const std::string& name : segment_names) {
    Add(name, Unpack(table->storage(), table::StateFilePath(table, name)));
  }
}

void Ledger::Add(std::string name, std::string records) {
  const auto& segment =
      segments_.emplace_back(std::move(name), std::make_unique<std::string>(std::move(records)));
  if (index_.empty()) {
    index_.reserve(segment.records->size() / sizeof(LoadedFile));
  }
  ForEachRecord(*segment.records, [&](std::string_view path, const LoadedFile& file) {
    has_set_aside_ |= path.starts_with('.');
    // The key must move to this segment, since the one that it was in may be dropped.
    auto entry = index_.extract(path);
    if (entry) {
      entry.key() = path;
      entry.mapped() = file;
      index_.insert(std::move(entry));
    } else {
      index_.emplace(path, file);
    }
  });
}

const LoadedFile* Ledger::Find(std::string_view path) const {
  const auto found = index_.find(path);
  return found == index_.end() ? nullptr : &found->second;
}

void Ledger::Replace(const Entries& entries) {
  std::string records;
  for (const auto& [path, file] : entries) {
    AppendRecord(records, path, file);
  }
  index_.clear();
  segments_.clear();
  has_set_aside_ = false;
  Add("", std::move(records));
}

std::vector<std::string> Ledger::Stage(table::Change& change, const Entries& entries) {
  std::map<std::string_view, LoadedFile> merged;
  size_t merged_bytes = 0;
  for (const auto& [path, file] : entries) {
    merged[path] = file;
    merged_bytes += sizeof file + path.size();
  }
  staged_kept_ = segments_.size();
  for (; staged_kept_ > 0 && (segments_[staged_kept_ - 1].name.empty() ||
                              segments_[staged_kept_ - 1].records->size() <= 2 * merged_bytes);
       --staged_kept_) {
    const std::string_view records = *segments_[staged_kept_ - 1].records;
    ForEachRecord(records, [&](std::string_view path, const LoadedFile& file) {
      merged.emplace(path, file);
    });
    merged_bytes += records.size();
  }
  staged_records_.clear();
  for (const auto& [path, file] : merged) {
    AppendRecord(staged_records_, path, file);
  }
  std::vector<std::string> names;
  names.reserve(staged_kept_ + 1);
  for (size_t i = 0; i < staged_kept_; ++i) {
    names.push_back(segments_[i].name);
  }
  if (!merged.empty()) {
    names.push_back(staged_name_ = table::WriteStateFile(change, ".files", Pack(staged_records_)));
  }
  return names;
}

void Ledger::Commit() {
  if (!staged_records_.empty()) {
    Add(staged_name_, std::exchange(staged_records_, {}));
    segments_.erase(segments_.begin() + static_cast<ptrdiff_t>(staged_kept_), segments_.end() - 1);
  }
}

}  // namespace silt::sources::files
