#include "sources/kafka/options.h"

#include "base/clock.h"
#include "base/strings.h"
#include "sources/debezium/debezium.h"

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

project::Connection ReadRegistry(const project::Option& option, const Consumer& consumer) {
  const std::string text = option.Text();
  if (text.find("://") == std::string::npos && !text.starts_with("${")) {
    return FindConnection(option, consumer);
  }
  return {"schema_registry", {{"url", {text, true, option.place().line}}}};
}

}  // namespace

Options Options::Read(const project::Clause& clause, const Consumer& consumer) {
  Options options;
  options.ReadShared(clause, consumer,
                     debezium::WithOptionNames({"connection", "topic", "format", "schema_registry",
                                                "starting_offsets", "group_id", "on_data_loss",
                                                "max_messages_per_batch", "max_bytes_per_batch"}));
  if (consumer.kind.replaces_table() || consumer.kind.needs_whole_batches()) {
    clause.place().Fail(
        "KAFKA gives the new messages in batches that end anywhere, and this kind would take each "
        "for all rows. Load them with kind APPEND, and select from that in another model.");
  }
  options.connection = FindConnection(clause.Require("connection", "bus"), consumer);
  const project::Option& topic = clause.Require("topic", "'orders'");
  options.topic = topic.value().starts_with('\'') ? topic.Text() : Join(topic.DottedName(), ".");
  const project::Option* group = clause.Find("group_id");
  options.group = group != nullptr ? group->Text() : "silt." + consumer.model;
  options.format =
      records::ReadEnum<Format>(clause, "format", {"json", "avro", "text"}).value_or(Format::kJson);
  if (options.format == Format::kAvro) {
    options.registry =
        ReadRegistry(clause.Require("schema_registry", "'http://localhost:8081'"), consumer);
    clause.Refuse({"infer_types", "date_order"}, "on Avro, which states its types");
  } else {
    clause.Refuse({"schema_registry"}, "without format avro");
  }
  if (options.format == Format::kText) {
    clause.Refuse({"infer_types", "schema_hints", "schema_evolution", "date_order", "envelope"},
                  "on text");
    options.hints = {{{"value"}, {schema::TypeId::kString}}};
  }
  if (const project::Option* start = clause.Find("starting_offsets")) {
    options.start = ReadStart(*start, options.topic);
  }
  options.skips_lost = clause.Choice("on_data_loss", {"fail", "skip"}) == "skip";
  if (const project::Option* limit = clause.Find("max_messages_per_batch")) {
    options.max_messages_per_batch = limit->PositiveInteger();
  }
  if (const project::Option* limit = clause.Find("max_bytes_per_batch")) {
    options.max_bytes_per_batch = limit->Bytes();
  }
  options.reads_metadata = consumer.reads_metadata;
  options.envelope = debezium::ReadEnvelope(clause, consumer);
  return options;
}

}  // namespace silt::sources::kafka
