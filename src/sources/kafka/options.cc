#include "sources/kafka/options.h"

#include "base/clock.h"
#include "base/strings.h"

namespace silt::sources::kafka {
namespace {

Start ReadStart(const project::Option& option, const std::string& topic) {
  const std::string text = option.Text();
  if (ContainsIgnoreCase({"earliest", "latest"}, text)) {
    return {.is_latest = EqualsIgnoreCase(text, "latest")};
  }
  if (const auto time = ParseIsoTime(text)) {
    return {.time_ms = FloorDivide(time->micros, 1000)};
  }
  Json given = Json::parse(text, nullptr, false);
  if (given.is_object() && given.value(topic, Json()).is_object()) {
    given = Json(given[topic]);
  }
  Start start;
  bool is_valid = given.is_object();
  for (auto entry = given.begin(); is_valid && entry != given.end(); ++entry) {
    const int64_t partition = ParseInteger(entry.key()).value_or(-1);
    is_valid = partition >= 0 && partition <= INT32_MAX && entry->is_number_integer() &&
               *entry >= -2 &&
               (!entry->is_number_unsigned() || entry->get<uint64_t>() <= INT64_MAX);
    start.offsets[partition] = is_valid ? entry->get<int64_t>() : 0;
  }
  if (!is_valid) {
    option.place().Fail(
        "starting_offsets must be earliest, latest, a time such as '2024-01-15 10:00:00', or "
        "offsets "
        "by partition such as '{\"0\": 23, \"1\": 5}'");
  }
  return start;
}

}  // namespace

Options Options::Read(const project::Clause& clause, const Consumer& consumer) {
  Options options;
  options.ReadForMessages(clause, consumer, {"topic", "starting_offsets", "group_id"});
  using schema::TypeId;
  options.metadata_fields = {{"topic", {TypeId::kString}},
                             {"partition", {TypeId::kInteger}},
                             {"offset", {TypeId::kLong}},
                             {"key", {TypeId::kString}},
                             {"timestamp", {TypeId::kTimestamp}}};
  const project::Option& topic = clause.Require("topic", "'orders'");
  options.topic = topic.value().starts_with('\'') ? topic.Text() : Join(topic.DottedName(), ".");
  const project::Option* group = clause.Find("group_id");
  options.group = group != nullptr ? group->Text() : "silt." + consumer.model;
  if (const project::Option* start = clause.Find("starting_offsets")) {
    options.start = ReadStart(*start, options.topic);
  }
  return options;
}

}  // namespace silt::sources::kafka
