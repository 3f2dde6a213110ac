// Keys and values in Avro.

#include "sources/messages/writer_schema.h"
#include "sources/records/avro_datum.h"

namespace silt::sources::messages {
namespace {

// Throws BadRecord.
void DecodeAvro(const records::AvroSchema& schema, std::string_view payload, bool is_key,
                std::string& json) {
  AvroInput input(payload);
  json.clear();
  try {
    is_key ? schema.AppendDatum(input, json) : schema.AppendJson(input, json);
  } catch (const Unreadable& fault) {
    throw records::BadRecord("{}", fault.what());
  }
  if (!input.rest().empty()) {
    throw records::BadRecord("it is longer than its Avro schema allows");
  }
}

class AvroParser final : public TranslatingParser {
 public:
  AvroParser(const records::AvroSchema& schema, records::RecordParser& rows)
      : TranslatingParser(rows), schema_(schema) {}

  bool Parse(std::string_view record) override {
    if (!has_more()) {
      DecodeAvro(schema_, record, false, json_);
    }
    return ParseJson();
  }

 private:
  const records::AvroSchema& schema_;
};

class AvroWriterSchema final : public WriterSchema {
 public:
  AvroWriterSchema(std::string_view json, const std::vector<std::string>& referenced)
      : schema_(json, referenced), columns_(schema_.Columns()) {}

  const schema::Schema& columns() const override { return columns_; }
  std::string DecodeKey(std::string_view payload) const override {
    std::string json;
    DecodeAvro(schema_, payload, true, json);
    return json;
  }
  std::unique_ptr<records::RecordParser> NewParser(records::RowBuilder& /*builder*/,
                                                   records::RecordParser& rows) const override {
    return std::make_unique<AvroParser>(schema_, rows);
  }

 private:
  records::AvroSchema schema_;
  schema::Schema columns_;
};

}  // namespace

std::unique_ptr<WriterSchema> MakeAvroSchema(std::string_view json,
                                             const std::vector<std::string>& referenced) {
  return std::make_unique<AvroWriterSchema>(json, referenced);
}

}  // namespace silt::sources::messages
