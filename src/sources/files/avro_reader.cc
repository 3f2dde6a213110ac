// Avro's object container files. A record's number stands in for its line.

#include "base/units.h"
#include "sources/files/record_reader.h"
#include "sources/records/avro_datum.h"

namespace silt::sources::files {
namespace {

using records::AvroSchema;

constexpr int64_t kMostBlockBytes = 256 * kMebibyte;
constexpr int64_t kSyncBytes = 16;

class Container {
 public:
  Container(const Landing& landing, const InputFile& file) : stream_(landing, file) {
    if (!Want(4) || Take(4) != "Obj\x01") {
      throw FileError("it does not start as an Avro file does");
    }
    for (int64_t left = TakeCount(); left > 0; left = left > 1 ? left - 1 : TakeCount()) {
      const std::string key = Take(TakeLong());
      header_[key] = Take(TakeLong());
    }
    sync_ = Take(kSyncBytes);
  }

  std::string_view schema() { return header_["avro.schema"]; }
  const ByteStream& stream() const { return stream_; }

  // Gives the next block's data, and returns its number of records.
  std::optional<int64_t> NextBlock(std::string& data) {
    if (!Want(1)) {
      return std::nullopt;
    }
    const int64_t count = TakeLong();
    data = Decompress(Take(TakeLong()));
    if (Take(kSyncBytes) != sync_) {
      throw FileError("its Avro data is damaged: a block does not end with the file's marker");
    }
    return count;
  }

 private:
  bool Want(int64_t size) {
    constexpr int64_t kPieceBytes = 1 << 16;
    if (size > kMostBlockBytes) {
      throw FileError("an Avro block is past the limit of 256 MiB");
    }
    if (std::ssize(buffer_) - position_ < size) {
      buffer_.erase(0, std::exchange(position_, 0));
      stream_.Append(buffer_, std::max(size, kPieceBytes));
    }
    return std::ssize(buffer_) - position_ >= size;
  }

  template <typename Read>
  auto Consume(int64_t most_bytes, const Read& read) {
    Want(most_bytes);
    AvroInput input(std::string_view(buffer_).substr(position_));
    auto value = read(input);
    position_ = std::ssize(buffer_) - std::ssize(input.rest());
    return value;
  }

  int64_t TakeLong() { return Consume(10, std::mem_fn(&AvroInput::Long)); }
  int64_t TakeCount() { return Consume(20, std::mem_fn(&AvroInput::BlockSize)); }
  std::string Take(int64_t size) {
    return Consume(size, [&](AvroInput& input) { return std::string(input.Fixed(size)); });
  }

  std::string Decompress(std::string packed) {
    const std::string& codec = header_["avro.codec"];
    if (codec.empty() || codec == "null") {
      return packed;
    }
    if (codec != "bzip2" && codec != "xz") {
      return UnpackAvroBlock(codec, packed, kMostBlockBytes);
    }
    ArchiveReader reader(ArchiveReader::Kind::kStream, std::ssize(packed),
                         [&](int64_t offset) { return packed.substr(offset); });
    reader.NextMember();
    std::string data;
    while (reader.Append(data, packed.size() + data.size() + 1)) {
      if (std::ssize(data) > kMostBlockBytes) {
        throw FileError("a block of its compressed data is damaged, or past the limit of {}",
                        FormatBytes(kMostBlockBytes));
      }
    }
    return data;
  }

  ByteStream stream_;
  std::string buffer_;
  int64_t position_ = 0;
  std::map<std::string, std::string> header_;
  std::string sync_;
};

class AvroReader final : public RecordReader {
 public:
  explicit AvroReader(const ReadContext& context)
      : container_(context.landing, context.file),
        schema_(container_.schema()),
        conventions_(context.options, '\0', [](const Conventions::Visitor& /*visit*/) {}) {}

  bool Next(Block& block) override {
    constexpr size_t kJsonBytes = size_t{1} << 19U;
    block.text.clear();
    block.records.clear();
    const bool was_at_end = is_at_end_;
    while (!is_at_end_ && block.text.size() < kJsonBytes) {
      if (records_left_ > 0) {
        const auto start = static_cast<uint32_t>(block.text.size());
        schema_.AppendJson(input_, block.text);
        block.records.push_back(
            {start, static_cast<uint32_t>(block.text.size() - start), ++records_read_});
        --records_left_;
      } else if (!input_.rest().empty()) {
        throw FileError("its Avro data is damaged: a block holds more than its records");
      } else {
        const auto count = container_.NextBlock(data_);
        is_at_end_ = !count;
        records_left_ = count.value_or(0);
        input_ = AvroInput(count ? std::string_view(data_) : "");
      }
    }
    block.ends_open = false;
    records::Pad(block.text);
    return !was_at_end;
  }

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return records::MakeParser(builder, schema_.Columns());
  }
  const Conventions& conventions() const override { return conventions_; }
  const ByteStream& bytes() const override { return container_.stream(); }
  int64_t lines() const override { return records_read_; }

 private:
  Container container_;
  AvroSchema schema_;
  Conventions conventions_;
  std::string data_;
  AvroInput input_{""};
  int64_t records_left_ = 0;
  int64_t records_read_ = 0;
  bool is_at_end_ = false;
};

}  // namespace

std::unique_ptr<RecordReader> OpenAvro(const ReadContext& context) {
  return std::make_unique<AvroReader>(context);
}

schema::Schema ReadAvroSchema(const Landing& landing, const InputFile& file) {
  return AvroSchema(Container(landing, file).schema()).Columns();
}

}  // namespace silt::sources::files
