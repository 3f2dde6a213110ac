#include "sources/messages/messages.h"

#include <atomic>

#include "base/hash.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/messages/headers.h"
#include "sources/records/utf8.h"

namespace silt::sources::messages {
namespace {

constexpr size_t kMessageBlockBytes = size_t{1} << 19U;

bool DecodesKeys(const Options& options) {
  return options.reads_metadata && options.key_format.value_or(Format::kText) != Format::kText;
}

// `headers` are packed, and `header` names the one that may name the schema.
std::optional<Frame> FrameOf(Format format, std::string_view bytes, std::string_view headers,
                             std::string_view header) {
  const bool looks = !headers.empty() && MayHaveSchemaHeader(format, bytes);
  return ReadFrame(bytes, looks ? LastHeader(headers, header) : std::nullopt,
                   format == Format::kProtobuf);
}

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
        conventions_(options_, '\0', [](const records::Conventions::Visitor& /*visit*/) {}) {
    builder_.set_message_key([this] { return KeyForEvent(); });
  }

  bool Next(Found& found) override {
    if (rows_ && rows_->was_deletion()) {
      messages_.NoteDeletion(*entry_, Key());
    }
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
    try {
      if (DecodesKeys(options_) && entry_->key_size >= 0) {
        key_json_ = DecodeKey().json;
      }
      if (entry_->value_size >= 0) {
        ChooseParser(found);
      } else if (options_.envelope) {
        ReadTombstone(found, previous != nullptr && previous + 1 == entry_);
      }
    } catch (const records::BadRecord& fault) {
      fault_ = fault.what();
      found.fault = fault_.c_str();
    }
    return true;
  }

  void Describe(engine::ColumnWriter& metadata, size_t row) const override {
    metadata.SetPresent(row);
    const std::string_view key = DecodesKeys(options_) ? std::string_view(key_json_) : Key();
    origin_->Describe(
        {.partition = entry_->partition,
         .offset = entry_->offset,
         .timestamp_ms = entry_->timestamp_ms >= 0 && entry_->timestamp_ms < INT64_MAX / 1000
                             ? std::optional(entry_->timestamp_ms)
                             : std::nullopt,
         .key = entry_->key_size >= 0 ? std::optional(key) : std::nullopt},
        metadata, row);
    if (options_.includes_headers) {
      WriteHeaders(PackedHeaders(), metadata.child(options_.metadata_fields.size()), row);
    }
  }

