#include "sources/databases/published_table.h"

#include "base/strings.h"

namespace silt::sources::databases {
namespace {

// The table, or a partition of it at any depth.
struct TreeMember {
  uint32_t oid = 0;
  std::string name;
  char kind = 'r';
  bool logs_whole_rows = false;
  std::vector<std::string> identity;
  std::string file;
  bool is_logged = true;
  std::string joined_in;  // A transaction.
  bool joined_empty = false;
  bool has_heirs = false;
};

// ATTACH PARTITION updates each column's row in the catalog, but not that of a system column. So a
// table was created as a partition if one command wrote both. It keeps its first file, which is
// named by its oid, until it is truncated or rewritten.
std::vector<TreeMember> ReadTree(Postgres& server, uint32_t oid) {
  std::vector<TreeMember> members;
  for (const engine::Row& row : server.AskCatalog(
           "SELECT c.oid, c.oid::regclass, relkind, relreplident = 'f', "
           "(SELECT json_agg(attname ORDER BY attnum) FROM pg_index JOIN pg_attribute "
           "ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1]) "
           "WHERE indrelid = c.oid AND indimmediate AND CASE relreplident "
           "WHEN 'i' THEN indisreplident WHEN 'd' THEN indisprimary END), "
           "relfilenode, relpersistence = 'p' AND relkind <> 'f', "
           "(SELECT min(i.xmin::text) FROM pg_inherits i WHERE inhrelid = c.oid), "
           "c.oid <> $1::oid AND relfilenode IN (0, c.oid) AND (EXISTS (SELECT FROM pg_attribute a "
           "JOIN pg_attribute s USING (attrelid) WHERE attrelid = c.oid AND s.attnum = -1 "
           "AND a.attinhcount > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin) "
           "OR (relkind = 'r' AND pg_relation_size(c.oid) = 0)), "
           "EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) FROM pg_class c "
           "WHERE c.oid = ANY ($1::oid || ARRAY(SELECT relid::oid FROM "
           "pg_partition_tree($1::oid))) "
           "ORDER BY c.oid <> $1::oid, c.oid",
           std::to_string(oid))) {
    const std::vector<std::string> identity = Json::parse(row[4].value_or("[]"));
    members.push_back({static_cast<uint32_t>(std::stoul(*row[0])), *row[1], row[2]->at(0),
                       row[3] == "t", identity, *row[5], row[6] == "t", row[7].value_or(""),
                       row[8] == "t", row[9] == "t"});
  }
  if (members.empty()) {
    throw TransientError("the table was replaced while it was looked at");
  }
  return members;
}

// A published partition that has no replica identity refuses updates and deletes. A new one gets
// only its table's primary key, and not the table's REPLICA IDENTITY.
void JudgePartitions(const std::vector<TreeMember>& members, PublishedTable& table) {
  const Origin& origin = table.origin;
  for (const TreeMember& member : members | std::views::drop(1)) {
    const std::string fact = "the partition " + member.name;
    table.partitions.insert(member.oid);
    table.origin.facts[fact] = fmt::format("{}/{}", member.oid, member.joined_in);
    if (!member.joined_empty) {
      table.attached.emplace_back(fact, member.file);
    }
    if (member.kind == 'p') {
      continue;
    }
    table.origin.storage.push_back(member.file);
    if (!member.logs_whole_rows && table.identity.empty()) {
      table.identity = member.identity;
    }
    if (!member.is_logged) {
      table.why_unlogged = fmt::format("its partition {} is unlogged or foreign.", member.name);
    } else if (!member.logs_whole_rows &&
               (member.identity.empty() ||
                !std::ranges::is_permutation(member.identity, table.identity))) {
      table.why_unlogged = fmt::format(
          "its partition {} has no replica identity, or not that of the others.", member.name);
    }
  }
  if (origin.unique_keys.empty() || origin.unique_keys[0] != origin.primary_key) {
    table.why_unlogged =
        "it is partitioned and has no primary key. Once published, a new partition would refuse "
        "updates and deletes. Add a primary key that is not deferrable.";
  }
}

// From Postgres 18 on, a table refuses updates and deletes if a generated column in its replica
// identity is not published. A virtual one cannot be.
void JudgeGenerated(Postgres& server, const std::vector<TreeMember>& members, bool has_generated,
                    PublishedTable& table) {
  const bool is_checked =
      server.version() >= 180000 && std::ranges::any_of(members, &TreeMember::logs_whole_rows);
  std::vector<std::string> unsent;
  for (const engine::Row& row :
       server.AskCatalog("SELECT attname, attgenerated = 's' FROM pg_attribute "
                         "WHERE attrelid = $1::oid AND attgenerated <> '' AND NOT attisdropped",
                         std::to_string(table.oid))) {
    const bool is_needed = is_checked || std::ranges::count(table.identity, *row[0]) > 0;
    const bool can_be_sent = row[1] == "t" && server.version() >= 180000;
    table.has_stored_generated |= row[1] == "t";
    table.needs_generated |= is_needed && can_be_sent;
    if (is_needed && !can_be_sent) {
      table.why_unlogged = fmt::format(
          "its replica identity has the generated column {}, which this server cannot publish. "
          "Give it a replica identity without that.",
          *row[0]);
    } else if (!can_be_sent || !has_generated) {
      unsent.push_back(*row[0]);
    }
  }
  std::erase_if(table.origin.columns,
                [&](const Column& column) { return std::ranges::count(unsent, column.name) > 0; });
}

void JudgeUnfollowable(const LogMember& member, bool has_own_log, PublishedTable& table) {
  std::string cause = "is a view, or other tables inherit from it, so it has no log of its own.";
  if (has_own_log) {
    cause = fmt::format(
        "has no primary key{}, so the log cannot say which row changed. Add one{}.",
        table.origin.primary_key.empty() ? "" : " that is not deferrable",
        table.is_partitioned && member.is_replica
            ? ""
            : fmt::format(", or run ALTER TABLE {} REPLICA IDENTITY FULL", table.origin.sql));
  }
  if (member.is_replica) {
    table.why_unlogged = "it " + cause;
  } else {
    table.refusal = fmt::format("{} {}{}", table.origin.name, cause,
                                has_own_log ? "" : " Use source TABLE or SNAPSHOT.");
  }
}

}  // namespace

PublishedTable PublishedTable::Read(Postgres& server, const LogMember& member, bool has_generated) {
  PublishedTable table;
  table.origin = server.DescribeTable(member.table);
  table.oid = std::stoul(table.origin.facts.at("the table"));
  const std::vector<TreeMember> members = ReadTree(server, table.oid);
  const TreeMember& root = members[0];
  table.identity = root.identity;
  table.is_partitioned = root.kind == 'p';
  const bool has_own_log = table.is_partitioned || (root.kind == 'r' && !root.has_heirs);
  if (!has_own_log || (root.identity.empty() && !root.logs_whole_rows)) {
    JudgeUnfollowable(member, has_own_log, table);
  } else if (table.is_partitioned) {
    JudgePartitions(members, table);
  } else if (!root.is_logged) {
    table.why_unlogged = fmt::format("it is unlogged. Run ALTER TABLE {} SET LOGGED.", root.name);
  }
  JudgeGenerated(server, members, has_generated, table);
  for (const std::string& name : table.identity) {
    if (member.exclusions.Has(name)) {
      table.why_unlogged = fmt::format(
          "its key has the excluded column {}. Run ALTER TABLE {} REPLICA IDENTITY FULL.", name,
          table.origin.sql);
    }
  }
  if (table.why_unlogged) {
    table.identity.clear();
  }
  return table;
}

std::optional<std::string> PublishedTable::MovedPartitions(const Json& marks) const {
  const std::vector<std::string> before = marks.at("storage");
  const auto is_gone = [&](const std::string& file) {
    return std::ranges::count(origin.storage, file) == 0;
  };
  if (is_partitioned && std::ranges::any_of(before, is_gone)) {
    return "a partition was removed, truncated or rewritten";
  }
  for (const auto& [fact, file] : attached) {
    if (marks.contains("facts") ? !marks["facts"].contains(fact)
                                : std::ranges::count(before, file) == 0) {
      return fact + " was attached, truncated or rewritten";
    }
  }
  return std::nullopt;
}

}  // namespace silt::sources::databases
