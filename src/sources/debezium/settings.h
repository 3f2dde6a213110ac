#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/source.h"

namespace silt::sources::debezium {

enum class Producer : uint8_t { kDebezium, kDms, kGoldenGate };

struct Settings {
  Producer producer = Producer::kDebezium;
  // As in public.orders. Events of other tables are passed over. Empty for all.
  std::vector<std::string> table;
  // What identifies a row, if the consumer is keyed.
  std::vector<std::string> key;
  // Whether that is the source table's own key, which the keys of its messages then hold.
  bool is_own_key = false;
  // What stands for an unchanged value that the log leaves out. Empty if it is to stay as it is.
  std::string placeholder;
  // Whether an update leaves out the columns that keep their values. By default its event tells.
  std::optional<bool> has_partial_updates;
  // Whether to apply an update of a row that no earlier event has shown, though that may leave
  // NULLs, or the row under an old key.
  bool accepts_unknown_rows = false;
  // Whether the events come from a topic.
  bool has_tombstones = false;
  // For events without a schema, where the value alone does not tell.
  std::optional<bool> has_text_decimals;
  std::optional<std::string> timestamp_unit;

  // Whether the events of the table with this name are to be applied.
  bool Wants(const std::vector<std::string>& name) const;

  // Nothing without the envelope.
  static std::optional<Settings> Read(const project::Clause& clause, const Consumer& consumer);
};

}  // namespace silt::sources::debezium
