// Turns an event into a row for what was before it and one for what is after it.

#include "base/base64.h"
#include "base/hash.h"
#include "sources/debezium/debezium.h"
#include "sources/debezium/event.h"
#include "sources/debezium/event_columns.h"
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

class EventParser final : public records::RecordParser {
 public:
  EventParser(const Settings& settings, records::RowBuilder& builder, const schema::Schema& stated)
      : settings_(settings),
        builder_(builder),
        rows_(records::MakeJsonParser(builder)),
        placeholders_(FormsOf(settings.placeholder)),
        plain_codec_(stated, builder.shape().options().hints, settings) {}

  bool Parse(std::string_view record) override {
    if (std::exchange(has_more_, false)) {
      return Give(event_.after, table::kPostimage);
    }
    event_ = Event::Read(parser_, record);
    const std::string& operation = event_.operation;
    // A message of a Postgres session is about no table.
    if (operation.empty() || operation == "m" || !IsOfTable()) {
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
      has_more_ = !event_.before.empty() && !event_.after.empty();
      return has_more_ ? Give(event_.before, table::kPreimage)
                       : Give(event_.after, table::kPostimage);
    }
    if (operation != "t" || !event_.position) {
      throw records::BadRecord("its op is {}, and must be c, r, u, d, or t with a position",
                               Excerpt(operation));
    }
    return Give("{}", kTruncate);
  }

  // A deletion is followed by a tombstone, which alone is left once the topic has been compacted.
  bool ParseTombstone(const records::Tombstone& tombstone) override {
    if (std::exchange(event_, {}).operation == "d" && tombstone.follows_own_key) {
      return false;
    }
    const MessageKey key(tombstone, settings_.key);
    event_.table = Split(key.table.value_or(std::string(tombstone.topic)), '.');
    const bool may_be_ours = IsOfTable() || (!key.table && tombstone.follows_gap);
    if (!may_be_ours || (!tombstone.follows_gap && (key.row == "{}" || settings_.key.empty()))) {
      return false;
    }
    codec_ = &key_codec_.emplace(key.event_fields, builder_.shape().options().hints, settings_);
    builder_.Declare(codec_->columns());
    std::string row = key.row;
    records::Pad(row);
    return Give({row.data(), key.row.size()}, kTombstone);
  }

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
    if (!placeholders_.empty() && change_type_ != kTombstone && event_.connector != "mysql" &&
        event_.connector != "mariadb") {
      columns[5].SetList(row);
      for (const std::string& name : lacking_) {
        const size_t element = columns[5].AddElement(row);
        columns[5].child(0).SetBytes(element, name);
      }
    }
  }

 private:
  bool IsOfTable() const {
    const std::vector<std::string>& wanted = settings_.table;
    return wanted.size() <= event_.table.size() &&
           std::equal(wanted.rbegin(), wanted.rend(), event_.table.rbegin(), EqualsIgnoreCase);
  }

  void ChooseCodec() {
    const RowCodec* codec = &plain_codec_;
    if (!event_.schema.empty()) {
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
    const std::string_view value = Trim(records::Checked(field.value().raw_json()));
    if (value.empty()) {
      throw records::BadRecord("it is not valid JSON ({} has no value)", Excerpt(name));
    }
    if (IsPlaceholder(value)) {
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
  std::unique_ptr<records::RecordParser> rows_;
  std::vector<std::string> placeholders_;
  simdjson::ondemand::parser parser_;
  RowCodec plain_codec_;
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

class DebeziumEnvelope final : public records::Envelope {
 public:
  explicit DebeziumEnvelope(Settings settings) : settings_(std::move(settings)) {}

  schema::Schema columns() const override { return EventColumns(); }
  schema::Schema RowColumns(const schema::Schema& stated) const override {
    return RowCodec(stated, {}, settings_).columns();
  }
  std::unique_ptr<records::RecordParser> NewParser(records::RowBuilder& builder,
                                                   const schema::Schema& stated) const override {
    return std::make_unique<EventParser>(settings_, builder, stated);
  }

 private:
  Settings settings_;
};

}  // namespace

std::shared_ptr<const records::Envelope> ReadEnvelope(const project::Clause& clause,
                                                      const Consumer& consumer) {
  auto settings = Settings::Read(clause, consumer);
  return settings ? std::make_shared<DebeziumEnvelope>(std::move(*settings)) : nullptr;
}

}  // namespace silt::sources::debezium
