#include "sources/databases/table_ranges.h"

#include "base/strings.h"
#include "sources/databases/mysql.h"
#include "sources/databases/postgres.h"

namespace silt::sources::databases {
namespace {

// How many of `count` equal parts of `all_bytes` make about `bytes`.
int64_t PartsIn(int64_t bytes, int64_t all_bytes, int64_t count) {
  const double share = static_cast<double>(bytes) / static_cast<double>(all_bytes + 1);
  return 1 + static_cast<int64_t>(std::min(share, 2.0) * static_cast<double>(count));
}

// Postgres's pages, in all partitions at once. They suit any key, and are read in the disk's order.
class PageRanges final : public TableRanges {
 public:
  PageRanges(const Origin& origin, int64_t bytes, int64_t pages)
      : files_(origin.storage), bytes_(bytes), pages_(pages) {}

  // Before Postgres 14, each range would scan the whole table. A grant on columns does not cover
  // ctid.
  static std::unique_ptr<TableRanges> Of(Postgres& server, const Origin& origin) {
    if (server.version() < 140000) {
      return nullptr;
    }
    const engine::Row row = server.Query(fmt::format(
        "SELECT bool_and(amname = 'heap') AND has_table_privilege({0}::regclass, 'SELECT'), "
        "sum(pg_table_size(c.oid)), max(pg_relation_size(c.oid)) / "
        "current_setting('block_size')::int FROM pg_class c JOIN pg_am a ON a.oid = relam "
        "WHERE c.oid = ANY ({0}::regclass::oid || "
        "ARRAY(SELECT relid::oid FROM pg_partition_tree({0}::regclass)))",
        Postgres::Literal(origin.sql)))[0];
    return row[0] == "t" ? std::make_unique<PageRanges>(origin, engine::IntegerOf(row[1]),
                                                        engine::IntegerOf(row[2]))
                         : nullptr;
  }

  int64_t bytes() const override { return bytes_; }
  Json basis() const override { return files_; }

  Json BoundAfter(const Json& from, int64_t bytes) override {
    const int64_t page =
        (from.is_null() ? 0 : from.get<int64_t>()) + PartsIn(bytes, bytes_, pages_);
    return page < pages_ ? Json(page) : Json();
  }

  std::string Condition(const Json& from, const Json& to) override {
    return fmt::format("ctid >= '({},0)'{}", from.is_null() ? 0 : from.get<int64_t>(),
                       to.is_null() ? "" : fmt::format(" AND ctid < '({},0)'", to.get<int64_t>()));
  }

 private:
  std::vector<std::string> files_;
  int64_t bytes_;
  int64_t pages_;
};

// The first column of MySQL's primary key, by which InnoDB stores the rows.
class KeyRanges final : public TableRanges {
 public:
  KeyRanges(Mysql& server, const Origin& origin, Column key, const engine::Row& facts)
      : server_(server),
        table_(origin.sql),
        key_(std::move(key)),
        type_(*facts[1]),
        bytes_(engine::IntegerOf(facts[2])),
        rows_(engine::IntegerOf(facts[3])) {}

  // Only those types will do whose values come back from text as they were, and compare as they
  // sort.
  static std::unique_ptr<TableRanges> Of(Mysql& server, const Origin& origin) {
    const auto found = server.Query(fmt::format(
        "SELECT column_name, CONCAT_WS(' ', column_type, collation_name), "
        "(SELECT data_length FROM information_schema.tables WHERE {0}), "
        "(SELECT table_rows FROM information_schema.tables WHERE {0}) "
        "FROM information_schema.columns WHERE {0} AND column_name = (SELECT column_name FROM "
        "information_schema.statistics WHERE {0} AND index_name = 'PRIMARY' AND seq_in_index = 1 "
        "AND sub_part IS NULL) AND (data_type IN ('smallint', 'mediumint', 'int', 'bigint', "
        "'decimal', 'binary', 'varbinary', 'uuid') OR (data_type IN ('char', 'varchar') AND "
        "character_set_name IN ('ascii', 'latin1', 'utf8', 'utf8mb3', 'utf8mb4')))",
        Mysql::IsTable(origin.table)));
    const Column* key = found.empty() ? nullptr : FindColumn(origin.columns, *found[0][0]);
    const bool is_usable =
        key != nullptr && key->is_granted &&
        (!found[0][1]->starts_with("decimal") || key->type.id != schema::TypeId::kString);
    return is_usable ? std::make_unique<KeyRanges>(server, origin, *key, found[0]) : nullptr;
  }

  int64_t bytes() const override { return bytes_; }
  Json basis() const override { return {key_.name, type_}; }

  Json BoundAfter(const Json& from, int64_t bytes) override {
    const auto found = server_.Query(fmt::format(
        "SELECT {} FROM {} t WHERE {} ORDER BY t.{} LIMIT 1 OFFSET {}", server_.ValueOf(key_),
        table_, Condition(from, {}), server_.QuoteName(key_.name), PartsIn(bytes, bytes_, rows_)));
    return found.empty() ? Json() : Json(*found[0][0]);
  }

  std::string Condition(const Json& from, const Json& to) override {
    const auto compare = [this](const char* sign, const Json& bound) {
      return bound.is_null() ? "true"
                             : fmt::format("{} {} {}", server_.QuoteName(key_.name), sign,
                                           server_.QuoteValue(key_, bound));
    };
    return compare(">", from) + " AND " + compare("<=", to);
  }

 private:
  Mysql& server_;
  std::string table_;
  Column key_;
  std::string type_;
  int64_t bytes_;
  int64_t rows_;
};

}  // namespace

std::unique_ptr<TableRanges> TableRanges::Of(Client& client, const Origin& origin) {
  return client.product() == Client::Product::kPostgres
             ? PageRanges::Of(dynamic_cast<Postgres&>(client), origin)
             : KeyRanges::Of(dynamic_cast<Mysql&>(client), origin);
}

}  // namespace silt::sources::databases
