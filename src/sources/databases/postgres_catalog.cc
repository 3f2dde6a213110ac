#include "sources/databases/postgres_catalog.h"

namespace silt::sources::databases {
namespace {

// One statement reads them all, so that an ALTER TABLE shows in all of its effects or in none.
// Returns whether a column has a type that a user has defined.
bool ReadTableColumns(Postgres& server, const std::string& oid, Origin& origin) {
  constexpr uint32_t kFirstUserOid = 16384;
  bool has_user_type = false;
  for (const engine::Row& row : server.AskCatalog(
           "SELECT attname, atttypid, atttypmod, attndims > 1, attnum, "
           "atthasdef OR atthasmissing OR attnotnull, format_type(atttypid, atttypmod), a.xmin, "
           "has_column_privilege(attrelid, attnum, 'SELECT'), relfilenode, "
           "CASE WHEN relkind = 'v' THEN md5(pg_get_viewdef(attrelid)) WHEN attgenerated <> '' "
           "THEN (SELECT md5(pg_get_expr(adbin, adrelid)) FROM pg_attrdef "
           "WHERE adrelid = attrelid AND adnum = attnum) END "
           "FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid "
           "WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
           oid)) {
    const uint32_t type_oid = std::stoul(*row[1]);
    const schema::DataType type = row[3] == "t" ? schema::DataType{schema::TypeId::kString}
                                                : server.TypeOf(type_oid, std::stoi(*row[2]));
    origin.columns.push_back(
        {*row[0], type, std::stoi(*row[4]), row[5] == "t", *row[6], *row[7], row[8] == "t"});
    origin.storage = {*row[9]};
    if (row[10]) {
      origin.facts["the definition of the column " + *row[0]] = *row[10];
    }
    has_user_type |= type_oid >= kFirstUserOid;
  }
  return has_user_type;
}

void ReadTableKeys(Postgres& server, const std::string& oid, Origin& origin) {
  std::map<std::string, std::vector<std::string>> by_index;
  for (const engine::Row& row : server.AskCatalog(
           "SELECT indexrelid, attname, indisprimary, indimmediate AND indisvalid AND "
           "bool_and(attnotnull) OVER (PARTITION BY indexrelid) FROM pg_index JOIN pg_attribute "
           "ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1]) WHERE indrelid = "
           "$1::oid AND indisunique AND indpred IS NULL AND indexprs IS NULL ORDER BY attnum",
           oid)) {
    if (row[2] == "t") {
      origin.primary_key.push_back(*row[1]);
    }
    if (row[3] == "t") {
      by_index[row[2] == "t" ? "" : *row[0]].push_back(*row[1]);
    }
  }
  for (auto& [index, columns] : by_index) {
    origin.unique_keys.push_back(std::move(columns));
  }
}

// Renaming an enum's value or altering a composite type changes how stored rows read. Such types
// may lie within arrays, domains, ranges and each other.
void ReadTypeFacts(Postgres& server, const std::string& oid, Origin& origin) {
  for (const engine::Row& row : server.AskCatalog(
           "WITH RECURSIVE used (oid) AS ("
           "SELECT atttypid FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 UNION "
           "SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (SELECT typbasetype "
           "UNION ALL SELECT typelem "
           "UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid "
           "UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0"
           ") parts (part)) "
           "SELECT format('the value %L of the enum %s', enumlabel, typname), e.xmin::text "
           "FROM used JOIN pg_type t USING (oid) JOIN pg_enum e ON enumtypid = t.oid UNION ALL "
           "SELECT 'the type ' || typname, string_agg(attnum::text, ',' ORDER BY attnum) "
           "FROM used JOIN pg_type USING (oid) JOIN pg_attribute ON attrelid = typrelid "
           "WHERE attnum > 0 AND NOT attisdropped GROUP BY typname, typrelid ORDER BY 1, 2",
           oid)) {
    origin.facts[*row[0]] += *row[1];
  }
}

}  // namespace

void ReadCatalog(Postgres& server, const std::string& oid, Origin& origin) {
  origin.facts["the table"] = oid;
  if (ReadTableColumns(server, oid, origin)) {
    ReadTypeFacts(server, oid, origin);
  }
  ReadTableKeys(server, oid, origin);
}

}  // namespace silt::sources::databases
