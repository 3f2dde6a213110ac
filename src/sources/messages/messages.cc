#include "sources/messages/messages.h"

#include <atomic>

#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/records/utf8.h"

namespace silt::sources::messages {
namespace {

// `record` starts with its schema's id. Throws BadRecord.
void DecodeAvro(const records::AvroSchema& schema, std::string_view record, std::string& json) {
  AvroInput input(record.substr(kSchemaIdBytes));
  json.clear();
  try {
    schema.AppendJson(input, json);
  } catch (const Unreadable& fault) {
    throw records::BadRecord("{}", fault.what());
  }
  if (!input.rest().empty()) {
    throw records::BadRecord("it is longer than its Avro schema allows");
  }
}

// Turns a value into JSON by its schema, for a parser of that.
class AvroParser final : public records::RecordParser {
 public:
  AvroParser(const records::AvroSchema& schema, records::RowBuilder& builder)
      : schema_(schema), rows_(records::MakeParser(builder, schema.Columns())) {}

  bool Parse(std::string_view record) override {
    if (!rows_->has_more()) {
      DecodeAvro(schema_, record, json_);
      size_ = json_.size();
      records::Pad(json_);
    }
    return rows_->Parse({json_.data(), size_});
  }
  bool ParseTombstone(const records::Tombstone& tombstone) override {
    return rows_->ParseTombstone(tombstone);
  }
  bool has_more() const override { return rows_->has_more(); }
  void Annotate(std::span<engine::ColumnWriter> columns, size_t row,
                int64_t arrival) const override {
    rows_->Annotate(columns, row, arrival);
  }

 private:
  const records::AvroSchema& schema_;
  std::unique_ptr<records::RecordParser> rows_;
  std::string json_;
  size_t size_ = 0;
};

// The first of `fields`, at any depth, whose values its column cannot hold, with both types.
std::optional<std::string> Misfit(const schema::Schema& fields, const records::Column& parent) {
  for (const schema::Field& field : fields) {
    const auto column = std::ranges::find_if(parent.children, [&](const records::Column& child) {
      return EqualsIgnoreCase(child.name, field.name);
    });
    const schema::DataType& type = field.type;
    if (column == parent.children.end() || column->is_hinted || type.id == schema::TypeId::kVoid) {
      continue;
    }
    if (type.IsNested() && type.id == column->type.id) {
      if (const auto misfit = Misfit(type.children, *column)) {
        return field.name + "." + *misfit;
      }
    } else if (type.IsNested() || column->type.IsNested() ||
               !(schema::SameType(type, column->type) || schema::IsWidening(type, column->type) ||
                 (type.IsTimestamp() && column->type.IsTimestamp()))) {
      return fmt::format("{} the type {}, and the column is {}", field.name, engine::SqlType(type),
                         column->type.IsNested() ? "nested" : engine::SqlType(column->type));
    }
  }
  return std::nullopt;
}

}  // namespace

class Messages::Pass final : public records::Reading {
 public:
  Pass(const Messages& messages, size_t block_count)
      : messages_(messages), block_count_(block_count) {}

  std::unique_ptr<records::Cursor> NewCursor(records::RowBuilder& builder) override;
  double FractionDone() const override {
    return static_cast<double>(std::min<size_t>(next_block_, block_count_)) /
           static_cast<double>(block_count_ + 1);
  }
  std::optional<size_t> NextBlock() {
    const size_t index = next_block_++;
    return index < block_count_ ? std::optional(index) : std::nullopt;
  }

 private:
  const Messages& messages_;
  size_t block_count_;
  std::atomic<size_t> next_block_ = 0;
};

class Messages::Cursor final : public records::Cursor {
 public:
  Cursor(const Messages& messages, Pass& pass, records::RowBuilder& builder)
      : messages_(messages),
        options_(messages.options_),
        origin_(messages.origin_),
        pass_(pass),
        builder_(builder),
        conventions_(options_, '\0', [](const records::Conventions::Visitor& /*visit*/) {}) {}

