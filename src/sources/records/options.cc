#include "sources/records/options.h"

#include "base/strings.h"
#include "engine/sql/definitions.h"

namespace silt::sources::records {
namespace {

std::vector<Hint> ReadHints(const project::Option& option) {
  std::vector<Hint> hints;
  option.Read([&](engine::TokenReader& reader) {
    reader.Expect("(");
    do {
      std::vector<std::string> path = reader.DottedName();
      hints.push_back({std::move(path), engine::ReadType(reader)});
    } while (reader.Accept(",") && !reader.Sees(")"));
    reader.Expect(")");
  });
  return hints;
}

}  // namespace

void Options::ReadShared(const project::Clause& clause, const Consumer& consumer,
                         std::vector<std::string> others) {
  if (consumer.kind.is_keyed() || consumer.kind.replaces_groups()) {
    watched = consumer.columns.named;
    std::ranges::transform(consumer.key_origin, std::inserter(watched, watched.end()), Lower);
  }
  others.insert(others.end(),
                {"schema_hints", "infer_types", "schema_evolution", "on_error", "date_order"});
  clause.Allow(others);
  if (const auto* option = clause.Find("schema_hints")) {
    hints = ReadHints(*option);
  }
  infers_types = clause.Flag("infer_types", true);
  evolution =
      ReadEnum<Evolution>(clause, "schema_evolution", {"add_new_columns", "rescue", "fail", "none"})
          .value_or(Evolution::kAddNewColumns);
  quarantines = clause.Choice("on_error", {"fail", "quarantine"}) == "quarantine";
  date_order = ReadEnum<DateOrder>(clause, "date_order", {"dmy", "mdy", "ymd"});
}

}  // namespace silt::sources::records
