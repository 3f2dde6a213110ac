#include "sources/records/pass.h"

#include <algorithm>
#include <future>

namespace silt::sources::records {

class Pass::Reader final : public engine::RowReader {
 public:
  explicit Reader(Pass& pass)
      : pass_(pass),
        builder_(pass.start_shape_, pass.purpose_ != Purpose::kRead),
        cursor_(pass.reading_->NewCursor(builder_)) {
    const auto& envelope = builder_.shape().options().envelope;
    envelope_count_ = envelope ? envelope->columns().size() : 0;
  }

  size_t Fill(std::vector<engine::ColumnWriter>& columns, size_t capacity) override {
    if (!std::exchange(has_started_, true)) {
      const std::scoped_lock lock(pass_.mutex_);
      ++pass_.active_readers_;
    }
    const size_t data_count = columns.empty() ? 0 : pass_.known_columns_.size() + 1;
    // DuckDB holds a chunk whole, however long its records are.
    const size_t most_bytes = columns.empty() ? SIZE_MAX : size_t{8} << 20U;
    size_t bytes = 0;
    size_t rows = 0;
    while (rows < capacity && bytes < most_bytes && !has_ended_) {
      if (!has_more_ && (pass_.is_abandoned_ || !cursor_->Next(found_))) {
        End();
      } else if (Take(std::span(columns).first(data_count), rows)) {
        if (columns.size() > data_count && envelope_count_ > 0) {
          found_.parser->Annotate(std::span(columns).subspan(data_count), rows, found_.arrival);
        }
        if (columns.size() > data_count + envelope_count_) {
          cursor_->Describe(columns.back(), rows);
        }
        bytes += found_.text.size();
        ++rows;
        ++rows_;
      }
    }
    return rows;
  }

 private:
  void End() {
    has_ended_ = true;
    const std::scoped_lock lock(pass_.mutex_);
    Outcome& outcome = pass_.outcome_;
    outcome.shape.Merge(builder_.shape());
    pass_.absences_.Merge(absences_);
    outcome.rows += rows_;
    outcome.rescued_rows += rescued_rows_;
    pass_.is_complete_ = --pass_.active_readers_ == 0 && !pass_.is_abandoned_;
  }

  // Returns whether the record gave a row.
  bool Take(std::span<engine::ColumnWriter> columns, size_t row) {
    builder_.BeginRecord(found_.line, columns, row);
    has_more_ = false;
    try {
      if (found_.fault != nullptr) {
        throw BadRecord("{}", found_.fault);
      }
      if (found_.parser == nullptr) {
        return envelope_count_ == 0;
      }
      if (!(found_.tombstone != nullptr ? found_.parser->ParseTombstone(*found_.tombstone)
                                        : found_.parser->Parse(found_.text))) {
        return false;
      }
    } catch (const BadRecord& fault) {
      builder_.AbandonRecord();
      cursor_->Reject(fault.what(),
                      pass_.purpose_ == Purpose::kRead ? pass_.outcome_.rejects.get() : nullptr);
      return false;
    }
    has_more_ = found_.parser->has_more();
    cursor_->Complete();
    if (pass_.purpose_ == Purpose::kRead && envelope_count_ == 0) {
      absences_.Note(builder_);
    }
    rescued_rows_ += builder_.EndRecord() ? 1 : 0;
    return true;
  }

  Pass& pass_;
  RowBuilder builder_;
  std::unique_ptr<Cursor> cursor_;
  Absences absences_;
  size_t envelope_count_;
  Cursor::Found found_;
  bool has_more_ = false;
  bool has_started_ = false;
  bool has_ended_ = false;
  int64_t rows_ = 0;
  int64_t rescued_rows_ = 0;
};

Pass::Pass(engine::Session& session, Input& input, const Shape& shape, Purpose purpose)
    : session_(session),
      purpose_(purpose),
      size_bytes_(input.size_bytes()),
      start_shape_(shape),
      known_columns_(shape.ToSchema()),
      reading_(input.Start(purpose, known_columns_)),
      outcome_{.shape = shape, .rejects = std::make_shared<Rejects>(session)} {}

std::unique_ptr<engine::RowReader> Pass::NewReader() {
  return std::make_unique<Reader>(*this);
}

void Pass::RunDry() {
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
          : std::min<int64_t>(session_.threads(), size_bytes_ / kBytesPerThread);
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < threads) {
    helpers.push_back(std::async(std::launch::async, read_all));
  }
  read_all();
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
}

Outcome Pass::Conclude() {
  reading_->Conclude();
  outcome_.absences = absences_.List();
  return std::move(outcome_);
}

}  // namespace silt::sources::records
