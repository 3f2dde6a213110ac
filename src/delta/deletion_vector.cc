#include "delta/deletion_vector.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "storage/path.h"

namespace silt::delta {
namespace {

constexpr std::string_view kZ85 =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
constexpr size_t kEncodedUuidLength = 20;
// 1681511376, big-endian: the older layout, which the protocol's inline example uses.
constexpr std::string_view kNativeMagic = "\x64\x39\xd3\xd0";
constexpr char kFileFormatVersion = 1;

std::string BigEndian(uint32_t value) {
  return {static_cast<char>(value >> 24U), static_cast<char>(value >> 16U),
          static_cast<char>(value >> 8U), static_cast<char>(value)};
}

uint32_t TakeBigEndian(std::string_view& bytes) {
  if (bytes.size() < 4) {
    throw Error("it ends early");
  }
  uint32_t value = 0;
  for (const char byte : bytes.substr(0, 4)) {
    value = (value << 8U) | static_cast<unsigned char>(byte);
  }
  bytes.remove_prefix(4);
  return value;
}

std::string LittleEndian(uint32_t value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string EncodeZ85(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const uint32_t value = TakeBigEndian(bytes);
    for (uint32_t unit = 85 * 85 * 85 * 85; unit > 0; unit /= 85) {
      text += kZ85[value / unit % 85];
    }
  }
  return text;
}

std::string DecodeZ85(std::string_view text) {
  if (text.size() % 5 != 0 || text.find_first_not_of(kZ85) != std::string_view::npos) {
    throw Error("it is not valid Z85 text");
  }
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(5)) {
    uint32_t value = 0;
    for (const char digit : text.substr(0, 5)) {
      value = (value * 85) + kZ85.find(digit);
    }
    bytes += BigEndian(value);
  }
  return bytes;
}

// The older layout is a count, then each 32-bit bitmap with its size, in order of key from 0.
std::string NativeToPortable(std::string_view bytes) {
  const uint32_t count = TakeBigEndian(bytes);
  std::string portable = LittleEndian(count) + LittleEndian(0);
  for (uint32_t key = 0; key < count; ++key) {
    const size_t size = std::min<size_t>(TakeBigEndian(bytes), bytes.size());
    portable.append(LittleEndian(key)).append(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return portable;
}

schema::RowSet ParseBitmap(std::string_view bytes) {
  if (bytes.starts_with(schema::kBlobMagic)) {
    return schema::RowSet::Deserialize(bytes.substr(schema::kBlobMagic.size()));
  }
  if (bytes.starts_with(kNativeMagic)) {
    return schema::RowSet::Deserialize(NativeToPortable(bytes.substr(kNativeMagic.size())));
  }
  throw Error("its magic number is unknown");
}

std::string ReadFramed(const storage::ReadableFile& file, const schema::DeletionVector& vector) {
  // The first byte of a file is its version, so a vector without an offset follows that.
  const int64_t offset = std::max<int64_t>(vector.offset.value_or(0), 1);
  if (vector.size_bytes < 0 || vector.size_bytes > file.info().size_bytes - offset - 8) {
    throw Error("its file ends early");
  }
  const std::string frame = file.ReadString(offset, vector.size_bytes + 8);
  std::string_view rest = frame;
  if (std::cmp_not_equal(TakeBigEndian(rest), vector.size_bytes)) {
    throw Error("its size differs from that in the log");
  }
  const std::string_view bytes = rest.substr(0, vector.size_bytes);
  rest.remove_prefix(bytes.size());
  if (rest != BigEndianCrc32(bytes)) {
    throw Error("its checksum is wrong");
  }
  return std::string(bytes);
}

}  // namespace

std::optional<std::string> DeletionVectorLocation(const std::string& table_root,
                                                  const schema::DeletionVector& vector) {
  const std::string& text = vector.path_or_inline;
  if (vector.storage_type == "i") {
    return std::nullopt;
  }
  if (vector.storage_type == "p") {
    return storage::Resolve(table_root, storage::PercentDecode(text));
  }
  if (vector.storage_type != "u" || text.size() < kEncodedUuidLength) {
    throw Error("the deletion vector {} has an unknown form", vector.UniqueId());
  }
  const size_t prefix_length = text.size() - kEncodedUuidLength;
  Uuid uuid;
  std::ranges::copy(DecodeZ85(text.substr(prefix_length)), uuid.begin());
  return storage::JoinPath(storage::JoinPath(table_root, text.substr(0, prefix_length)),
                           fmt::format("deletion_vector_{}.bin", FormatUuid(uuid)));
}

schema::RowSet ReadDeletedRows(storage::Storage& storage, const std::string& table_root,
                               const schema::DataFile& file) {
  if (!file.deletion_vector) {
    return {};
  }
  const schema::DeletionVector& vector = *file.deletion_vector;
  try {
    const auto location = DeletionVectorLocation(table_root, vector);
    schema::RowSet rows = ParseBitmap(location ? ReadFramed(*storage.Open(*location), vector)
                                               : DecodeZ85(vector.path_or_inline));
    if (rows.size() != vector.cardinality) {
      throw Error("it holds {} rows, and the log says {}", rows.size(), vector.cardinality);
    }
    return rows;
  } catch (const storage::StorageError&) {
    throw;
  } catch (const Error& error) {
    throw Error("the deletion vector of {} in {} is damaged: {}", file.path, table_root,
                error.what());
  }
}

DeletionVectorWriter::DeletionVectorWriter(storage::Storage& storage, std::string table_root)
    : storage_(storage), table_root_(std::move(table_root)) {
  const Uuid uuid = RandomUuid();
  encoded_uuid_ = EncodeZ85(std::string(uuid.begin(), uuid.end()));
}

schema::DeletionVector DeletionVectorWriter::Add(const schema::RowSet& rows) {
  schema::DeletionVector vector{
      .storage_type = "u", .path_or_inline = encoded_uuid_, .cardinality = rows.size()};
  if (!file_) {
    file_ = storage_.Create(DeletionVectorLocation(table_root_, vector).value_or(""));
    file_->Append({&kFileFormatVersion, 1});
    size_bytes_ = 1;
  }
  const std::string blob = rows.ToBlob();
  file_->Append(blob);
  vector.offset = size_bytes_;
  vector.size_bytes = std::ssize(blob) - 8;  // Less its length and its checksum.
  size_bytes_ += std::ssize(blob);
  return vector;
}

void DeletionVectorWriter::Finish() {
  if (file_) {
    file_->Finish();
  }
}

}  // namespace silt::delta
