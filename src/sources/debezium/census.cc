#include "sources/debezium/census.h"

#include "base/strings.h"
#include "sources/debezium/event.h"
#include "sources/debezium/json_members.h"
#include "sources/debezium/message_key.h"

namespace silt::sources::debezium {
namespace {

// Adds the table that the key names, if any, to `senders`. `key` is padded.
std::vector<std::string> ColumnsOfKey(std::string_view key, std::set<std::string>& senders) {
  JsonMembers members = key.starts_with('{') ? MembersOf(key) : JsonMembers();
  if (members.size() == 2 && std::ranges::count(members, "schema", &JsonMember::name) > 0 &&
      ValueOf(members, "payload").starts_with('{')) {
    members = MembersOf(ValueOf(members, "payload"));
  }
  std::vector<std::string> columns;
  for (const auto& [name, value] : members) {
    if (name == kTableField) {
      senders.insert(Unquoted(value));
    } else {
      columns.push_back(Unquoted(fmt::format("\"{}\"", name)));
    }
  }
  return columns;
}

}  // namespace

Census::Census(Producer producer, const Json& stored) : producer_(producer) {
  for (const auto& [name, entry] : stored.items()) {
    Topic& topic = topics_[name];
    topic.fault = entry.at("fault");
    for (const Json& table : entry.at("tables")) {
      topic.tables[table.at("name")] = {table.at("key"), table.at("key_position"),
                                        table.at("has_rows"), table.at("senders")};
    }
  }
}

Census::Topic& Census::TopicNamed(std::string_view name) {
  const auto found = topics_.find(name);
  return found != topics_.end() ? found->second : topics_[std::string(name)];
}

void Census::Add(std::string_view topic, std::string key, std::string value) {
  thread_local simdjson::ondemand::parser parser;
  Event holder;
  const std::string_view record = holder.Hold(std::move(value));
  Event event = producer_ == Producer::kDebezium
                    ? ReadDebeziumEvent(parser, record, [&key] { return key; })
                : producer_ == Producer::kDms ? ReadDmsEvent(record)
                                              : ReadGoldenGateEvent(record);
  const bool has_row = !event.operation.empty() && event.operation != "t" && event.operation != "m";
  std::erase(event.table, "");
  if (event.table.empty()) {
    if (has_row) {
      throw records::BadRecord("it does not name its table");
    }
    return;
  }
  if (!Settings{.producer = producer_}.Wants(event.table)) {
    return;
  }
  Sighting& sighting = TopicNamed(topic).tables[event.table];
  // Debezium sends a key with each row of a table that has one.
  const bool tells_key = !event.key.empty() || (producer_ == Producer::kDebezium && has_row);
  if (event.connector == "mongodb") {
    event.key = {"_id"};
  } else if (event.key.empty() && tells_key) {
    event.key = ColumnsOfKey(Trim(holder.Hold(std::move(key))), sighting.senders);
  }
  sighting.has_rows = sighting.has_rows || has_row;
  if (tells_key && event.position.value_or(-1) >= sighting.key_position) {
    sighting.key = std::move(event.key);
    sighting.key_position = event.position.value_or(-1);
  }
}

void Census::AddUnreadable(std::string_view topic, std::string fault) {
  if (Topic& entry = TopicNamed(topic);
      entry.fault.empty() &&
      std::ranges::none_of(std::views::values(entry.tables), &Sighting::has_rows)) {
    entry.fault = std::move(fault);
  }
}

FoundTables Census::Tables(const std::function<bool(const std::string&)>& reads) const {
  FoundTables found;
  std::map<std::vector<std::string>, project::ListedTable> tables;
  for (const auto& [name, topic] : topics_) {
    if (!reads(name)) {
      continue;
    }
    if (!topic.fault.empty() &&
        std::ranges::none_of(std::views::values(topic.tables), &Sighting::has_rows)) {
      found.fault = fmt::format(
          "{}. No table has come from there, so no model reads it. Check format and envelope, or "
          "leave a topic of other messages out with exclude_topics.",
          topic.fault);
    }
    for (const auto& [table, sighting] : topic.tables) {
      if (!sighting.has_rows) {
        continue;
      }
      const auto [entry, is_new] = tables.try_emplace(
          table, project::ListedTable{.name = table, .key = sighting.key, .topic = name});
      if (!is_new || sighting.senders.size() > 1) {
        const std::vector<std::string> origins =
            is_new ? std::vector(sighting.senders.begin(), sighting.senders.end())
                   : std::vector{entry->second.topic, name};
        entry->second.fault = fmt::format(
            "the events of {} come from {}, whose keys and positions may clash. Leave all but one "
            "out, or write a model of its own for the table.",
            Join(table, "."), Join(origins, " and "));
      }
    }
  }
  std::ranges::copy(std::views::values(tables), std::back_inserter(found.tables));
  return found;
}

Json Census::ToJson() const {
  Json json = Json::object();
  for (const auto& [name, topic] : topics_) {
    Json tables = Json::array();
    for (const auto& [table, sighting] : topic.tables) {
      tables.push_back({{"name", table},
                        {"key", sighting.key},
                        {"key_position", sighting.key_position},
                        {"has_rows", sighting.has_rows},
                        {"senders", sighting.senders}});
    }
    json[name] = {{"fault", topic.fault}, {"tables", tables}};
  }
  return json;
}

}  // namespace silt::sources::debezium
