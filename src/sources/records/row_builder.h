#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/nested_json_writer.h"
#include "engine/scan/row_producer.h"
#include "sources/records/faults.h"
#include "sources/records/shape.h"
#include "sources/records/spelling.h"

namespace silt::sources::records {

// Where a value goes. Without a writer it is only checked.
struct Slot {
  Column* column = nullptr;
  engine::ColumnWriter* writer = nullptr;
  size_t row = 0;
};

// Turns one thread's records into rows. A value that asks for another schema changes this builder's
// own copy of the shape if it is learning, and else throws BatchRevised.
class RowBuilder {
 public:
  RowBuilder(Shape shape, bool is_learning) : shape_(std::move(shape)), is_learning_(is_learning) {}

  Shape& shape() { return shape_; }
  size_t part() const { return file_index_; }
  int64_t line() const { return line_; }
  // Decodes the key of the record's message as JSON, which is empty if there is none. Throws
  // BadRecord.
  std::string MessageKey() const { return message_key_ ? message_key_() : std::string(); }
  void set_message_key(std::function<std::string()> decode) { message_key_ = std::move(decode); }
  // Of the record, for messages.
  std::string Place() const;
  // A part is a file or a partition. In messages, `shown` comes directly before a line's number.
  void BeginPart(size_t index, std::string shown, std::string location,
                 const Conventions& conventions);
  // `columns` is empty, or the shape's and then kRescuedColumn.
  void BeginRecord(int64_t line, std::span<engine::ColumnWriter> columns, size_t row);
  // Returns whether a value was rescued.
  bool EndRecord();
  void AbandonRecord();
  // For a record that is parsed again from its start.
  void RestartRecord();
  // Is called before the shape changes, and may throw BadRecord, so that a bad record changes
  // nothing.
  void SetValidator(std::function<void()> validator) { validator_ = std::move(validator); }
  void Validate();

  // For types that the records themselves state.
  void Declare(const schema::Schema& fields);
  // The index of the field among the struct's children, or nothing if the schema leaves it out.
  std::optional<size_t> FieldIndex(Column& parent, std::string_view name);
  Slot TopSlot(size_t index) {
    return {&shape_.root().children[index], columns_.empty() ? nullptr : &columns_[index], row_};
  }
  // False if the record has given the column a value already.
  static bool Claim(Column& column, int64_t object) {
    return std::exchange(column.last_record, object) != object;
  }
  int64_t NextObject() { return ++objects_; }
  int64_t record_object() const { return record_object_; }
  // How often FieldIndex has found no place for a column.
  int64_t unknown_columns() const { return unknown_columns_; }

  // Each returns false if the value does not fit, which the caller then rescues.
  // Text of no stated type, as in CSV.
  bool PutCell(const Slot& slot, std::string_view text);
  // JSON's strings, and its numbers and booleans as written.
  bool PutString(const Slot& slot, std::string_view text);
  bool PutLiteral(const Slot& slot, std::string_view text);
  // Of a key=value folder. The record's own value for the column comes first.
  void PutFolderValue(const std::string& name, const std::optional<std::string>& value);
  // Readies the column for an object or an array. It may turn out a map, or text.
  void Expect(Column& column, schema::TypeId nested);

  // `is_unknown_field` is for a value that FieldIndex found no place for.
  void Rescue(const std::vector<std::string>& path, std::string_view json,
              bool is_unknown_field = false);

 private:
  enum class Origin : uint8_t { kCell, kString, kLiteral };
  enum class Fit : uint8_t { kNo, kYes, kCut };

  bool Put(const Slot& slot, std::string_view text, Origin origin);
  bool PutCommon(const Slot& slot, std::string_view text, Origin origin);
  Fit Convert(const Slot& slot, std::string_view text, Origin origin);
  Fit ConvertNumber(const Slot& slot, std::string_view text, Origin origin);
  Fit ConvertMoment(const Slot& slot, std::string_view text);
  schema::DataType Classify(Column& column, std::string_view text, Origin origin) const;
  void NoteWeakValue(Column& column) const;
  void Revise() const;
  void RefuseAmbiguous(const Column& column, std::string_view text, std::string_view remedy) const;

  Shape shape_;
  bool is_learning_;
  size_t file_index_ = 0;
  std::string shown_;
  std::string location_;
  const Conventions* conventions_ = nullptr;
  std::function<void()> validator_;
  bool is_validated_ = false;
  int64_t line_ = 0;
  std::function<std::string()> message_key_;
  std::span<engine::ColumnWriter> columns_;
  size_t row_ = 0;
  int64_t objects_ = 0;
  int64_t record_object_ = 0;
  int64_t lookups_ = 0;
  int64_t unknown_columns_ = 0;
  NestedJsonWriter rescued_;
};

}  // namespace silt::sources::records
