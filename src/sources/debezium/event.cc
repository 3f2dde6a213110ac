#include "sources/debezium/event.h"

#include <map>

#include "sources/records/checked_json.h"

namespace silt::sources::debezium {
namespace {

using records::BadRecord;
using records::Checked;
using simdjson::ondemand::json_type;

// The members of `source` that matter, without their quotes. That of a null is empty.
struct SourceBlock {
  using Text = std::optional<std::string_view>;
  Text connector, db, schema, table, lsn, sequence, file, pos, row, scn, ts_ms, ts_us, snapshot;

  void Read(simdjson::ondemand::object object) {
    static const std::map<std::string_view, Text SourceBlock::*> kMembers = {
        {"connector", &SourceBlock::connector},
        {"db", &SourceBlock::db},
        {"schema", &SourceBlock::schema},
        {"table", &SourceBlock::table},
        {"lsn", &SourceBlock::lsn},
        {"sequence", &SourceBlock::sequence},
        {"file", &SourceBlock::file},
        {"pos", &SourceBlock::pos},
        {"row", &SourceBlock::row},
        {"scn", &SourceBlock::scn},
        {"ts_ms", &SourceBlock::ts_ms},
        {"ts_us", &SourceBlock::ts_us},
        {"snapshot", &SourceBlock::snapshot}};
    for (auto entry : object) {
      simdjson::ondemand::field field = Checked(std::move(entry));
      if (const auto member = kMembers.find(field.escaped_key()); member != kMembers.end()) {
        const std::string_view text = Checked(field.value().type()) == json_type::string
                                          ? Checked(field.value().get_string())
                                          : Trim(field.value().raw_json_token());
        this->*member->second = text == "null" ? "" : text;
      }
    }
  }

  static std::optional<int64_t> Number(const Text& text) { return ParseInteger(text.value_or("")); }

  std::optional<int64_t> Position() const {
    if (snapshot == "incremental") {
      return std::nullopt;
    }
    if (Number(lsn) || Number(scn)) {
      return Number(lsn) ? Number(lsn) : Number(scn);
    }
    // Each row takes at least a byte of its binlog event, so that no two sums are equal.
    if (const auto offset = file ? Number(pos) : std::nullopt) {
      constexpr unsigned kOffsetBits = 36;
      const uint64_t number = ParseInteger(file->substr(file->rfind('.') + 1)).value_or(0);
      return static_cast<int64_t>((number << kOffsetBits) + *offset + Number(row).value_or(0));
    }
    if (Number(ts_us) || !Number(ts_ms)) {
      return Number(ts_us);
    }
    return static_cast<int64_t>(static_cast<uint64_t>(*Number(ts_ms)) * 1000);
  }

  // Postgres's `sequence` begins with the last commit that the connector has streamed, or with null
  // for the first transaction after its snapshot.
  std::optional<int64_t> LastCommit() const {
    if (!sequence || !sequence->starts_with('[')) {
      return std::nullopt;
    }
    const std::string first = ReplaceAll(sequence->substr(1, sequence->find(',') - 1), "\"", "");
    return first == "null" ? INT64_MAX : ParseInteger(first);
  }
};

std::string_view ObjectText(simdjson::ondemand::value value, std::string_view name) {
  const json_type type = Checked(value.type());
  if (type != json_type::null && type != json_type::object) {
    throw BadRecord("its {} is no object", name);
  }
  return type == json_type::null ? "" : Trim(Checked(value.raw_json()));
}

// Returns whether there was anything but a schema and nulls.
bool ReadMembers(simdjson::ondemand::object object, Event& event, SourceBlock& source,
                 bool is_outermost) {
  bool has_content = false;
  for (auto entry : object) {
    simdjson::ondemand::field field = Checked(std::move(entry));
    const std::string_view name = field.escaped_key();
    simdjson::ondemand::value value = field.value();
    const json_type type = Checked(value.type());
    has_content = has_content || (name != "schema" && type != json_type::null);
    if (name == "payload" && type == json_type::object && is_outermost) {
      ReadMembers(Checked(value.get_object()), event, source, false);
    } else if (name == "source" && type == json_type::object) {
      source.Read(Checked(value.get_object()));
    } else if (name == "op" && type == json_type::string) {
      event.operation = Checked(value.get_string());
    } else if (name == "schema" && type == json_type::object) {
      event.schema = ObjectText(value, name);
    } else if (name == "before" || name == "after") {
      (name == "before" ? event.before : event.after) = ObjectText(value, name);
    }
  }
  return has_content;
}

}  // namespace

Event Event::Read(simdjson::ondemand::parser& parser, std::string_view record) {
  Event event;
  record = Trim(record);
  if (record.empty() || record == "null") {
    return event;
  }
  if (record[0] != '{') {
    throw BadRecord("it is no JSON object");
  }
  SourceBlock source;
  simdjson::ondemand::document document = records::OpenJson(parser, record);
  const bool has_content = ReadMembers(Checked(document.get_object()), event, source, true);
  records::CheckEnd(document);
  if (has_content && event.operation.empty()) {
    throw BadRecord("it is no Debezium change event, since it has no op");
  }
  event.connector = source.connector.value_or("");
  for (const SourceBlock::Text& part : {source.db, source.schema, source.table}) {
    if (part && !part->empty()) {
      event.table.emplace_back(*part);
    }
  }
  event.position = source.Position();
  event.time_ms = SourceBlock::Number(source.ts_ms);
  event.committed_after = source.LastCommit();
  return event;
}

}  // namespace silt::sources::debezium
