#include "schema/column_mapping.h"

#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"

namespace silt::schema {
namespace {

// Above the ids that column mapping gives, and below those that Iceberg reserves. Data files hold
// these ids, so the rule must never change.
constexpr int64_t kFirstDerivedId = 10'000'000;
constexpr uint64_t kDerivedIdCount = 2'000'000'000;

void AssignFieldIds(Schema& fields, int64_t parent_id, ColumnMapping mapping,
                    std::map<int64_t, std::string>& names) {
  for (Field& field : fields) {
    const uint64_t hash = HashBytes(Lower(field.name), parent_id).low;
    const int64_t id =
        (mapping == ColumnMapping::kNone ? std::nullopt : ColumnId(field))
            .value_or(kFirstDerivedId + static_cast<int64_t>(hash % kDerivedIdCount));
    if (const auto [other, is_new] = names.emplace(id, field.name); !is_new) {
      throw Error("the fields {} and {} would have the same id in Iceberg. Rename one.",
                  other->second, field.name);
    }
    field.metadata[kIdKey] = id;
    AssignFieldIds(field.type.children, id, mapping, names);
  }
}

}  // namespace

Schema WithFieldIds(Schema schema, ColumnMapping mapping) {
  std::map<int64_t, std::string> names;
  AssignFieldIds(schema, 0, mapping, names);
  return schema;
}

}  // namespace silt::schema
