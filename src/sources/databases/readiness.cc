#include "sources/databases/readiness.h"

#include "base/strings.h"
#include "sources/databases/mysql_variables.h"
#include "sources/databases/published_table.h"

namespace silt::sources::databases {
namespace {

// `query` gives a statement in each row, and no row if nothing is lacking.
void AddLack(Client& client, std::string what, const std::string& query, Readiness& readiness) {
  Readiness::Lack lack{std::move(what)};
  for (const engine::Row& row : client.Query(query)) {
    lack.statements.push_back(*row[0]);
  }
  if (!lack.statements.empty()) {
    readiness.lacks.push_back(std::move(lack));
  }
}

void InspectPostgres(Postgres& server, const std::vector<project::ListedTable>& tables,
                     Readiness& readiness) {
  const std::string from_tables =
      " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') "
      "AND NOT relispartition AND nspname <> 'information_schema' AND left(nspname, 3) <> 'pg_' ";
  const std::string superusers = "(SELECT oid FROM pg_roles WHERE rolsuper)";
  const std::vector<std::pair<const char*, std::string>> checks = {
      {"CDC needs logical decoding. Change these settings, and then restart Postgres",
       "SELECT format('ALTER SYSTEM SET %s = %s', name, wanted) FROM pg_settings JOIN (VALUES "
       "('wal_level', 'logical'), ('max_replication_slots', '10'), ('max_wal_senders', '10')) "
       "v (name, wanted) USING (name) WHERE setting IN ('minimal', 'replica', '0', '1')"},
      {"A slot on a standby needs hot_standby_feedback",
       "SELECT 'ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf()' "
       "WHERE pg_is_in_recovery() AND NOT current_setting('hot_standby_feedback')::boolean"},
      {"The user lacks the attribute REPLICATION",
       "SELECT format('ALTER ROLE %I REPLICATION', rolname) FROM pg_roles WHERE rolname = "
       "current_user AND NOT rolsuper AND NOT rolreplication AND NOT EXISTS (SELECT FROM pg_roles "
       "WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))"},
      {"The user lacks the right to create publications",
       "SELECT format('GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user) "
       "WHERE NOT has_database_privilege(current_database(), 'CREATE')"},
      {"Only a table's owner may publish it. These give the user all of the owners' rights. To "
       "avoid that, have the owners run the statements that silt run prints instead",
       "SELECT DISTINCT format('GRANT %s TO %I', relowner::regrole, current_user)" + from_tables +
           "AND NOT pg_has_role(relowner, 'USAGE') AND relowner NOT IN " + superusers},
      {"Only a table's owner may publish it, and these belong to a superuser. To keep that owner, "
       "have it run the statements that silt run prints instead",
       "SELECT format('ALTER TABLE %I.%I OWNER TO %I', nspname, relname, current_user)" +
           from_tables + "AND NOT pg_has_role(relowner, 'USAGE') AND relowner IN " + superusers},
      {"The user lacks SELECT on some tables",
       "SELECT DISTINCT format('GRANT USAGE ON SCHEMA %1$I TO %2$I; GRANT SELECT ON ALL TABLES IN "
       "SCHEMA %1$I TO %2$I', nspname, current_user)" +
           from_tables +
           "AND NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, "
           "'SELECT'))"},
      {"Row-level security would hide rows",
       "SELECT DISTINCT format('ALTER ROLE %I BYPASSRLS', current_user)" + from_tables +
           "AND row_security_active(c.oid)"}};
  for (const auto& [what, query] : checks) {
    AddLack(server, what, query, readiness);
  }
  for (const project::ListedTable& table : tables) {
    try {
      const PublishedTable read =
          PublishedTable::Read(server, {.table = table.name, .is_replica = true}, true);
      if (read.why_unlogged) {
        readiness.lacks.push_back({.what = fmt::format("Each run reads all of {}, since {}",
                                                       read.origin.name, *read.why_unlogged),
                                   .is_required = false});
      }
    } catch (const PostgresError&) {
      continue;  // The rights that it lacks are listed above.
    }
  }
}

void InspectMysql(Mysql& server, Readiness& readiness) {
  const MysqlVariables variables(server);
  if (!variables.HasUsableLog()) {
    readiness.source = "SNAPSHOT";
    readiness.lacks.push_back(
        {.what = "Each run reads all tables, since CDC needs MySQL 8 or MariaDB 10.5, or later.",
         .is_required = false});
    return;
  }
  if (variables.Of("log_bin") != "ON") {
    readiness.lacks.push_back({"The server has no binary log. Start it with --log-bin."});
  }
  if (std::vector<std::string> fixes = variables.FixesForLog(); !fixes.empty()) {
    readiness.lacks.push_back({"CDC needs a binary log of whole rows", std::move(fixes)});
  }
  const engine::Row names = server.Query("SELECT CURRENT_USER(), DATABASE()")[0];
  std::string grants;  // Those on all of the server, or on all of the database.
  for (const engine::Row& row : server.Query("SHOW GRANTS")) {
    const std::string grant = ReplaceAll(*row[0], "\\_", "_");
    if (grant.find(" ON *.* ") != std::string::npos ||
        grant.find(" ON " + server.QuoteName(names[1].value_or("")) + ".* ") != std::string::npos) {
      grants += ReplaceAll(grant, "BINLOG MONITOR", "REPLICATION CLIENT") + "\n";
    }
  }
  const size_t at = names[0]->rfind('@');
  const std::string user =
      Mysql::Literal(names[0]->substr(0, at)) + "@" + Mysql::Literal(names[0]->substr(at + 1));
  Readiness::Lack lack{"The user lacks rights"};
  for (const std::string right :
       {"SELECT", "LOCK TABLES", "REPLICATION SLAVE", "REPLICATION CLIENT"}) {
    const bool is_global = right.starts_with("REPLICATION") || !names[1];
    if (grants.find(right) == std::string::npos &&
        grants.find(is_global ? "ALL PRIVILEGES ON *.*" : "ALL PRIVILEGES") == std::string::npos) {
      lack.statements.push_back(fmt::format("GRANT {} ON {}.* TO {}", right,
                                            is_global ? "*" : server.QuoteName(*names[1]), user));
    }
  }
  if (!lack.statements.empty()) {
    readiness.lacks.push_back(std::move(lack));
  }
}

}  // namespace

Readiness InspectDatabase(const project::Address& address, const std::string& base_folder) {
  const std::shared_ptr<Client> client = Connect(address, base_folder);
  const bool is_postgres = client->product() == Client::Product::kPostgres;
  const bool has_one_schema = !is_postgres && !address.Part("database").empty();
  std::vector<project::ListedTable> tables = client->ListTables();
  std::erase_if(tables, [&](const project::ListedTable& table) {
    return !table.is_ordinary || (has_one_schema && !table.is_on_path);
  });
  std::set<std::string> patterns;
  for (const project::ListedTable& table : tables) {
    patterns.insert(has_one_schema ? "*" : table.name[0] + ".*");
  }
  if (patterns.empty()) {
    patterns.insert(is_postgres ? "public.*" : "*");
  }
  Readiness readiness{client->product() == Client::Product::kSqlite ? "SNAPSHOT" : "CDC",
                      {patterns.begin(), patterns.end()},
                      std::ssize(tables)};
  if (is_postgres) {
    InspectPostgres(dynamic_cast<Postgres&>(*client), tables, readiness);
  } else if (client->product() == Client::Product::kMysql) {
    InspectMysql(dynamic_cast<Mysql&>(*client), readiness);
  }
  return readiness;
}

}  // namespace silt::sources::databases
