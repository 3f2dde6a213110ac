#include "sources/debezium/event.h"

#include <map>

#include "sources/debezium/json_members.h"
#include "sources/debezium/mongodb.h"
#include "sources/records/checked_json.h"
#include "sources/records/parser.h"

namespace silt::sources::debezium {
namespace {

using records::BadRecord;
using records::Checked;
using simdjson::ondemand::json_type;

// The members of `source` that matter, without their quotes. That of a null is empty.
struct SourceBlock {
  using Text = std::optional<std::string_view>;
  Text connector, db, schema, table, lsn, sequence, file, pos, row, scn, ts_ms, ts_us, snapshot;
  Text commit_scn, lcr_position, rs_id, ssn;     // Oracle's.
  Text commit_lsn, change_lsn, event_serial_no;  // SQL Server's.
  Text collection, ord;                          // MongoDB's.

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
        {"snapshot", &SourceBlock::snapshot},
        {"commit_scn", &SourceBlock::commit_scn},
        {"lcr_position", &SourceBlock::lcr_position},
        {"rs_id", &SourceBlock::rs_id},
        {"ssn", &SourceBlock::ssn},
        {"commit_lsn", &SourceBlock::commit_lsn},
        {"change_lsn", &SourceBlock::change_lsn},
        {"event_serial_no", &SourceBlock::event_serial_no},
        {"collection", &SourceBlock::collection},
        {"ord", &SourceBlock::ord}};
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

  bool is_mongodb() const { return connector == "mongodb"; }

  std::optional<int64_t> Position(bool is_snapshot) const {
    // The time of MongoDB's snapshot is no place in its log.
    if (snapshot == "incremental" || (is_mongodb() && is_snapshot)) {
      return std::nullopt;
    }
    // Its cluster time is a second, and a count within that.
    if (is_mongodb() && Number(ts_ms)) {
      const auto seconds = static_cast<uint64_t>(Number(ts_ms).value_or(0) / 1000);
      return static_cast<int64_t>((seconds * 1'000'000'000) + Number(ord).value_or(0));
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

  // A snapshot has all that was committed at its own place, and ~ sorts after those changes. The
  // parts that are text have hexadecimal digits in a fixed number.
  std::string Order(bool is_snapshot) const {
    if (const auto change = Number(scn)) {
      return is_snapshot
                 ? fmt::format("{:019}~", *change)
                 : fmt::format("{:019} {:019} {} {} {:019}", Number(commit_scn).value_or(*change),
                               *change, Lower(lcr_position.value_or("")),
                               Lower(Trim(rs_id.value_or(""))), Number(ssn).value_or(0));
    }
    const std::string commit = Lower(commit_lsn.value_or(""));
    if (connector != "sqlserver" || commit.find(':') == std::string::npos) {
      return "";
    }
    return is_snapshot ? commit + "~"
                       : fmt::format("{} {} {:010}", commit, Lower(change_lsn.value_or("")),
                                     Number(event_serial_no).value_or(0));
  }

  // Postgres's `sequence` begins with the last commit that the connector has streamed, or with null
  // for the first transaction after its snapshot. Oracle names the commit itself.
  std::optional<int64_t> LastCommit() const {
    if (!sequence || !sequence->starts_with('[')) {
      const int64_t commit = Number(commit_scn).value_or(0);
      return commit > 0 ? std::optional(commit - 1) : std::nullopt;
    }
    const std::string first = ReplaceAll(sequence->substr(1, sequence->find(',') - 1), "\"", "");
    return first == "null" ? INT64_MAX : ParseInteger(first);
  }
};

// Empty for null.
std::string_view TextOfValue(simdjson::ondemand::value value) {
  return Checked(value.type()) == json_type::null ? "" : records::RawJson(value);
}

// Returns whether there was anything but a schema, nulls, and the key of a payload.
bool ReadMembers(simdjson::ondemand::object object, Event& event, SourceBlock& source,
                 DocumentChange& change, bool is_outermost) {
  bool has_content = false;
  bool has_payload = false;
  for (auto entry : object) {
    simdjson::ondemand::field field = Checked(std::move(entry));
    const std::string_view name = field.escaped_key();
    simdjson::ondemand::value value = field.value();
    const json_type type = Checked(value.type());
    has_content = has_content || (name != "schema" && name != "key" && type != json_type::null);
    has_payload = has_payload || name == "payload";
    if (name == "payload" && type == json_type::object && is_outermost) {
      ReadMembers(Checked(value.get_object()), event, source, change, false);
    } else if (name == "source" && type == json_type::object) {
      source.Read(Checked(value.get_object()));
    } else if (name == "op" && type == json_type::string) {
      event.operation = Checked(value.get_string());
    } else if (name == "schema" && type == json_type::object) {
      event.schema = TextOfValue(value);
    } else if (name == "before" || name == "after") {
      (name == "before" ? event.before : event.after) = TextOfValue(value);
    } else if (name == "ts_ns" && type == json_type::number) {
      event.sent_ns = ParseInteger(Trim(value.raw_json_token()));
    } else if (name == "updateDescription") {
      change.description = TextOfValue(value);
    } else if (name == "key" && is_outermost) {
      change.message_key = event.Hold(Unquoted(TextOfValue(value)));
    }
  }
  return has_content || (!has_payload && !change.message_key.empty());
}

}  // namespace

std::string_view Event::Hold(std::string json) {
  const size_t size = json.size();
  records::Pad(json);
  return {texts.emplace_front(std::move(json)).data(), size};
}

Event ReadDebeziumEvent(simdjson::ondemand::parser& parser, std::string_view record,
                        const std::function<std::string()>& message_key) {
  Event event;
  record = Trim(record);
  if (record.empty() || record == "null") {
    return event;
  }
  if (record[0] != '{') {
    throw BadRecord("it is no JSON object");
  }
  SourceBlock source;
  DocumentChange change;
  simdjson::ondemand::document document = records::OpenJson(parser, record);
  const bool has_content = ReadMembers(Checked(document.get_object()), event, source, change, true);
  records::CheckEnd(document);
  if (has_content && event.operation.empty()) {
    throw BadRecord("it is no Debezium change event, since it has no op");
  }
  event.connector = source.connector.value_or("");
  for (const SourceBlock::Text& part :
       {source.db, source.schema, source.table, source.collection}) {
    if (part && !part->empty()) {
      event.table.emplace_back(*part);
    }
  }
  event.position = source.Position(event.operation == "r");
  event.order = event.position ? source.Order(event.operation == "r") : "";
  event.time_ms = SourceBlock::Number(source.ts_ms);
  event.committed_after = source.LastCommit();
  if (source.is_mongodb()) {
    if (change.message_key.empty() && event.after.empty() && event.before.empty()) {
      change.message_key = event.Hold(message_key());
    }
    ReadDocuments(change, event);
  }
  for (const auto& [name, row] : {std::pair("before", event.before), {"after", event.after}}) {
    if (!row.empty() && row[0] != '{') {
      throw BadRecord("its {} is no object", name);
    }
  }
  return event;
}

}  // namespace silt::sources::debezium
