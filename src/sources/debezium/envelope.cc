// Turns an event into a row for what was before it and one for what is after it.

#include "sources/debezium/envelope.h"

#include "base/base64.h"
#include "base/hash.h"
#include "sources/debezium/debezium.h"
#include "sources/debezium/event_columns.h"
#include "sources/debezium/json_members.h"
#include "sources/debezium/message_key.h"
#include "sources/debezium/row_codec.h"
#include "sources/records/checked_json.h"
#include "sources/records/parser.h"

namespace silt::sources::debezium {
namespace {

// The placeholder as text, as bytes, in an array of each and of numbers, and in an hstore.
std::vector<std::string> FormsOf(const std::string& placeholder) {
  if (placeholder.empty()) {
    return {};
  }
  const std::string text = ToText(placeholder);
  const std::string bytes = ToText(EncodeBase64(placeholder));
  const std::string entry = fmt::format("{{{0}:{0}}}", text);
  const std::string numbers = ToText(std::vector<int>(placeholder.begin(), placeholder.end()));
  // An array of UUIDs holds one that is made from the default placeholder's MD5 digest.
  return {text,    bytes, "[" + text + "]", "[" + bytes + "]",
          numbers, entry, ToText(entry),    R"(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])"};
}

// `row` with those members of `other` that it lacks and that are `wanted`.
std::string Completed(JsonMembers row, const JsonMembers& other,
                      const std::function<bool(std::string_view name)>& wanted) {
  for (const JsonMember& member : other) {
    if (wanted(member.name) && std::ranges::count(row, member.name, &JsonMember::name) == 0) {
      row.push_back(member);
    }
  }
  return ToObject(row);
}

class EventParser final : public records::RecordParser {
 public:
  EventParser(const Settings& settings, records::RowBuilder& builder, const schema::Schema& stated,
              EventReader read, bool has_cells)
      : settings_(settings),
        builder_(builder),
        read_(std::move(read)),
        rows_(records::MakeJsonParser(builder, has_cells)),
        placeholders_(FormsOf(settings.placeholder)),
        plain_codec_(stated, builder.shape().options().hints, settings),
        document_codec_({}, {}, settings) {}

  bool Parse(std::string_view record) override {
    if (std::exchange(has_more_, false)) {
      return Give(event_.after, table::kPostimage);
    }
    event_ = read_(record);
    const std::string& operation = event_.operation;
    // A message of a Postgres session is about no table.
    if (operation == "m" || !IsOfTable() || IsOfDeletedDocument()) {
      return false;
    }
    if (!event_.fault.empty()) {
      throw records::BadRecord("{}", event_.fault);
    }
    if (operation.empty()) {
      return false;
    }
    ChooseCodec();
    if (operation == "c" || operation == "r") {
      return Give(event_.after, table::kInsert);
    }
    if (operation == "d") {
      return Give(event_.before, table::kDelete);
    }
    if (operation == "u") {
      CompleteImages();
      if (event_.before.empty() || event_.after.empty()) {
        return Give(event_.after, table::kPostimage);
      }
      has_more_ = Give(event_.before, table::kPreimage);
      return has_more_;
    }
    if (operation != "t" || !event_.position) {
      throw records::BadRecord("its op is {}, and must be c, r, u, d, or t with a position",
                               Excerpt(operation));
    }
    return Give("{}", kTruncate);
  }

  // A deletion is followed by a tombstone, which alone is left once the topic has been compacted.
  bool ParseTombstone(const records::Tombstone& tombstone) override {
    const bool follows_its_deletion = was_deletion() && tombstone.follows_own_key;
    event_ = {};
    if (follows_its_deletion) {
      return false;
    }
    const MessageKey key(tombstone, settings_.key);
    event_.table = Split(key.table.value_or(std::string(tombstone.topic)), '.');
    // That name begins with the connector's prefix, where an event has its database.
    if (settings_.table.size() > 2 && event_.table.size() > 2) {
      event_.table.rbegin()[2] = settings_.table.rbegin()[2];
    }
    const bool has_other_key = settings_.is_own_key && key.has_columns && key.row == "{}";
    const bool may_be_ours = IsOfTable() || (!key.table && tombstone.follows_gap && !has_other_key);
    if (!may_be_ours || (!tombstone.follows_gap && (key.row == "{}" || settings_.key.empty()))) {
      return false;
    }
    codec_ = &key_codec_.emplace(key.event_fields, builder_.shape().options().hints, settings_);
    builder_.Declare(codec_->columns());
    std::string row = key.row;
    records::Pad(row);
    return Give({row.data(), key.row.size()}, kTombstone);
  }

