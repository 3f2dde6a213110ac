#include "sources/files/record_pass.h"

#include <algorithm>
#include <future>

#include "base/strings.h"
#include "storage/path.h"

namespace silt::sources::files {

class RecordPass::Reader final : public engine::RowReader {
 public:
  explicit Reader(RecordPass& pass)
      : pass_(pass), builder_(pass.start_shape_, pass.purpose_ != Purpose::kRead) {}

  size_t Fill(std::vector<engine::ColumnWriter>& columns, size_t capacity) override {
    if (!std::exchange(has_started_, true)) {
      const std::scoped_lock lock(pass_.mutex_);
      ++pass_.active_readers_;
    }
    const size_t data_count = columns.empty() ? 0 : pass_.known_columns_.size() + 1;
    size_t rows = 0;
    while (rows < capacity && !has_ended_) {
      if (next_record_ == block_.records.size()) {
        Advance();
      } else if (Take(block_.records[next_record_++], std::span(columns).first(data_count), rows)) {
        if (columns.size() > data_count) {
          Describe(columns.back(), rows);
        }
        ++rows;
        ++rows_;
      }
    }
    return rows;
  }

 private:
  void Advance() {
    const auto previous = file_;
    file_ = pass_.NextBlock(file_, block_);
    next_record_ = 0;
    if (!file_) {
      End();
      return;
    }
    is_utf8_ = IsUtf8(block_.text);
    if (file_ == previous) {
      return;
    }
    input_ = &pass_.input_.files[file_->index];
    location_ = EscapeInvalidUtf8(pass_.input_.landing.Locate(input_->path));
    builder_.BeginFile(file_->index, pass_.input_.landing.Show(input_->path), location_,
                       file_->reader->conventions());
    builder_.BeginRecord(1, {}, 0);
    parser_ = file_->reader->NewParser(builder_);
    folder_values_ = input_->FolderValues();
  }

  void End() {
    has_ended_ = true;
    const std::scoped_lock lock(pass_.mutex_);
    BatchOutcome& outcome = pass_.outcome_;
    outcome.shape.Merge(builder_.shape());
    outcome.rows += rows_;
    outcome.rescued_rows += rescued_rows_;
    pass_.is_complete_ = --pass_.active_readers_ == 0 && !pass_.is_abandoned_;
    // If such a line is completed later, it is read again.
    for (const auto& [index, line] :
         pass_.is_complete_ ? pass_.rejected_last_lines_ : std::map<size_t, int64_t>()) {
      outcome.files[index].lines = line - 1;
      outcome.files[index].ends_open = false;
    }
  }

  // Returns whether the record gave a row.
  bool Take(const Record& record, std::span<engine::ColumnWriter> columns, size_t row) {
    if (record.line <= input_->lines_loaded) {
      return false;
    }
    const std::string_view text = block_.TextOf(record);
    builder_.BeginRecord(record.line, columns, row);
    try {
      if (record.fault != nullptr || (!is_utf8_ && !IsUtf8(text))) {
        throw BadRecord(
            "{}", record.fault != nullptr
                      ? record.fault
                      : "it is not valid UTF-8 (if the file has another encoding, set encoding)");
      }
      if (!parser_->Parse(text)) {
        return false;
      }
    } catch (const BadRecord& fault) {
      builder_.AbandonRecord();
      Reject(record, fault.what());
      return false;
    }
    for (const auto& [name, value] : folder_values_) {
      builder_.PutFolderValue(name, value);
    }
    rescued_rows_ += builder_.EndRecord() ? 1 : 0;
    return true;
  }

  void Reject(const Record& record, std::string_view reason) {
    const std::string_view text = block_.TextOf(record);
    if (!pass_.input_.options.quarantines) {
      throw Error(
          "{}:{}: {}: {}. Mend the file, or set on_error quarantine to load the other records.",
          pass_.input_.landing.Show(input_->path), record.line, reason,
          EscapeInvalidUtf8(Excerpt(text)));
    }
    if (pass_.purpose_ != Purpose::kRead) {
      return;
    }
    pass_.outcome_.rejects->Add(location_, record.line, text, reason);
    if (block_.ends_open && &record == &block_.records.back()) {
      const std::scoped_lock lock(pass_.mutex_);
      pass_.rejected_last_lines_[file_->index] = record.line;
    }
  }

  void Describe(engine::ColumnWriter& metadata, size_t row) const {
    metadata.SetPresent(row);
    metadata.child(0).SetBytes(row, location_);
    metadata.child(1).SetBytes(row, storage::NameOf(location_));
    metadata.child(2).Set(row, input_->info.size_bytes);
    metadata.child(3).Set(row, input_->info.modified_ms() * 1000);
  }

