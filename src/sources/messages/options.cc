#include "sources/messages/options.h"

#include <array>

#include "sources/debezium/debezium.h"

namespace silt::sources::messages {
namespace {

project::Connection ReadRegistry(const project::Option& option, const Consumer& consumer) {
  const std::string text = option.Text();
  if (text.find("://") == std::string::npos && !text.starts_with("${")) {
    return FindConnection(option, consumer);
  }
  return {"schema_registry", {{"url", {text, true, option.place().line}}}};
}

}  // namespace

const char* FormatName(Format format) {
  constexpr std::array kNames = {"JSON", "Avro", "text", "Protobuf"};
  return kNames.at(static_cast<size_t>(format));
}

std::optional<Format> ReadFormat(const project::Clause& clause, std::string_view name) {
  return records::ReadEnum<Format>(clause, name, {"json", "avro", "text", "protobuf"});
}

void Options::ReadForMessages(const project::Clause& clause, const Consumer& consumer,
                              std::vector<std::string> others) {
  others.insert(others.end(), {"connection", "format", "schema_registry", "on_data_loss",
                               "max_messages_per_batch", "max_bytes_per_batch"});
  ReadShared(clause, consumer, debezium::WithOptionNames(std::move(others)));
  if (consumer.kind.replaces_table() || consumer.kind.needs_whole_batches()) {
    clause.place().Fail(
        clause.name() +
        " gives the new messages in batches that end anywhere, and this kind would take each "
        "for all rows. Load them with kind APPEND, and select from that in another model.");
  }
  connection = FindConnection(clause.Require("connection", "bus"), consumer);
  format = ReadFormat(clause, "format").value_or(Format::kJson);
  if (NeedsSchema(format) || NeedsSchema(key_format.value_or(format))) {
    registry = ReadRegistry(clause.Require("schema_registry", "'http://localhost:8081'"), consumer);
  } else {
    clause.Refuse({"schema_registry"}, "without the format avro or protobuf");
  }
  if (NeedsSchema(format)) {
    clause.Refuse({"infer_types", "date_order"},
                  fmt::format("on {}, which states its types", FormatName(format)));
  }
  if (format == Format::kText) {
    clause.Refuse({"infer_types", "schema_hints", "schema_evolution", "date_order", "envelope"},
                  "on text");
    hints = {{{"value"}, {schema::TypeId::kString}}};
  }
  skips_lost = clause.Choice("on_data_loss", {"fail", "skip"}) == "skip";
  if (const project::Option* limit = clause.Find("max_messages_per_batch")) {
    max_messages_per_batch = limit->PositiveInteger();
  }
  if (const project::Option* limit = clause.Find("max_bytes_per_batch")) {
    max_bytes_per_batch = limit->Bytes();
  }
  reads_metadata = consumer.reads_metadata;
  envelope = debezium::ReadEnvelope(clause, consumer);
}

}  // namespace silt::sources::messages