  bool was_deletion() const override { return event_.operation == "d"; }
  bool has_more() const override { return has_more_; }

  void Annotate(std::span<engine::ColumnWriter> columns, size_t row,
                int64_t arrival) const override {
    columns[0].SetBytes(row, change_type_);
    if (event_.position) {
      columns[1].Set(row, *event_.position);
    }
    if (event_.operation != "r") {
      columns[2].Set(row, event_.committed_after.value_or(event_.position.value_or(0)));
    }
    if (event_.time_ms) {
      columns[6].Set(row, *event_.time_ms);
    }
    columns[3].Set(row, (2 * arrival) + (has_more_ ? 0 : 1));
    columns[4].Set(row, HashBytes(json_).low ^ HashBytes(change_type_).high);
    if (!event_.order.empty()) {
      columns[7].SetBytes(row, event_.order);
    }
    if (HasPartialUpdates()) {
      columns[8].Set(row, true);
    }
    if (event_.sent_ns) {
      columns[9].Set(row, *event_.sent_ns);
    }
    if (!event_.identity.empty()) {
      columns[10].Set(row, HashBytes(event_.identity).low);
    }
    if (HasPartialUpdates() || HasPlaceholders()) {
      columns[5].SetList(row);
      for (const std::string& name : lacking_) {
        const size_t element = columns[5].AddElement(row);
        columns[5].child(0).SetBytes(element, name);
      }
      if (HasPartialUpdates() && event_.operation == "u" && !event_.is_whole) {
        ListAbsentColumns(columns[5], row);
      }
    }
  }

 private:
  bool IsOfTable() const { return settings_.Wants(event_.table); }
  bool IsDocument() const { return event_.connector == "mongodb"; }

  bool HasPlaceholders() const {
    return !placeholders_.empty() && change_type_ != kTombstone && event_.connector != "mysql" &&
           event_.connector != "mariadb" && !IsDocument();
  }

  bool HasPartialUpdates() const {
    return settings_.has_partial_updates.value_or(event_.has_partial_updates);
  }

  // A connector that looks up each updated document finds none if that has been deleted since. The
  // event of the deletion follows.
  bool IsOfDeletedDocument() const {
    return IsDocument() && event_.operation == "u" && !event_.is_whole && !HasPartialUpdates();
  }

  // The empty name stands for the columns that no event has shown yet.
  void ListAbsentColumns(engine::ColumnWriter& names, size_t row) const {
    const size_t first = names.AddElement(row);
    names.child(0).SetBytes(first, "");
    for (const records::Column& column : builder_.shape().root().children) {
      if (column.last_record != builder_.record_object()) {
        const size_t element = names.AddElement(row);
        names.child(0).SetBytes(element, Lower(column.name));
      }
    }
  }

  // An image may have only the columns that have changed. What only the other has is the same in
  // both.
  void CompleteImages() {
    if (settings_.producer == Producer::kDebezium || event_.before.empty() ||
        event_.after.empty()) {
      return;
    }
    const JsonMembers before = MembersOf(event_.before);
    const JsonMembers after = MembersOf(event_.after);
    const auto is_key = [&](std::string_view name) {
      return ContainsIgnoreCase(settings_.key, name) || ContainsIgnoreCase(event_.key, name);
    };
    event_.before = before.empty() ? "" : event_.Hold(Completed(before, after, is_key));
    if (event_.has_partial_updates) {
      event_.after =
          event_.Hold(Completed(after, before, [](std::string_view /*name*/) { return true; }));
    }
  }

  void ChooseCodec() {
    const RowCodec* codec = IsDocument() ? &document_codec_ : &plain_codec_;
    if (!event_.schema.empty() && !IsDocument()) {
      auto known = codecs_.find(event_.schema);
      if (known == codecs_.end()) {
        known = codecs_
                    .try_emplace(std::string(event_.schema), ReadConnectSchema(event_.schema),
                                 builder_.shape().options().hints, settings_)
                    .first;
      }
      codec = &known->second;
    }
    codec_ = codec;
    if (declared_.insert(codec).second) {
      builder_.Declare(codec->columns());
    }
  }