  bool Next(Found& found) override {
    if (block_ == nullptr || next_entry_ == block_->entries.size()) {
      const auto index = pass_.NextBlock();
      if (!index) {
        return false;
      }
      block_ = &messages_.blocks_[*index];
      arrival_ = static_cast<int64_t>(*index << 32U);
      next_entry_ = 0;
    }
    const Entry* previous = std::exchange(entry_, &block_->entries[next_entry_++]);
    if (previous == nullptr || previous->partition != entry_->partition) {
      builder_.BeginPart(entry_->partition, origin_->PlaceOf(entry_->partition), Location(),
                         conventions_);
    }
    found = {Value(), entry_->offset, ++arrival_};
    if (entry_->value_size >= 0) {
      ChooseParser(found);
    } else if (options_.envelope) {
      ReadTombstone(found, previous != nullptr && previous + 1 == entry_);
    }
    return true;
  }

  void Describe(engine::ColumnWriter& metadata, size_t row) const override {
    metadata.SetPresent(row);
    origin_->Describe(
        {.partition = entry_->partition,
         .offset = entry_->offset,
         .timestamp_ms = entry_->timestamp_ms >= 0 && entry_->timestamp_ms < INT64_MAX / 1000
                             ? std::optional(entry_->timestamp_ms)
                             : std::nullopt,
         .key = entry_->key_size >= 0 ? std::optional(Key()) : std::nullopt},
        metadata, row);
  }

  void Reject(std::string_view reason, records::Rejects* rejects) override {
    if (!options_.quarantines) {
      throw Error("{}{}: {}{}. Set on_error quarantine to load the other messages.",
                  origin_->PlaceOf(entry_->partition), entry_->offset, reason,
                  options_.format == Format::kAvro
                      ? ""
                      : ": " + records::EscapeInvalidUtf8(Excerpt(Value())));
    }
    if (rejects != nullptr) {
      rejects->Add(Location(), entry_->offset, Value(), reason);
    }
  }

 private:
  std::string Location() const { return origin_->LocationOf(entry_->partition, entry_->offset); }
  std::string_view Value() const {
    return {block_->text.data() + entry_->start,
            static_cast<size_t>(std::max(entry_->value_size, 0))};
  }

  std::string_view Key() const {
    return {Value().end(), static_cast<size_t>(std::max(entry_->key_size, 0))};
  }

  void ReadTombstone(Found& found, bool has_read_previous) {
    tombstone_ = {origin_->NameOf(entry_->partition),
                  std::string(Key()),
                  {},
                  entry_->follows_gap,
                  entry_->follows_own_key && has_read_previous};
    if (const auto id = options_.format == Format::kAvro ? SchemaIdOf(Key()) : std::nullopt) {
      tombstone_.key.clear();
      try {
        if (const records::AvroSchema* schema = messages_.key_schemas_.at(*id)) {
          DecodeAvro(*schema, Key(), tombstone_.key);
          tombstone_.stated = schema->Columns();
        }
      } catch (const records::BadRecord&) {
        tombstone_.key.clear();
      }
    }
    if (!parser_) {
      parser_ = NewParser();
    }
    found.parser = parser_.get();
    found.tombstone = &tombstone_;
  }

  void ChooseParser(Found& found) {
    const std::string_view value = found.text;
    const auto id = options_.format == Format::kAvro ? SchemaIdOf(value) : 0;
    const records::AvroSchema* schema =
        options_.format == Format::kAvro && id ? messages_.schemas_.at(*id).schema : nullptr;
    if (options_.format == Format::kAvro && schema == nullptr) {
      found.fault = id ? "the registry has no Avro schema with its id"
                       : "it does not begin with a zero byte and a schema's id";
    } else if (options_.format == Format::kText && !records::IsUtf8(value)) {
      found.fault = "it is not valid UTF-8";
    } else if (options_.format == Format::kJson && !options_.envelope && Trim(value).empty()) {
      found.fault = "it is blank";
    } else {
      // The builder checks records with its newest parser, so there is only one at a time.
      if (std::exchange(schema_, schema) != schema || !parser_) {
        parser_ = NewParser();
      }
      found.parser = parser_.get();
    }
  }

  std::unique_ptr<records::RecordParser> NewParser() const {
    if (schema_ != nullptr) {
      return std::make_unique<AvroParser>(*schema_, builder_);
    }
    return options_.format == Format::kText ? records::MakeTextParser(builder_)
                                            : records::MakeParser(builder_);
  }

