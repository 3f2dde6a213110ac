#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "sources/records/row_builder.h"

namespace silt::sources::records {

inline constexpr size_t kMostRecordBytes = size_t{16} << 20U;
inline constexpr size_t kPaddingBytes = 64;
inline constexpr int kMostNesting = 64;

// A message of a topic that has no value.
struct Tombstone {
  std::string_view topic;
  std::string key;        // As JSON, if it can be had so.
  schema::Schema stated;  // The key's types, if its format states them.
  bool follows_gap = false;
  bool follows_own_key = false;  // Whether the record just before it has the same key.
};

// One thread's parser for records of one kind.
class RecordParser {
 public:
  virtual ~RecordParser() = default;
  // Hands the record's values to the builder. Returns false for one that is no row, such as a blank
  // line. Throws BadRecord. The bytes behind the record must be readable, as after Pad.
  virtual bool Parse(std::string_view record) = 0;
  // The same, for a parser of events.
  virtual bool ParseTombstone(const Tombstone& /*tombstone*/) { return false; }
  // Whether the record just parsed was an event that deletes a row, of whatever table.
  virtual bool was_deletion() const { return false; }
  // Whether the same record has a further row, for which it must be parsed again.
  virtual bool has_more() const { return false; }
  // Sets the envelope's columns for the row just parsed. `arrival` rises from record to record.
  virtual void Annotate(std::span<engine::ColumnWriter> /*columns*/, size_t /*row*/,
                        int64_t /*arrival*/) const {}
};

// Records that are events about rows.
class Envelope {
 public:
  virtual ~Envelope() = default;
  // Those that follow a row's own.
  virtual schema::Schema columns() const = 0;
  // The columns of the rows within records of these types.
  virtual schema::Schema RowColumns(const schema::Schema& stated) const = 0;
  virtual std::unique_ptr<RecordParser> NewParser(RowBuilder& builder,
                                                  const schema::Schema& stated) const = 0;
};

// For JSON objects, in the envelope of the builder's options if they have one. `stated` are the
// records' types, if their format states them.
std::unique_ptr<RecordParser> MakeParser(RowBuilder& builder, const schema::Schema& stated = {});
// With `has_cells`, a string's type is told from its text, as in CSV.
std::unique_ptr<RecordParser> MakeJsonParser(RowBuilder& builder, bool has_cells = false);
// Each record is a row with the one column `value`.
std::unique_ptr<RecordParser> MakeTextParser(RowBuilder& builder);

// Makes room behind the text for simdjson to read ahead.
void Pad(std::string& text);

}  // namespace silt::sources::records
