#include "sources/files/parquet_file.h"

#include <zlib.h>

#include <cstring>

#include "base/units.h"
#include "sources/files/byte_stream.h"
#include "sources/records/parser.h"

namespace silt::sources::files {
namespace {

// The ids of fields, and the values of enums, in parquet.thrift.
namespace footer_field {
constexpr int kSchema = 2;
constexpr int kRowGroups = 4;
constexpr int kColumnsOfGroup = 1;
constexpr int kMetadataOfColumn = 3;
}  // namespace footer_field
namespace element_field {
constexpr int kType = 1;
constexpr int kTypeLength = 2;
constexpr int kRepetition = 3;
constexpr int kChildren = 5;
constexpr int kConvertedType = 6;
constexpr int kScale = 7;
constexpr int kPrecision = 8;
constexpr int kLogicalType = 10;
constexpr int kDecimalOfLogicalType = 5;
}  // namespace element_field
namespace chunk_field {
constexpr int kEncodings = 2;
constexpr int kCodec = 4;
constexpr int kValues = 5;
constexpr int kSize = 7;
constexpr int kDataOffset = 9;
constexpr int kDictionaryOffset = 11;
constexpr int kStatistics = 12;
}  // namespace chunk_field
namespace page_field {
constexpr int kPlainSize = 2;
constexpr int kSize = 3;
constexpr int kChecksum = 4;
constexpr int kVersion1 = 5;
constexpr int kEncodingOfVersion1 = 2;
constexpr int kVersion2 = 8;
constexpr int kEncodingOfVersion2 = 4;
constexpr int kDefinitionBytes = 5;
constexpr int kRepetitionBytes = 6;
constexpr int kIsCompressed = 7;
}  // namespace page_field
constexpr int kFixedBytesType = 7;
constexpr int kRepeated = 2;
constexpr int kMapType = 1;
constexpr int kListType = 3;
constexpr int kDecimalType = 5;
constexpr int kByteStreamSplit = 9;

template <typename Integer>
Integer LittleEndian(std::string_view bytes) {
  Integer value = 0;
  std::memcpy(&value, bytes.begin(), std::min(bytes.size(), sizeof value));
  return value;
}

bool IsSplit(const Thrift& chunk, const ParquetFile::Leaf& leaf) {
  return leaf.fixed_bytes > 0 && std::ranges::count(chunk[chunk_field::kEncodings].items,
                                                    kByteStreamSplit, &Thrift::number) > 0;
}

bool FitsDouble(const Thrift& chunk) {
  constexpr int64_t kLargest = int64_t{1} << 53;
  const Thrift& statistics = chunk[chunk_field::kStatistics];
  const auto is_small = [&](int id, int older_id) {
    const std::string_view bound = statistics[statistics.Has(id) ? id : older_id].bytes;
    const auto value = LittleEndian<int64_t>(bound);
    return bound.size() == sizeof value && value >= -kLargest && value <= kLargest;
  };
  // The greatest value and the least, or else the number of NULLs.
  return (is_small(5, 1) && is_small(6, 2)) ||
         statistics[3].number == chunk[chunk_field::kValues].number;
}

void ForEachPage(std::string_view pages,
                 const std::function<void(Thrift& header, std::string_view data)>& visit) {
  while (!pages.empty()) {
    Thrift header = Thrift::Read(pages);
    const auto size = static_cast<size_t>(header[page_field::kSize].number);
    if (size > pages.size()) {
      throw FileError("a page of its Parquet data is cut short");
    }
    visit(header, pages.substr(0, size));
    pages.remove_prefix(size);
  }
}

std::string DecompressPage(int64_t codec, std::string_view data) {
  static const std::map<int64_t, BlockCodec> kCodecs = {
      {1, BlockCodec::kSnappy}, {2, BlockCodec::kGzip}, {6, BlockCodec::kZstd}};
  if (codec == 0 || data.empty()) {
    return std::string(data);
  }
  if (!kCodecs.contains(codec)) {
    throw FileError(
        "it has decimals or byte arrays in the encoding BYTE_STREAM_SPLIT, which silt reads only "
        "with snappy, gzip, zstd or no compression");
  }
  return DecompressBlock(kCodecs.at(codec), data, INT32_MAX);
}

// From `start` on, the page has the first byte of each value, then the second of each, and so on.
void JoinStreams(std::string& page, size_t start, size_t width) {
  const std::string streams = page.substr(std::min(start, page.size()));
  const size_t count = streams.size() / width;
  for (size_t at = 0; at < count * width; ++at) {
    page[start + at] = streams[(at % width * count) + (at / width)];
  }
}

}  // namespace

ParquetFile::ParquetFile(std::unique_ptr<storage::ReadableFile> file) : file_(std::move(file)) {
  const int64_t size = file_->info().size_bytes;
  const std::string end = size < 12 ? "" : file_->ReadString(size - 8, 8);
  data_bytes_ = size - 8 - LittleEndian<uint32_t>(end);
  if (end.ends_with("PARE")) {
    throw FileError("it is encrypted");
  }
  if (!end.ends_with("PAR1") || data_bytes_ < 4) {
    throw FileError("it is no whole Parquet file, so it may still be being written");
  }
  footer_bytes_ = file_->ReadString(data_bytes_, size - 8 - data_bytes_);
  std::string_view input = footer_bytes_;
  footer_ = Thrift::Read(input);
  ReadElement(0, {.fits_double = true}, 0);
  ReadChunks();
}

// Returns the index behind the element and all below it.
size_t ParquetFile::ReadElement(size_t index, Leaf above, int depth) {
  using namespace element_field;  // NOLINT(google-build-using-namespace)
  std::vector<Thrift>& elements = footer_.At(footer_field::kSchema).items;
  if (index >= elements.size() || depth > 4 * records::kMostNesting) {
    throw FileError("its Parquet schema is damaged, or nested too deeply");
  }
  Thrift& element = elements[index++];
  above.is_repeated |= depth > 0 && element[kRepetition].number == kRepeated;
  above.is_optional |= depth > 0 && element[kRepetition].number != 0;
  const int64_t children = element[kChildren].number;
  if (element[kConvertedType].number == kMapType && index < elements.size() &&
      elements[index][kChildren].number == 1) {
    element.At(kConvertedType).number = kListType;
    element.Erase(kLogicalType);
    needs_copy_ = true;
  }
  for (int64_t child = 0; child < children; ++child) {
    index = ReadElement(index, above, depth + 1);
  }
  if (children > 0 || depth == 0) {
    return index;
  }
  const Thrift& decimal = element[kLogicalType][kDecimalOfLogicalType];
  const bool is_annotated = element[kConvertedType].number == kDecimalType;
  if (std::max(decimal[2].number, is_annotated ? element[kPrecision].number : 0) > 38) {
    above.wide_scale = static_cast<int16_t>(std::max(decimal[1].number, element[kScale].number));
    for (const int id : {kConvertedType, kScale, kPrecision, kLogicalType}) {
      element.Erase(id);
    }
    needs_copy_ = true;
  }
  above.fixed_bytes = element[kType].number == kFixedBytesType ? element[kTypeLength].number : 0;
  leaves_.push_back(above);
  return index;
}

void ParquetFile::ReadChunks() {
  for (const Thrift& group : footer_[footer_field::kRowGroups].items) {
    const std::vector<Thrift>& columns = group[footer_field::kColumnsOfGroup].items;
    for (size_t i = 0; i < std::min(columns.size(), leaves_.size()); ++i) {
      const Thrift& chunk = columns[i][footer_field::kMetadataOfColumn];
      leaves_[i].fits_double &= FitsDouble(chunk);
      needs_copy_ |= IsSplit(chunk, leaves_[i]);
    }
  }
}

std::string ParquetFile::ReadChunk(const Thrift& chunk, int64_t most_bytes) const {
  const int64_t dictionary = chunk[chunk_field::kDictionaryOffset].number;
  const int64_t data = chunk[chunk_field::kDataOffset].number;
  const int64_t start = dictionary >= 4 && (dictionary < data || data == 0) ? dictionary : data;
  const int64_t size = chunk[chunk_field::kSize].number;
  if (start < 0 || size < 0 || size > data_bytes_ - start) {
    throw FileError("its Parquet footer names data that it does not have");
  }
  return file_->ReadString(start, std::min(size, most_bytes));
}

void ParquetFile::CheckPages() const {
  // A checksum stands early in a page's header, and a writer gives one to all pages or to none.
  constexpr int64_t kStartBytes = 32;
  bool is_first = true;
  for (const Thrift& group : footer_[footer_field::kRowGroups].items) {
    for (const Thrift& column : group[footer_field::kColumnsOfGroup].items) {
      const Thrift& chunk = column[footer_field::kMetadataOfColumn];
      if (chunk[chunk_field::kValues].number == 0) {
        continue;
      }
      if (std::exchange(is_first, false) &&
          !Thrift::StartsWithField(ReadChunk(chunk, kStartBytes), page_field::kChecksum)) {
        return;
      }
      ForEachPage(ReadChunk(chunk), [](const Thrift& header, std::string_view data) {
        const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(data.begin()), data.size());
        if (header.Has(page_field::kChecksum) &&
            sum != static_cast<uint32_t>(header[page_field::kChecksum].number)) {
          throw FileError("a page of its Parquet data fails its checksum, so it is damaged");
        }
      });
    }
  }
}