  RecordPass& pass_;
  RowBuilder builder_;
  bool has_started_ = false;
  bool has_ended_ = false;
  std::shared_ptr<OpenFile> file_;
  const InputFile* input_ = nullptr;
  std::string location_;
  std::vector<std::pair<std::string, std::optional<std::string>>> folder_values_;
  std::unique_ptr<RecordParser> parser_;
  Block block_;
  bool is_utf8_ = true;
  size_t next_record_ = 0;
  int64_t rows_ = 0;
  int64_t rescued_rows_ = 0;
};

RecordPass::RecordPass(const BatchInput& input, Shape shape, SetAside set_aside, Purpose purpose)
    : input_(input),
      purpose_(purpose),
      start_shape_(shape),
      known_columns_(shape.ToSchema()),
      set_aside_(std::move(set_aside)),
      outcome_{.shape = std::move(shape),
               .files = std::vector<FileOutcome>(input.files.size()),
               .rejects = std::make_shared<Rejects>(input.engine)} {
  for (const InputFile& file : input.files) {
    total_bytes_ += file.info.size_bytes;
  }
}

std::unique_ptr<engine::RowReader> RecordPass::NewReader() {
  return std::make_unique<Reader>(*this);
}

void RecordPass::RunDry() {
  const auto read_all = [this] {
    try {
      std::vector<engine::ColumnWriter> none;
      NewReader()->Fill(none, SIZE_MAX);
    } catch (...) {
      is_abandoned_ = true;
      throw;
    }
  };
  // Little is read on one thread, so that the first fault in it is the one reported.
  constexpr int64_t kBytesPerThread = 1 << 20;
  const int64_t threads =
      purpose_ == Purpose::kSample
          ? 1
          : std::min<int64_t>(input_.engine.threads(), total_bytes_ / kBytesPerThread);
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < threads) {
    helpers.push_back(std::async(std::launch::async, read_all));
  }
  read_all();
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
}

double RecordPass::FractionDone() const {
  return static_cast<double>(bytes_read_) / static_cast<double>(total_bytes_);
}

std::shared_ptr<RecordPass::OpenFile> RecordPass::NextBlock(std::shared_ptr<OpenFile> file,
                                                            Block& block) {
  constexpr size_t kSampledFiles = 4;
  const size_t file_count = purpose_ == Purpose::kSample
                                ? std::min(kSampledFiles, input_.files.size())
                                : input_.files.size();
  bool goes_on = file && purpose_ != Purpose::kSample;
  while (!is_abandoned_ && !(goes_on && ReadBlock(*file, block))) {
    const std::scoped_lock lock(mutex_);
    std::erase(open_files_, file);
    while (set_aside_.contains(next_file_)) {
      ++next_file_;
    }
    if (next_file_ < file_count) {
      open_files_.push_back(std::make_shared<OpenFile>());
      open_files_.back()->index = next_file_++;
    }
    if (open_files_.empty()) {
      return nullptr;
    }
    file = open_files_.back();
    goes_on = true;
  }
  return is_abandoned_ ? nullptr : file;
}

bool RecordPass::ReadBlock(OpenFile& file, Block& block) {
  const std::scoped_lock lock(file.mutex);
  if (std::exchange(file.is_done, true)) {
    return false;
  }
  const InputFile& input = input_.files[file.index];
  FileOutcome& outcome = outcome_.files[file.index];
  SetAside failed;
  input_.Attempt(file.index, failed, [&] {
    if (!file.reader) {
      file.reader = OpenRecords({input_.landing, input, input_.options, known_columns_});
    }
    const int64_t before = file.reader->bytes().bytes_read();
    file.is_done = !file.reader->Next(block);
    bytes_read_ += file.reader->bytes().bytes_read() - before;
  });
  if (!failed.empty()) {
    // Rows of the file may have gone to the query already, so that must start again.
    if (purpose_ == Purpose::kRead) {
      throw BatchRevised("{} keeps changing while it is read", input_.landing.Show(input.path));
    }
    const std::scoped_lock pass_lock(mutex_);
    set_aside_.merge(failed);
    return false;
  }
  if (file.is_done) {
    outcome.digest = file.reader->bytes().digest();
    outcome.lines = file.reader->lines();
  } else {
    outcome.ends_open = block.ends_open;
  }
  return !file.is_done;
}

}  // namespace silt::sources::files
