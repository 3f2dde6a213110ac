#include "sources/files/record_reader.h"

#include <algorithm>

#include "sources/files/dms_files.h"

namespace silt::sources::files {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 19U;
constexpr const char* kTooLong = "the record is longer than the limit of 16 MiB";

// The format text: each line is a row with one column.
class LineReader final : public TextReader {
 public:
  using TextReader::TextReader;

  std::unique_ptr<RecordParser> NewParser(RowBuilder& builder) const override {
    return records::MakeTextParser(builder);
  }
};

}  // namespace

TextReader::TextReader(const ReadContext& context)
    : context_(context), stream_(context.landing, context.file, context.options.encoding) {}

bool TextReader::Next(Block& block) {
  if (is_at_end_) {
    return false;
  }
  // The first block is read all the same, since it tells how the file is written.
  if (conventions_ && !context_.needs_loaded_lines && can_resume() && stream_.SkipLoaded()) {
    carried_.clear();
    lines_ = context_.file.lines_loaded;
  }
  block.records.clear();
  block.text = carried_;
  // Reading as much again keeps the cost of a long record in proportion to it.
  const size_t wanted =
      carried_.size() > kMostRecordBytes ? kBlockBytes : std::max(kBlockBytes, carried_.size());
  stream_.Append(block.text, wanted);
  is_at_end_ =
      block.text.size() < carried_.size() + (wanted / 4) && !stream_.Append(block.text, wanted);
  size_t start = 0;
  if (!conventions_) {
    start = Begin(block.text, is_at_end_);
    conventions_ = std::make_unique<Conventions>(
        context_.options, delimiter(), std::bind_front(&TextReader::VisitAllValues, this));
  }
  const size_t rest = Cut(block.text, start, is_at_end_, block.records);
  carried_.assign(block.text, rest);
  block.ends_open = is_at_end_ && !block.records.empty() && rest == block.text.size() &&
                    !block.text.ends_with('\n') && !block.text.ends_with('\r');
  block.ends_whole =
      is_at_end_ && rest == block.text.size() && can_resume() && IsSettled(block) &&
      (block.records.empty() || block.records.back().offset + block.records.back().size < rest);
  block.text.resize(rest);
  if (carried_.size() > kMostRecordBytes && block.records.empty()) {
    is_at_end_ = false;
    if (!TakeLongRecord(carried_, stream_)) {
      SkipLongRecord(block, rest);
    }
  }
  is_at_end_ = is_at_end_ && carried_.size() <= kMostRecordBytes;
  records::Pad(block.text);
  return true;
}

// Only its start is kept.
void TextReader::SkipLongRecord(Block& block, size_t start) {
  constexpr size_t kKeptBytes = 1 << 16;
  if (!can_skip_record() || !context_.options.quarantines) {
    throw FileError("{}", kTooLong).AtLine(lines_ + 1);
  }
  block.text.append(carried_, 0, std::min(kKeptBytes, carried_.find('\n')));
  AddRecord(block.text, start, block.text.size(), 1, block.records);
  block.records.back().fault = kTooLong;
  while (!carried_.empty() && carried_.find('\n') == std::string::npos) {
    carried_.clear();
    stream_.Append(carried_, kBlockBytes);
  }
  carried_.erase(0, carried_.find('\n') + 1);
}

size_t TextReader::Cut(std::string_view text, size_t start, bool is_last,
                       std::vector<Record>& records) {
  while (start < text.size()) {
    const size_t end = std::min(text.find('\n', start), text.size());
    if ((end == text.size() && !is_last) || end - start > kMostRecordBytes) {
      break;
    }
    AddRecord(text, start, end, 1, records);
    start = std::min(end + 1, text.size());
  }
  return start;
}

void TextReader::AddRecord(std::string_view text, size_t start, size_t end, int64_t line_breaks,
                           std::vector<Record>& records) {
  while (end > start && text[end - 1] == '\r') {
    --end;
  }
  records.push_back({static_cast<uint32_t>(start), static_cast<uint32_t>(end - start), lines_ + 1,
                     end - start > kMostRecordBytes ? kTooLong : nullptr});
  lines_ += line_breaks;
}

void TextReader::VisitAllValues(const Conventions::Visitor& visit) const {
  ReadContext whole = context_;
  whole.needs_loaded_lines = true;
  const auto reader = OpenRecords(whole);
  for (Block block; reader->Next(block);) {
    for (const Record& record : block.records) {
      VisitValues(block.TextOf(record), visit);
    }
  }
}

std::unique_ptr<RecordReader> OpenRecords(const ReadContext& context) {
  if (context.options.dms && context.file.format != Format::kJson) {
    return OpenDmsFile(context);
  }
  switch (context.file.format) {
    case Format::kAvro:
      return OpenAvro(context);
    case Format::kCsv:
    case Format::kWorkbook:
      return OpenCsv(context);
    case Format::kJson:
    case Format::kXml:
      return OpenJson(context);
    default:
      return std::make_unique<LineReader>(context);
  }
}

}  // namespace silt::sources::files