  void Reject(std::string_view reason, records::Rejects* rejects) override {
    if (!options_.quarantines) {
      throw Error(
          "{}{}: {}{}. Set on_error quarantine to load the other messages.",
          origin_->PlaceOf(entry_->partition), entry_->offset, reason,
          NeedsSchema(options_.format) ? "" : ": " + records::EscapeInvalidUtf8(Excerpt(Value())));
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

  std::string_view PackedHeaders() const { return {Key().end(), entry_->headers_size}; }

  // Moves `bytes` on to the payload. Throws BadRecord.
  const WriterSchema& FindSchema(Format format, std::string_view& bytes, std::string_view header,
                                 const SchemaUses& uses) const {
    const auto frame = FrameOf(format, bytes, PackedHeaders(), header);
    if (!frame) {
      throw records::BadRecord(
          "it does not begin with a zero byte and a schema's id, and has no valid header {}",
          header);
    }
    const WriterSchema* schema = uses.find(frame->schema_name)->second.schema;
    if (schema == nullptr) {
      throw records::BadRecord("the registry has no {} schema with its id{}", FormatName(format),
                               format == Format::kProtobuf ? " and its message indexes" : "");
    }
    bytes = frame->payload;
    return *schema;
  }

  struct DecodedKey {
    std::string json;
    const WriterSchema* schema = nullptr;
  };

  // Throws BadRecord.
  DecodedKey DecodeKey() const {
    const Format format = messages_.key_format();
    std::string_view bytes = Key();
    DecodedKey key;
    try {
      if (NeedsSchema(format)) {
        key.schema = &FindSchema(format, bytes, kKeySchemaHeader, messages_.key_schemas_);
        key.json = key.schema->DecodeKey(bytes);
      } else {
        key.json = WithoutFrame(bytes);
      }
      if (!records::IsUtf8(key.json) || (key.schema == nullptr && !Json::accept(key.json))) {
        throw records::BadRecord("it is not valid {}", key.schema == nullptr ? "JSON" : "UTF-8");
      }
    } catch (const records::BadRecord& fault) {
      throw records::BadRecord("its key {} cannot be read: {}",
                               Excerpt(records::EscapeInvalidUtf8(ToText(std::string(Key())))),
                               fault.what());
    }
    return key;
  }

  std::string KeyForEvent() const {
    return entry_->key_size >= 0 ? DecodeKey().json : std::string();
  }

  void ReadTombstone(Found& found, bool has_read_previous) {
    tombstone_ = {origin_->NameOf(entry_->partition),
                  std::string(Key()),
                  {},
                  entry_->follows_gap,
                  entry_->follows_own_key && has_read_previous};
    if (!NeedsSchema(messages_.key_format())) {
      tombstone_.key = WithoutFrame(Key());
    } else if (FrameOf(messages_.key_format(), Key(), PackedHeaders(), kKeySchemaHeader)) {
      try {
        const DecodedKey key = DecodeKey();
        tombstone_.key = key.json;
        tombstone_.stated = key.schema->columns();
      } catch (const records::BadRecord&) {
        tombstone_.key.clear();
      }
    }
    if (!rows_) {
      rows_ = records::MakeParser(builder_);
    }
    found.parser = rows_.get();
    found.tombstone = &tombstone_;
  }

  // Throws BadRecord.
  void ChooseParser(Found& found) {
    if (NeedsSchema(options_.format)) {
      found.parser = &ParserFor(
          FindSchema(options_.format, found.text, kValueSchemaHeader, messages_.schemas_));
      return;
    }
    const bool is_text = options_.format == Format::kText;
    found.text = is_text ? found.text : WithoutFrame(found.text);
    if (is_text && !records::IsUtf8(found.text)) {
      found.fault = "it is not valid UTF-8";
    } else if (!is_text && !options_.envelope && Trim(found.text).empty()) {
      found.fault = "it is blank";
    } else {
      if (!rows_) {
        rows_ = is_text ? records::MakeTextParser(builder_) : records::MakeParser(builder_);
      }
      found.parser = rows_.get();
    }
  }

  records::RecordParser& ParserFor(const WriterSchema& schema) {
    // An envelope's parser is for one schema. The builder checks records with its newest parser of
    // JSON, so there is only one at a time.
    if (!rows_ || (options_.envelope && !parsers_.contains(&schema))) {
      parsers_.clear();
      rows_ = records::MakeParser(builder_, schema.columns());
    }
    std::unique_ptr<records::RecordParser>& parser = parsers_[&schema];
    if (!parser) {
      parser = schema.NewParser(builder_, *rows_);
    }
    return *parser;
  }

  const Messages& messages_;
  const Options& options_;
  const Origin* origin_;
  Pass& pass_;
  records::RowBuilder& builder_;
  records::Conventions conventions_;
  std::unique_ptr<records::RecordParser> rows_;
  std::map<const WriterSchema*, std::unique_ptr<records::RecordParser>> parsers_;
  std::string key_json_;
  std::string fault_;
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
  const std::string_view value = message.value.value_or("");
  const bool is_tombstone = options_.envelope && !message.value;
  const std::string_view key =
      options_.reads_metadata || options_.envelope ? message.key.value_or("") : "";
  // Compaction would have taken the earlier message too, so such a gap is a transaction's marker.
  const auto last_key = is_tombstone ? last_keys_.find(message.partition) : last_keys_.end();
  const bool repeats_key = last_key != last_keys_.end() && last_key->second == key;
  const bool follows_gap = message.follows_gap && !repeats_key;
  const bool follows_own_key =
      repeats_key && blocks_.back().entries.back().partition == message.partition;
  if (options_.envelope) {
    last_keys_[message.partition] = key;
  }
  const bool decodes_key = message.key && (options_.envelope || DecodesKeys(options_));
  KeepHeaders(message, decodes_key);
  // A block never grows, and the room at its end is the padding that parsers need.
  const size_t needed = value.size() + key.size() + headers_.size() + records::kPaddingBytes;
  if (blocks_.empty() || blocks_.back().text.size() + needed > blocks_.back().text.capacity() ||
      blocks_.back().entries.size() * sizeof(Entry) > kMessageBlockBytes) {
    AddBlock(needed);
  }
  Block& block = blocks_.back();
  block.entries.push_back(
      {message.offset, message.timestamp_ms.value_or(-1), static_cast<uint32_t>(block.text.size()),
       message.value ? static_cast<int32_t>(value.size()) : -1,
       message.key ? static_cast<int32_t>(key.size()) : -1, static_cast<uint32_t>(headers_.size()),
       message.partition, follows_gap, follows_own_key});
  block.text.append(value).append(key).append(headers_);
  ++count_;
  size_bytes_ += std::ssize(value) + std::ssize(key) + std::ssize(headers_) + sizeof(Entry);
  if (message.value && NeedsSchema(options_.format)) {
    NoteSchema(message, FrameOf(options_.format, value, headers_, kValueSchemaHeader), schemas_);
  }
  if (decodes_key && NeedsSchema(key_format())) {
    NoteSchema(message, FrameOf(key_format(), key, headers_, kKeySchemaHeader), key_schemas_);
  }
}

void Messages::AddBlock(size_t least_bytes) {
  Block& block = blocks_.emplace_back();
  if (!spare_blocks_.empty()) {
    block = std::move(spare_blocks_.back());
    spare_blocks_.pop_back();
    block.text.clear();
    block.entries.clear();
  }
  block.text.reserve(std::max(kMessageBlockBytes, least_bytes));
}

Messages Messages::Recycle() && {
  Messages empty(options_, origin_);
  empty.spare_blocks_ = std::move(blocks_);
  // One that was made for a large message would change how the next batch is cut into blocks.
  std::erase_if(empty.spare_blocks_,
                [](const Block& block) { return block.text.capacity() > kMessageBlockBytes; });
  return empty;
}

void Messages::KeepHeaders(const Message& message, bool decodes_key) {
  headers_.clear();
  const bool keeps_all = options_.includes_headers && options_.reads_metadata;
  const bool may_name_schema =
      (message.value && MayHaveSchemaHeader(options_.format, *message.value)) ||
      (decodes_key && MayHaveSchemaHeader(key_format(), message.key.value_or("")));
  if (message.headers == nullptr || (!keeps_all && !may_name_schema)) {
    return;
  }
  for (const Header& header : message.headers->Read()) {
    if (keeps_all || header.key == kValueSchemaHeader || header.key == kKeySchemaHeader) {
      PackHeader(header, headers_);
    }
  }
}

void Messages::NoteSchema(const Message& message, std::optional<Frame> frame,
                          SchemaUses& uses) const {
  if (frame && !uses.contains(frame->schema_name)) {
    uses.emplace(frame->schema_name, SchemaUse{message.partition, message.offset, count_});
  }
}

void Messages::PairWithLastDeletions(Messages& later) {
  for (Block& block : later.blocks_) {
    for (Entry& entry : block.entries) {
      last_entries_[entry.partition] = &entry;
      const auto deletion = last_deletions_.extract(entry.partition);
      if (deletion && entry.value_size < 0) {
        const std::string_view key(block.text.data() + entry.start, std::max(entry.key_size, 0));
        entry.follows_gap = entry.follows_gap && HashBytes(key).Hex() != deletion.mapped();
      }
    }
  }
}

void Messages::NoteDeletion(const Entry& entry, std::string_view key) const {
  const auto last = last_entries_.find(entry.partition);
  if (last != last_entries_.end() && last->second == &entry && entry.key_size >= 0) {
    const std::scoped_lock lock(*deletions_mutex_);
    last_deletions_[entry.partition] = HashBytes(key).Hex();
  }
}

void Messages::Append(Messages later) {
  if (options_.envelope) {
    PairWithLastDeletions(later);
  }
  std::ranges::move(later.blocks_, std::back_inserter(blocks_));
  for (auto& [name, use] : later.schemas_) {
    use.ordinal += count_;
  }
  schemas_.merge(later.schemas_);
  key_schemas_.merge(later.key_schemas_);
  count_ += later.count_;
  size_bytes_ += later.size_bytes_;
}

void Messages::Resolve(Registry& registry, records::Shape& shape) {
  for (auto& [name, use] : key_schemas_) {
    use.schema = registry.Find(key_format(), name);
  }
  // Earlier schemas come first. Ids tell which those are, and GUIDs do not.
  std::multimap<size_t, const SchemaUses::value_type*> in_order;
  for (auto& entry : schemas_) {
    auto& [name, use] = entry;
    use.schema = registry.Find(options_.format, name);
    if (use.schema != nullptr) {
      const auto id = SchemaName(name).id;
      in_order.emplace(id ? *id : size_t{UINT32_MAX} + use.ordinal, &entry);
    }
  }
  size_t rank = 0;
  for (const auto* entry : std::views::values(in_order)) {
    const auto& [name, use] = *entry;
    const std::string place = fmt::format("{}{}", origin_->PlaceOf(use.partition), use.offset);
    const schema::Schema& stated = use.schema->columns();
    const schema::Schema columns =
        options_.envelope ? options_.envelope->RowColumns(stated) : stated;
    shape.Declare(columns, ++rank, place);
    // So the types of an earlier schema hold for a later one, also within a batch.
    shape.FixTypes();
    if (const auto misfit = Misfit(columns, shape.root())) {
      throw Error(
          "{}: its schema, {}, is not compatible with those before it. It gives {}. Name a type "
          "that holds both in schema_hints, such as VARCHAR, and if the table has the column "
          "already, set on_schema_change sync.",
          place, SchemaName(name).text, *misfit);
    }
  }
}

schema::Field Messages::metadata_column() const {
  schema::Schema fields = options_.metadata_fields;
  if (options_.includes_headers) {
    fields.push_back(HeadersField());
  }
  return {"_metadata", schema::DataType::Struct(fields)};
}

std::unique_ptr<records::Reading> Messages::Start(records::Purpose purpose,
                                                  const schema::Schema& /*known_columns*/) {
  return std::make_unique<Pass>(*this, purpose == records::Purpose::kSample
                                           ? std::min<size_t>(blocks_.size(), 1)
                                           : blocks_.size());
}

}  // namespace silt::sources::messages
