#include "sources/debezium/settings.h"

#include "base/strings.h"
#include "sources/debezium/debezium.h"

namespace silt::sources::debezium {
namespace {

const std::vector<std::string> kOwnOptions = {
    "table",           "key",           "unavailable_value", "decimal_handling", "timestamp_unit",
    "partial_updates", "on_unknown_row"};

void CheckProducerOptions(const project::Clause& clause, Producer producer) {
  if (producer == Producer::kDebezium) {
    return;
  }
  clause.Refuse({"decimal_handling", "timestamp_unit"}, "without envelope debezium");
  if (const project::Option* format = clause.Find("format")) {
    format->Choice(producer == Producer::kDms ? std::vector<std::string>{"json", "csv", "parquet"}
                                              : std::vector<std::string>{"json"});
  }
}

}  // namespace

std::vector<std::string> WithOptionNames(std::vector<std::string> names) {
  names.emplace_back("envelope");
  names.insert(names.end(), kOwnOptions.begin(), kOwnOptions.end());
  return names;
}

bool Settings::Wants(const std::vector<std::string>& name) const {
  if (table.empty()) {
    // DMS writes its own control tables beside those of the source.
    return producer != Producer::kDms || name.empty() || !name.back().starts_with("awsdms_");
  }
  return table.size() <= name.size() &&
         std::equal(table.rbegin(), table.rend(), name.rbegin(), EqualsIgnoreCase);
}

std::optional<Settings> Settings::Read(const project::Clause& clause, const Consumer& consumer) {
  const auto choice =
      records::ReadEnum<int>(clause, "envelope", {"none", "debezium", "dms", "goldengate"});
  if (choice.value_or(0) == 0) {
    clause.Refuse(kOwnOptions, "without envelope debezium, dms or goldengate");
    return std::nullopt;
  }
  RefuseReplacing(clause, consumer);
  Settings settings;
  settings.producer = static_cast<Producer>(choice.value_or(0) - 1);
  CheckProducerOptions(clause, settings.producer);
  if (consumer.kind.is_keyed()) {
    const project::Option* key =
        consumer.kind.takes_source_key ? &clause.Require("key", "id") : clause.Find("key");
    const project::Option* placeholder = clause.Find("unavailable_value");
    settings.is_own_key = consumer.kind.takes_source_key;
    settings.key = key != nullptr ? key->Names() : consumer.key_origin;
    if (placeholder != nullptr) {
      settings.placeholder = placeholder->Text();
    } else if (settings.producer == Producer::kDebezium) {
      settings.placeholder = "__debezium_unavailable_value";
    }
    if (const project::Option* partial = clause.Find("partial_updates")) {
      settings.has_partial_updates = partial->Flag();
    }
    settings.accepts_unknown_rows = clause.Choice("on_unknown_row", {"fail", "accept"}) == "accept";
  } else {
    clause.Refuse({"key", "unavailable_value", "partial_updates", "on_unknown_row"},
                  "under a kind without a key");
  }
  if (const project::Option* table = clause.Find("table")) {
    settings.table = table->DottedName();
  }
  if (const project::Option* decimals = clause.Find("decimal_handling")) {
    settings.has_text_decimals = decimals->Choice({"precise", "string"}) == "string";
  }
  if (const project::Option* unit = clause.Find("timestamp_unit")) {
    settings.timestamp_unit = unit->Choice({"millis", "micros", "nanos"});
  }
  return settings;
}

}  // namespace silt::sources::debezium