// The chunk's pages without compression, and in the encoding PLAIN where they were split.
std::string ParquetFile::Unsplit(const Thrift& chunk, const Leaf& leaf) const {
  using namespace page_field;  // NOLINT(google-build-using-namespace)
  std::string pages;
  ForEachPage(ReadChunk(chunk), [&](Thrift& header, std::string_view data) {
    // Version 2 keeps the levels out of the compression. In version 1, each kind has its size.
    const Thrift& second = header[kVersion2];
    size_t start = std::min(data.size(), static_cast<size_t>(second[kDefinitionBytes].number) +
                                             static_cast<size_t>(second[kRepetitionBytes].number));
    const bool is_compressed = !second.Has(kIsCompressed) || second[kIsCompressed].number != 0;
    std::string page(data.substr(0, start));
    page +=
        DecompressPage(is_compressed ? chunk[chunk_field::kCodec].number : 0, data.substr(start));
    for (const bool has_levels : {leaf.is_repeated, leaf.is_optional}) {
      if (has_levels && header.Has(kVersion1) && start < page.size()) {
        start += size_t{4} + LittleEndian<uint32_t>(std::string_view(page).substr(start));
      }
    }
    if (header.Has(kVersion1) || header.Has(kVersion2)) {
      Thrift& encoding = header.Has(kVersion1) ? header.At(kVersion1).At(kEncodingOfVersion1)
                                               : header.At(kVersion2).At(kEncodingOfVersion2);
      if (encoding.number == kByteStreamSplit) {
        JoinStreams(page, start, leaf.fixed_bytes);
        encoding.number = 0;
      }
    }
    header.At(kPlainSize).number = header.At(page_field::kSize).number = std::ssize(page);
    header.Erase(kChecksum);
    pages.append(header.Written()).append(page);
  });
  return pages;
}

