#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "sources/records/absences.h"
#include "sources/records/input.h"

namespace silt::sources::records {

// What reading all of a batch has shown.
struct Outcome {
  Shape shape;
  int64_t rows = 0;
  int64_t rescued_rows = 0;
  std::shared_ptr<Rejects> rejects;
  std::vector<Absence> absences;

  BatchEnd ToEnd() const {
    return {{.read = rows, .rejected = rejects->count(), .rescued = rescued_rows},
            rejects->Query(),
            rejects,
            absences};
  }
};

// Turns one reading of the records into rows.
class Pass {
 public:
  Pass(engine::Session& session, Input& input, const Shape& shape, Purpose purpose);

  // Its Fill takes the shape's columns, kRescuedColumn, the envelope's and optionally _metadata, or
  // else no columns.
  std::unique_ptr<engine::RowReader> NewReader();
  // Reads everything on the engine's number of threads, and keeps no rows.
  void RunDry();
  double FractionDone() const { return reading_->FractionDone(); }

  // Whether all records have been read. Only then may it be concluded, once.
  bool is_complete() const { return is_complete_; }
  Outcome Conclude();

 private:
  class Reader;

  engine::Session& session_;
  Purpose purpose_;
  int64_t size_bytes_;
  const Shape start_shape_;
  const schema::Schema known_columns_;
  std::unique_ptr<Reading> reading_;
  std::atomic<bool> is_abandoned_ = false;

  std::mutex mutex_;
  int active_readers_ = 0;
  Outcome outcome_;
  Absences absences_;
  bool is_complete_ = false;
};

}  // namespace silt::sources::records
