// A batch of JSON, CSV, Avro or text files, and of those with such a stand-in.

#include <algorithm>

#include "base/strings.h"
#include "sources/files/batch.h"
#include "sources/files/record_reader.h"
#include "sources/records/batch.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

using records::Purpose;

// What readings of the files have shown.
struct Findings {
  SetAside set_aside;
  std::vector<FileOutcome> files;
  NamesByFile names;
};

// Each thread takes a file of its own while there are any, and then helps with the others'.
class FileReading final : public records::Reading {
 public:
  struct OpenFile {
    size_t index = 0;
    std::mutex mutex;
    std::unique_ptr<RecordReader> reader;
    bool is_done = false;
  };

  FileReading(const BatchInput& input, Findings& findings, Purpose purpose,
              schema::Schema known_columns)
      : input_(input),
        findings_(findings),
        purpose_(purpose),
        known_columns_(std::move(known_columns)),
        own_{findings.set_aside, std::vector<FileOutcome>(input.files.size())} {}

  std::unique_ptr<records::Cursor> NewCursor(RowBuilder& builder) override;
  double FractionDone() const override {
    return static_cast<double>(bytes_read_) / static_cast<double>(1 + input_.size_bytes());
  }
  void Conclude() override {
    // If such a line is completed later, it is read again.
    for (const auto& [index, line] : rejected_last_lines_) {
      own_.files[index].lines = line - 1;
      own_.files[index].ends_open = false;
    }
    findings_ = std::move(own_);
  }

  void NoteNames(size_t index, const std::vector<size_t>& names) {
    const std::scoped_lock lock(mutex_);
    if (purpose_ != Purpose::kSample) {
      std::vector<size_t>& all = own_.names[index];
      all.insert(all.end(), names.begin(), names.end());
      std::ranges::sort(all);
      all.erase(std::ranges::unique(all).begin(), all.end());
    }
  }

  void RejectLastLine(size_t index, int64_t line) {
    const std::scoped_lock lock(mutex_);
    rejected_last_lines_[index] = line;
  }

  // Fills `block` from `file` or, when that is done, from another. Null when all are.
  std::shared_ptr<OpenFile> NextBlock(std::shared_ptr<OpenFile> file, Block& block) {
    constexpr size_t kSampledFiles = 4;
    const size_t file_count = purpose_ == Purpose::kSample
                                  ? std::min(kSampledFiles, input_.files.size())
                                  : input_.files.size();
    bool goes_on = file && purpose_ != Purpose::kSample;
    while (!(goes_on && ReadBlock(*file, block))) {
      const std::scoped_lock lock(mutex_);
      std::erase(open_files_, file);
      while (own_.set_aside.contains(next_file_)) {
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
    return file;
  }

 private:
  bool ReadBlock(OpenFile& file, Block& block) {
    const std::scoped_lock lock(file.mutex);
    if (std::exchange(file.is_done, true)) {
      return false;
    }
    const InputFile& input = input_.files[file.index];
    FileOutcome& outcome = own_.files[file.index];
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
      const std::scoped_lock shared_lock(mutex_);
      own_.set_aside.merge(failed);
      return false;
    }
    if (file.is_done) {
      outcome.digest = file.reader->bytes().digest();
      outcome.lines = file.reader->lines();
    } else {
      outcome.ends_open = block.ends_open;
      outcome.ends_whole = block.ends_whole;
    }
    return !file.is_done;
  }

  const BatchInput& input_;
  Findings& findings_;
  Purpose purpose_;
  const schema::Schema known_columns_;
  std::atomic<int64_t> bytes_read_ = 0;

  std::mutex mutex_;
  size_t next_file_ = 0;
  std::vector<std::shared_ptr<OpenFile>> open_files_;
  std::map<size_t, int64_t> rejected_last_lines_;
  Findings own_;
};

class FileCursor final : public records::Cursor {
 public:
  FileCursor(const BatchInput& batch, FileReading& reading, RowBuilder& builder)
      : batch_(batch), reading_(reading), builder_(builder) {}

  bool Next(Found& found) override {
    do {
      while (next_record_ == block_.records.size()) {
        if (!Advance()) {
          return false;
        }
      }
      record_ = &block_.records[next_record_++];
    } while (record_->line <= input_->lines_loaded);
    found = {block_.TextOf(*record_), record_->line,
             static_cast<int64_t>(file_->index << 36U) + record_->line, parser_.get(),
             record_->fault};
    if (!is_utf8_ && found.fault == nullptr && !IsUtf8(found.text)) {
      found.fault = "it is not valid UTF-8 (if the file has another encoding, set encoding)";
    }
    return true;
  }

  void Complete() override {
    for (const auto& [name, value] : folder_values_) {
      builder_.PutFolderValue(name, value);
    }
  }

  void Describe(engine::ColumnWriter& metadata, size_t row) const override {
    metadata.SetPresent(row);
    metadata.child(0).SetBytes(row, location_);
    metadata.child(1).SetBytes(row, storage::NameOf(location_));
    metadata.child(2).Set(row, input_->info.size_bytes);
    metadata.child(3).Set(row, input_->info.modified_ms() * 1000);
  }