// The data stays where it is. Chunks that are written anew follow it.
void ParquetFile::WriteCopy(ScratchFile& copy) {
  for (int64_t offset = 0; offset < data_bytes_; offset += kMebibyte) {
    copy.Append(file_->ReadString(offset, std::min(kMebibyte, data_bytes_ - offset)));
  }
  for (Thrift& group : footer_.At(footer_field::kRowGroups).items) {
    std::vector<Thrift>& columns = group.At(footer_field::kColumnsOfGroup).items;
    for (size_t i = 0; i < std::min(columns.size(), leaves_.size()); ++i) {
      Thrift& chunk = columns[i].At(footer_field::kMetadataOfColumn);
      if (leaves_[i].wide_scale) {
        chunk.Erase(chunk_field::kStatistics);
      }
      if (IsSplit(chunk, leaves_[i])) {
        const std::string pages = Unsplit(chunk, leaves_[i]);
        chunk.At(chunk_field::kCodec).number = 0;
        chunk.At(chunk_field::kSize).number = std::ssize(pages);
        chunk.At(chunk_field::kDataOffset).number = copy.size_bytes();
        chunk.Erase(chunk_field::kDictionaryOffset);
        copy.Append(pages);
      }
    }
  }
  const std::string footer = footer_.Written();
  const auto size = static_cast<uint32_t>(footer.size());
  copy.Append(footer);
  copy.Append({reinterpret_cast<const char*>(&size), sizeof size});
  copy.Append("PAR1");
  copy.Close();
}

}  // namespace silt::sources::files