  const Messages& messages_;
  const Options& options_;
  const Origin* origin_;
  Pass& pass_;
  records::RowBuilder& builder_;
  records::Conventions conventions_;
  const records::AvroSchema* schema_ = nullptr;
  std::unique_ptr<records::RecordParser> parser_;
  records::Tombstone tombstone_;
  const Block* block_ = nullptr;
  size_t next_entry_ = 0;
  const Entry* entry_ = nullptr;
  int64_t arrival_ = 0;
};

std::unique_ptr<records::Cursor> Messages::Pass::NewCursor(records::RowBuilder& builder) {
  return std::make_unique<Cursor>(messages_, *this, builder);
}

void Messages::Add(const Message& message) {
  constexpr size_t kBlockBytes = size_t{1} << 19U;
  const std::string_view value = message.value.value_or("");
  const bool is_tombstone = options_.envelope && !message.value;
  const std::string_view key =
      options_.reads_metadata || is_tombstone ? message.key.value_or("") : "";
  const bool follows_own_key = is_tombstone && !message.follows_gap && count_ > 0 &&
                               blocks_.back().entries.back().partition == message.partition &&
                               key == last_key_;
  if (options_.envelope) {
    last_key_ = message.key.value_or("");
  }
  // A block never grows, and the room at its end is the padding that parsers need.
  const size_t needed = value.size() + key.size() + records::kPaddingBytes;
  if (blocks_.empty() || blocks_.back().text.size() + needed > blocks_.back().text.capacity() ||
      blocks_.back().entries.size() * sizeof(Entry) > kBlockBytes) {
    blocks_.emplace_back().text.reserve(std::max(kBlockBytes, needed));
  }
  Block& block = blocks_.back();
  block.entries.push_back({message.offset, message.timestamp_ms.value_or(-1),
                           static_cast<uint32_t>(block.text.size()),
                           message.value ? static_cast<int32_t>(value.size()) : -1,
                           message.key ? static_cast<int32_t>(key.size()) : -1, message.partition,
                           message.follows_gap, follows_own_key});
  block.text.append(value).append(key);
  ++count_;
  size_bytes_ += std::ssize(value) + std::ssize(key) + sizeof(Entry);
  if (const auto id = options_.format == Format::kAvro ? SchemaIdOf(value) : std::nullopt) {
    schemas_.try_emplace(*id, message.partition, message.offset);
  }
  if (const auto id =
          is_tombstone && options_.format == Format::kAvro ? SchemaIdOf(key) : std::nullopt) {
    key_schemas_.try_emplace(*id);
  }
}

void Messages::Resolve(Registry& registry, records::Shape& shape) {
  for (auto& [id, schema] : key_schemas_) {
    schema = registry.Find(id);
  }
  for (auto& [id, use] : schemas_) {
    use.schema = registry.Find(id);
    if (use.schema == nullptr) {
      continue;
    }
    const std::string place = fmt::format("{}{}", origin_->PlaceOf(use.partition), use.offset);
    const schema::Schema stated = use.schema->Columns();
    const schema::Schema columns =
        options_.envelope ? options_.envelope->RowColumns(stated) : stated;
    shape.Declare(columns, id, place);
    // So the types of an earlier schema hold for a later one, also within a batch.
    shape.FixTypes();
    if (const auto misfit = Misfit(columns, shape.root())) {
      throw Error(
          "{}: its schema, {}, is not compatible with those before it. It gives {}. Name a type "
          "that "
          "holds both in schema_hints, such as VARCHAR, and if the table has the column already, "
          "set on_schema_change sync.",
          place, id, *misfit);
    }
  }
}

schema::Field Messages::metadata_column() const {
  return {"_metadata", schema::DataType::Struct(options_.metadata_fields)};
}

std::unique_ptr<records::Reading> Messages::Start(records::Purpose purpose,
                                                  const schema::Schema& /*known_columns*/) {
  return std::make_unique<Pass>(*this, purpose == records::Purpose::kSample
                                           ? std::min<size_t>(blocks_.size(), 1)
                                           : blocks_.size());
}

}  // namespace silt::sources::messages
