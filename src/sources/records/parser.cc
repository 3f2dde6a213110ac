#include "sources/records/parser.h"

#include <simdjson.h>

namespace silt::sources::records {
namespace {

class TextParser final : public RecordParser {
 public:
  explicit TextParser(RowBuilder& builder)
      : builder_(builder), index_(builder.FieldIndex(builder.shape().root(), "value")) {
    if (index_) {
      builder.Expect(builder.shape().root().children[*index_], schema::TypeId::kString);
      builder.shape().root().children[*index_].last_header = builder.part();
    }
  }

  bool Parse(std::string_view record) override {
    if (!index_ || !builder_.PutString(builder_.TopSlot(*index_), record)) {
      builder_.Rescue({"value"}, ToText(record));
    }
    return true;
  }

 private:
  RowBuilder& builder_;
  std::optional<size_t> index_;
};

}  // namespace

std::unique_ptr<RecordParser> MakeParser(RowBuilder& builder, const schema::Schema& stated) {
  const auto& envelope = builder.shape().options().envelope;
  return envelope ? envelope->NewParser(builder, stated) : MakeJsonParser(builder);
}

std::unique_ptr<RecordParser> MakeTextParser(RowBuilder& builder) {
  return std::make_unique<TextParser>(builder);
}

void Pad(std::string& text) {
  static_assert(kPaddingBytes >= simdjson::SIMDJSON_PADDING);
  text.append(kPaddingBytes, ' ');
}

}  // namespace silt::sources::records
