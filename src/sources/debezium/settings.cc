#include "sources/debezium/settings.h"

#include "sources/debezium/debezium.h"

namespace silt::sources::debezium {
namespace {

const std::vector<std::string> kOwnOptions = {"table", "key", "unavailable_value",
                                              "decimal_handling", "timestamp_unit"};

}  // namespace

std::vector<std::string> WithOptionNames(std::vector<std::string> names) {
  names.emplace_back("envelope");
  names.insert(names.end(), kOwnOptions.begin(), kOwnOptions.end());
  return names;
}

std::optional<Settings> Settings::Read(const project::Clause& clause, const Consumer& consumer) {
  if (clause.Choice("envelope", {"none", "debezium"}) == "none") {
    clause.Refuse(kOwnOptions, "without envelope debezium");
    return std::nullopt;
  }
  RefuseReplacing(clause, consumer);
  Settings settings;
  if (consumer.kind.is_keyed()) {
    const project::Option* key = clause.Find("key");
    const project::Option* placeholder = clause.Find("unavailable_value");
    settings.key = key != nullptr ? key->Names() : consumer.key_origin;
    settings.placeholder =
        placeholder != nullptr ? placeholder->Text() : "__debezium_unavailable_value";
  } else {
    clause.Refuse({"key", "unavailable_value"}, "under a kind without a key");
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
