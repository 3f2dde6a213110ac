#include "sources/databases/binlog_events.h"
#include "support/fixtures.h"

namespace silt::sources::databases {
namespace {

using Effect = BinlogStatement::Effect;
using namespace std::string_literals;

Effect EffectOf(std::string_view sql, std::string_view session = "shop") {
  return BinlogStatement(sql, {session}).EffectOn({"shop", "2024_t"});
}

TEST(BinlogStatement, FindsItsTableThroughCommentsAndQuotes) {
  for (const char* sql :
       {"TRUNCATE 2024_t", "# it's time\nTRUNCATE TABLE `shop` . `2024_t`", "-- a\ntruncate 2024_t",
        "/*!50001 TRUNCATE*/ /* other */ TABLE shop.2024_t", "/*!TRUNCATE 2024_t*/"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kTruncates) << sql;
  }
  for (const char* sql : {"TRUNCATE 2024_t2", "TRUNCATE other.2024_t", "TRUNCATE 2024_t.a",
                          "TRUNCATE a /* 2024_t */", "TRUNCATE 2024_T"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kNone) << sql;
  }
}

TEST(BinlogStatement, IsHarmlessOnlyIfKnownToBe) {
  for (const char* sql :
       {"ALTER TABLE 2024_t ADD a INT NULL DEFAULT NULL, ADD KEY k (a, b), ALGORITHM = INSTANT",
        "ALTER TABLE 2024_t ENGINE = InnoDB", "ALTER TABLE 2024_t ALTER a SET DEFAULT 'drop, a'",
        "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES 2024_t (id)", "DROP TEMPORARY TABLE 2024_t",
        "CREATE TABLE a LIKE 2024_t", "GRANT SELECT ON 2024_t TO a", "DROP DATABASE other"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kNone) << sql;
  }
  for (const char* sql :
       {"ALTER TABLE 2024_t COMMENT 'a' ENGINE BLACKHOLE",
        "ALTER TABLE 2024_t ADD (a INT NOT NULL)",
        "ALTER TABLE 2024_t ADD KEY (a), DISCARD TABLESPACE", "ALTER TABLE a RENAME 2024_t",
        "ALTER TABLE 2024_t SOMETHING NEW", "DROP TABLE a, 2024_t", "DROP SCHEMA shop",
        "REPAIR TABLE 2024_t", "SELECT f()", "WITH a AS (SELECT 1) DELETE FROM b"}) {
    EXPECT_EQ(EffectOf(sql), Effect::kUnknown) << sql;
  }
  EXPECT_EQ(EffectOf("INSERT INTO heartbeat VALUES ('shop')", "mysql"), Effect::kNone);
  EXPECT_EQ(EffectOf("UPDATE shop.a SET b = 1", "mysql"), Effect::kUnknown);
}

class BinlogEvents : public testing::SessionTest {
 protected:
  void Decode(char type, const std::string& body) {
    decoder.Decode(std::string(4, '\0') + type + std::string(14, '\0') + body, position, changes);
  }

  BinlogDecoder decoder{{"d", "t"}, false, nullptr};
  ChangeBuffer changes{session, 0};
  Json position = {{"file", "binlog.000001"}, {"offset", 4}};
};

// Servers from 8.3 on cannot write them.
TEST_F(BinlogEvents, ReadsRowEventsOfVersionOne) {
  const std::string table_id = "\7\0\0\0\0\0\0\0"s;
  Decode(19, table_id + "\1d\0\1t\0\1\1\0\0\4\3\2id"s);
  Decode(23, table_id + "\1\1\0\5"s);
  Decode(24, table_id + "\1\1\1\0\5\0\6"s);
  Decode(25, table_id + "\1\1\0\6"s);
  std::string lines;
  ASSERT_TRUE(changes.segments.at(0).lines->Get(0, lines));
  EXPECT_EQ(lines, "5\tinsert\t2\n5\tupdate_preimage\t4\n6\tupdate_postimage\t4\n6\tdelete\t6\n");
  EXPECT_FALSE(changes.gap);
}

TEST_F(BinlogEvents, AnUnknownEventIsAGap) {
  Decode(99, "");
  EXPECT_TRUE(changes.is_spoiled());
}

}  // namespace
}  // namespace silt::sources::databases
