#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/source.h"

// Records that come without a table's schema, as those of files and topics do, become rows here.
namespace silt::sources::records {

enum class Evolution : uint8_t { kAddNewColumns, kRescue, kFail, kNone };
enum class DateOrder : uint8_t { kDayFirst, kMonthFirst, kYearFirst };

struct Hint {
  std::vector<std::string> path;  // Through fields, "element", "key" and "value".
  schema::DataType type;
};

class Envelope;

struct Options {
  std::vector<Hint> hints;
  bool infers_types = true;
  Evolution evolution = Evolution::kAddNewColumns;
  bool quarantines = false;
  std::optional<DateOrder> date_order;
  std::optional<bool> decimal_comma;
  std::shared_ptr<const Envelope> envelope;  // May be null.
  // The names of the columns and fields whose absence from a record is reported, in lower case.
  std::set<std::string> watched;

  // Reads all but decimal_comma and envelope. Throws for an option that is neither one of these nor
  // in `others`.
  void ReadShared(const project::Clause& clause, const Consumer& consumer,
                  std::vector<std::string> others);
};

// `words` are in the order of the enum's values.
template <typename Enum>
std::optional<Enum> ReadEnum(const project::Clause& clause, std::string_view name,
                             const std::vector<std::string>& words) {
  const project::Option* option = clause.Find(name);
  if (option == nullptr) {
    return std::nullopt;
  }
  return static_cast<Enum>(std::ranges::find(words, option->Choice(words)) - words.begin());
}

}  // namespace silt::sources::records