  bool IsPlaceholder(std::string_view value) const {
    constexpr size_t kLongestForm = 1000;
    if (value.size() > kLongestForm || (value[0] != '[' && value[0] != '{')) {
      return std::ranges::count(placeholders_, value) > 0;
    }
    std::string compact(value);
    std::erase_if(compact, IsSpace);
    return std::ranges::count(placeholders_, compact) > 0;
  }

  bool Give(std::string_view row, const char* change_type) {
    if (row.empty()) {
      throw records::BadRecord("its op is {}, and it has no row for that", event_.operation);
    }
    change_type_ = change_type;
    lacking_.clear();
    json_ = "{";
    if (change_type != kTruncate) {
      simdjson::ondemand::document document = records::OpenJson(parser_, row);
      for (auto entry : records::Checked(document.get_object())) {
        AppendField(records::Checked(std::move(entry)));
      }
    }
    json_ += '}';
    const size_t size = json_.size();
    records::Pad(json_);
    return rows_->Parse({json_.data(), size});
  }

  void AppendField(simdjson::ondemand::field field) {
    json_.append(json_.size() > 1 ? ",\"" : "\"").append(field.escaped_key()).append("\":");
    const std::string_view name = records::Checked(field.unescaped_key(false));
    const std::string_view value = records::RawJson(field.value());
    if (value.empty()) {
      throw records::BadRecord("it is not valid JSON ({} has no value)", Excerpt(name));
    }
    if (!IsDocument() && IsPlaceholder(value)) {
      lacking_.push_back(Lower(Trim(name)));
      json_ += value[0] == '"' ? "\"\"" : "null";
      return;
    }
    try {
      codec_->Append(name, value, json_);
    } catch (const Error& error) {
      throw Error("{}: {}.", builder_.Place(), error.what());
    }
  }

  const Settings& settings_;
  records::RowBuilder& builder_;
  EventReader read_;
  std::unique_ptr<records::RecordParser> rows_;
  std::vector<std::string> placeholders_;
  simdjson::ondemand::parser parser_;
  RowCodec plain_codec_;
  RowCodec document_codec_;                              // It leaves all values as they are.
  std::map<std::string, RowCodec, std::less<>> codecs_;  // By the schema's text.
  std::optional<RowCodec> key_codec_;
  std::set<const RowCodec*> declared_;

  Event event_;
  const RowCodec* codec_ = nullptr;
  bool has_more_ = false;
  const char* change_type_ = nullptr;
  std::string json_;
  std::vector<std::string> lacking_;
};

EventReader ReaderOf(Producer producer, const records::RowBuilder& builder) {
  if (producer != Producer::kDebezium) {
    return producer == Producer::kDms ? ReadDmsEvent : ReadGoldenGateEvent;
  }
  return [&builder, parser = std::make_shared<simdjson::ondemand::parser>()](auto record) {
    return ReadDebeziumEvent(*parser, record, [&builder] { return builder.MessageKey(); });
  };
}

}  // namespace

schema::Schema ChangeEnvelope::columns() const {
  return EventColumns();
}

schema::Schema ChangeEnvelope::RowColumns(const schema::Schema& stated) const {
  return RowCodec(stated, {}, settings_).columns();
}

std::unique_ptr<records::RecordParser> ChangeEnvelope::NewParser(
    records::RowBuilder& builder, const schema::Schema& stated) const {
  return std::make_unique<EventParser>(settings_, builder, stated,
                                       ReaderOf(settings_.producer, builder), false);
}

std::unique_ptr<records::RecordParser> ChangeEnvelope::NewRowParser(
    records::RowBuilder& builder, const schema::Schema& row_columns, EventReader read) const {
  const schema::Schema stated = {{"after", schema::DataType::Struct(row_columns)}};
  return std::make_unique<EventParser>(settings_, builder, stated, std::move(read),
                                       row_columns.empty());
}

std::shared_ptr<const records::Envelope> ReadEnvelope(const project::Clause& clause,
                                                      const Consumer& consumer) {
  auto settings = Settings::Read(clause, consumer);
  return settings ? std::make_shared<ChangeEnvelope>(std::move(*settings)) : nullptr;
}

}  // namespace silt::sources::debezium
