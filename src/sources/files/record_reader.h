#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sources/files/text_stream.h"
#include "sources/records/parser.h"

// A file is cut into blocks of whole records by one thread at a time, which is quick. All threads
// then parse blocks side by side.
namespace silt::sources::files {

using records::BadRecord;
using records::Conventions;
using records::kMostRecordBytes;
using records::RecordParser;
using records::RowBuilder;

struct Record {
  uint32_t offset = 0;  // In the block's text.
  uint32_t size = 0;
  int64_t line = 0;
  const char* fault = nullptr;  // If it is already known to be bad.
};

struct Block {
  std::string text;  // With room behind it for simdjson to read ahead.
  std::vector<Record> records;
  bool ends_open = false;  // Whether the file ends with the last record, and no line break.
  // Whether the file ends with this block, and no record or footer is left open.
  bool ends_whole = false;

  std::string_view TextOf(const Record& record) const {
    return {text.data() + record.offset, record.size};
  }
};

struct ReadContext {
  const Landing& landing;
  const InputFile& file;
  const Options& options;
  const schema::Schema& known_columns;
  bool needs_loaded_lines = false;
};

// Its calls throw FileError for what spoils the whole file.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // Returns false at the end. The first block is given even if it has no record.
  virtual bool Next(Block& block) = 0;
  // These two may be called by any thread once Next has returned a block. A new parser shows the
  // builder the columns that the file has whatever its records hold.
  virtual std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const = 0;
  virtual const Conventions& conventions() const = 0;

  virtual const ByteStream& bytes() const = 0;
  // How many lines have been given so far.
  virtual int64_t lines() const = 0;
};

// What the formats that are made of lines share.
class TextReader : public RecordReader {
 public:
  explicit TextReader(const ReadContext& context);

  bool Next(Block& block) override;
  const Conventions& conventions() const override { return *conventions_; }
  const ByteStream& bytes() const override { return stream_.bytes(); }
  int64_t lines() const override { return lines_; }

 protected:
  // Looks at the start of the file. Returns how much of it comes before the records.
  virtual size_t Begin(std::string_view /*text*/, bool /*is_all*/) { return 0; }
  // Adds the whole records of `text` from `start` on, and returns where the rest begins. By default
  // each line is one. It stops at a record that is too long.
  virtual size_t Cut(std::string_view text, size_t start, bool is_last,
                     std::vector<Record>& records);
  // Whether reading can go on at the next line after a record that is too long.
  virtual bool can_skip_record() const { return true; }
  // Whether Cut carries nothing from one record to the next.
  virtual bool can_resume() const { return true; }
  // Whether nothing that is appended can change what the file's last block was cut into, or needs
  // it.
  virtual bool IsSettled(const Block& /*last*/) const { return true; }
  // Is offered a record that is too long, with its start in `text`. If it takes it, it draws the
  // rest from `stream`, leaves in `text` what follows the record, and counts its lines.
  virtual bool TakeLongRecord(std::string& /*text*/, TextStream& /*stream*/) { return false; }
  // For conventions: the delimiter, and the values in a record.
  virtual char delimiter() const { return '\0'; }
  virtual void VisitValues(std::string_view /*record*/,
                           const Conventions::Visitor& /*visit*/) const {}

  // Adds text[start, end) as a record, less carriage returns, and counts `line_breaks` more lines.
  void AddRecord(std::string_view text, size_t start, size_t end, int64_t line_breaks,
                 std::vector<Record>& records);
  void CountLines(int64_t count) { lines_ += count; }
  const ReadContext& context() const { return context_; }

 private:
  void SkipLongRecord(Block& block, size_t start);
  void VisitAllValues(const Conventions::Visitor& visit) const;

  ReadContext context_;
  TextStream stream_;
  std::unique_ptr<Conventions> conventions_;
  std::string carried_;
  bool is_at_end_ = false;
  int64_t lines_ = 0;
};

// Not for Parquet.
std::unique_ptr<RecordReader> OpenRecords(const ReadContext& context);

std::unique_ptr<RecordReader> OpenAvro(const ReadContext& context);
std::unique_ptr<RecordReader> OpenCsv(const ReadContext& context);
std::unique_ptr<RecordReader> OpenJson(const ReadContext& context);
// The types that an Avro file states. A union of several is void.
schema::Schema ReadAvroSchema(const Landing& landing, const InputFile& file);

}  // namespace silt::sources::files
