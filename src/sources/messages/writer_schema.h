#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/protobuf_types.h"
#include "sources/records/parser.h"

namespace silt::sources::messages {

// The schema that some keys or values were written with. Threads may share it.
class WriterSchema {
 public:
  virtual ~WriterSchema() = default;

  virtual const schema::Schema& columns() const = 0;
  // A key as JSON. Throws BadRecord.
  virtual std::string DecodeKey(std::string_view payload) const = 0;
  // A parser of payloads, which hands what it turns into JSON to `rows`. That must outlive it.
  virtual std::unique_ptr<records::RecordParser> NewParser(records::RowBuilder& builder,
                                                           records::RecordParser& rows) const = 0;
};

// `referenced` are as for records::AvroSchema. Throws Unreadable.
std::unique_ptr<WriterSchema> MakeAvroSchema(std::string_view json,
                                             const std::vector<std::string>& referenced);

// `files` are the schema and then those that it refers to. The first call loads libprotobuf. Throws
// Unreadable.
ProtobufTypes ReadProtobufTypes(const std::vector<ProtobufFile>& files);
// Null if the indexes lead to no message type. `types` must outlive it. Throws Unreadable.
std::unique_ptr<WriterSchema> MakeProtobufSchema(const ProtobufTypes& types,
                                                 const std::vector<size_t>& indexes);

// The base of a parser that turns a payload into JSON for another.
class TranslatingParser : public records::RecordParser {
 public:
  explicit TranslatingParser(records::RecordParser& rows) : rows_(rows) {}

  bool has_more() const override { return rows_.has_more(); }
  void Annotate(std::span<engine::ColumnWriter> columns, size_t row,
                int64_t arrival) const override {
    rows_.Annotate(columns, row, arrival);
  }

 protected:
  // Has the other parser take `json_`, which must be new unless has_more.
  bool ParseJson() {
    if (!rows_.has_more()) {
      records::Pad(json_);
    }
    return rows_.Parse({json_.data(), json_.size() - records::kPaddingBytes});
  }

  std::string json_;

 private:
  records::RecordParser& rows_;
};

}  // namespace silt::sources::messages
