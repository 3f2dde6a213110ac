#pragma once

#include <memory>
#include <string_view>

#include "sources/records/parser.h"
#include "sources/records/rejects.h"

// What a source must offer for its records to become a batch.
namespace silt::sources::records {

enum class Purpose : uint8_t {
  kSample,  // Learns the shape from a few of the records.
  kLearn,   // Learns it from all.
  kRead,    // Throws BatchRevised on meeting what is still to be learned.
};

// One thread's way through a share of the records. The last three calls are about the one that Next
// has found.
class Cursor {
 public:
  struct Found {
    std::string_view text;
    int64_t line = 0;
    int64_t arrival = 0;
    RecordParser* parser = nullptr;        // Null for a row of NULLs.
    const char* fault = nullptr;           // If it is already known to be bad.
    const Tombstone* tombstone = nullptr;  // In place of the text.
  };

  virtual ~Cursor() = default;
  // Returns false at the end. Calls RowBuilder::BeginPart where the records' origin changes.
  virtual bool Next(Found& found) = 0;
  // Gives the builder values that the record itself lacks.
  virtual void Complete() {}
  virtual void Describe(engine::ColumnWriter& metadata, size_t row) const = 0;
  // Throws unless bad records are quarantined. `rejects` is null while learning.
  virtual void Reject(std::string_view reason, Rejects* rejects) = 0;
};

// One reading of all the records, shared among threads.
class Reading {
 public:
  virtual ~Reading() = default;
  virtual std::unique_ptr<Cursor> NewCursor(RowBuilder& builder) = 0;
  virtual double FractionDone() const = 0;
  // It has ended, and what it has shown counts.
  virtual void Conclude() {}
};

// A batch's records, which can be read any number of times.
class Input {
 public:
  virtual ~Input() = default;
  virtual int64_t size_bytes() const = 0;
  virtual schema::Field metadata_column() const = 0;
  virtual std::unique_ptr<Reading> Start(Purpose purpose, const schema::Schema& known_columns) = 0;
};

}  // namespace silt::sources::records