  void Reject(std::string_view reason, records::Rejects* rejects) override {
    const std::string_view text = block_.TextOf(*record_);
    if (!batch_.options.quarantines) {
      throw Error(
          "{}:{}: {}: {}. Fix the file, or set on_error quarantine to load the other records.",
          batch_.landing.Show(input_->path), record_->line, reason,
          EscapeInvalidUtf8(Excerpt(text)));
    }
    if (rejects != nullptr && !input_->is_companion) {
      rejects->Add(location_, record_->line, text, reason);
    }
    if (block_.ends_open && record_ == &block_.records.back()) {
      reading_.RejectLastLine(file_->index, record_->line);
    }
  }

 private:
  // Tells the reading which columns the block has named.
  void NoteNames() {
    std::vector<size_t> names;
    for (const records::Column& column : builder_.shape().root().children) {
      const auto is_its = [&](const auto& value) {
        return EqualsIgnoreCase(value.first, column.name);
      };
      if ((column.last_record > first_object_ || column.last_header == file_->index) &&
          std::ranges::none_of(folder_values_, is_its)) {
        names.push_back(NameKey(column.name));
      }
    }
    if (!names.empty() || builder_.unknown_columns() > unknown_columns_) {
      reading_.NoteNames(file_->index, names);
    }
  }

  bool Advance() {
    // What a file has brought before speaks for it.
    if (file_ && !batch_.options.envelope && input_->lines_loaded == 0) {
      NoteNames();
    }
    first_object_ = builder_.NextObject();
    unknown_columns_ = builder_.unknown_columns();
    const auto previous = file_;
    file_ = reading_.NextBlock(file_, block_);
    next_record_ = 0;
    if (!file_) {
      return false;
    }
    is_utf8_ = IsUtf8(block_.text);
    if (file_ != previous) {
      input_ = &batch_.files[file_->index];
      location_ = EscapeInvalidUtf8(batch_.landing.Locate(input_->path));
      builder_.BeginPart(file_->index, batch_.landing.Show(input_->path) + ":", location_,
                         file_->reader->conventions());
      builder_.SetValidator(nullptr);
      builder_.BeginRecord(1, {}, 0);
      parser_ = file_->reader->NewParser(builder_);
      folder_values_ = input_->FolderValues();
    }
    return true;
  }

  const BatchInput& batch_;
  FileReading& reading_;
  RowBuilder& builder_;
  std::shared_ptr<FileReading::OpenFile> file_;
  const InputFile* input_ = nullptr;
  std::string location_;
  std::vector<std::pair<std::string, std::optional<std::string>>> folder_values_;
  std::unique_ptr<RecordParser> parser_;
  Block block_;
  bool is_utf8_ = true;
  size_t next_record_ = 0;
  // As the builder had them before the block.
  int64_t first_object_ = 0;
  int64_t unknown_columns_ = 0;
  const Record* record_ = nullptr;
};

std::unique_ptr<records::Cursor> FileReading::NewCursor(RowBuilder& builder) {
  return std::make_unique<FileCursor>(input_, *this, builder);
}

class RecordBatch final : public Batch, records::Input {
 public:
  explicit RecordBatch(BatchInput input) : input_(std::move(input)) { StartOver(); }

  std::optional<engine::Relation> Rows() override {
    std::optional<engine::Relation> rows = batch_->Rows();
    return LeaveOutStrangers() ? Rows() : rows;
  }
  bool InferFromWholeBatch() override { return batch_->InferFromWholeBatch(); }

  BatchOutcome Finish() override {
    BatchOutcome outcome{batch_->Finish()};
    outcome.files = findings_.files;
    if (LeaveOutStrangers()) {
      throw BatchRevised("the files keep changing");
    }
    input_.Record(findings_.set_aside, outcome);
    return outcome;
  }

 private:
  int64_t size_bytes() const override { return input_.size_bytes(); }
  schema::Field metadata_column() const override { return engine::MetadataColumn(); }
  std::unique_ptr<records::Reading> Start(Purpose purpose,
                                          const schema::Schema& known_columns) override {
    return std::make_unique<FileReading>(input_, findings_, purpose, known_columns);
  }

  // A file that has been set aside must leave no columns either.
  bool LeaveOutStrangers() {
    input_.SetStrangersAside(std::exchange(findings_.names, {}), findings_.set_aside);
    if (findings_.set_aside.size() == set_aside_count_) {
      return false;
    }
    StartOver();
    return true;
  }

  void StartOver() {
    Shape shape = WithStatedTypes();
    set_aside_count_ = findings_.set_aside.size();
    batch_ = std::make_unique<records::Batch>(input_.session, static_cast<records::Input&>(*this),
                                              std::move(shape));
  }

  // An envelope's parser states those of the rows within.
  Shape WithStatedTypes() {
    Shape shape = input_.shape;
    for (size_t i = 0; i < input_.files.size() && !input_.options.envelope; ++i) {
      const InputFile& file = input_.files[i];
      if (file.format == Format::kAvro && !findings_.set_aside.contains(i)) {
        input_.Attempt(i, findings_.set_aside, [&] {
          shape.Declare(ReadAvroSchema(input_.landing, file), i, input_.landing.Show(file.path));
        });
      }
    }
    return shape;
  }

  BatchInput input_;
  Findings findings_;
  size_t set_aside_count_ = 0;  // When the batch below was begun.
  std::unique_ptr<records::Batch> batch_;
};

}  // namespace

std::unique_ptr<Batch> MakeRecordBatch(BatchInput input) {
  return std::make_unique<RecordBatch>(std::move(input));
}

}  // namespace silt::sources::files
