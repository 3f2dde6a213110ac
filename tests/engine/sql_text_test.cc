#include "engine/analysis/query_facts.h"
#include "engine/sql/definitions.h"
#include "engine/sql/dialect.h"
#include "engine/sql/quote.h"
#include "support/fixtures.h"

namespace silt::engine {
namespace {

TEST(Tokens, SemicolonsInQuotesAndCommentsEndNothing) {
  EXPECT_EQ(SplitStatements("a ';' \"b;\" $x$;$x$ -- ;\n c /* ; /* ; */ */ ;; d"),
            (std::vector<std::string_view>{"a ';' \"b;\" $x$;$x$ -- ;\n c", "d"}));
  EXPECT_ERROR(Tokenize("select 'open"), "never closed");
}

TEST(Tokens, UntilSkipsBracketsAndCase) {
  TokenReader reader("f(a, b) + CASE WHEN x THEN t.when END WHEN");
  EXPECT_EQ(reader.Until({",", "WHEN"}), "f(a, b) + CASE WHEN x THEN t.when END");
}

TEST(Dialect, RespellsSparksFormsOnce) {
  const std::string sql =
      ToDuckDbSql("FROM delta.`a\"b` VERSION AS OF 3 x WHERE 'VERSION AS OF `' <=> y");
  EXPECT_EQ(
      sql,
      R"(FROM delta."a""b" AS "x" AT (VERSION => 3) WHERE 'VERSION AS OF `'  IS NOT DISTINCT FROM  y)");
  EXPECT_EQ(ToDuckDbSql(sql), sql);
}

TEST(Definitions, BothSpellingsGiveOneType) {
  TokenReader spark("ARRAY<STRUCT<a: LONG, b: MAP<STRING, DECIMAL(5, 2)>>>");
  TokenReader duck("STRUCT(a BIGINT, b MAP(VARCHAR, NUMERIC(5, 2)))[]");
  EXPECT_EQ(SqlType(ReadType(spark)), SqlType(ReadType(duck)));
}

TEST(QueryFacts, FindsTablesAndNotCommonTableExpressions) {
  const QueryFacts facts = AnalyzeQuery(
      "WITH c AS (FROM c) SELECT (SELECT 1 FROM a.b), 'x.y' -- FROM no.table\nFROM c, d.e.f, "
      "read_csv('g.csv')");
  std::string found;
  for (const TableUse& use : facts.tables) {
    found += fmt::format("{}:{} ", DisplayName(use.name), use.line);
  }
  EXPECT_EQ(found, "c:1 d.e.f:2 a.b:1 ");
  EXPECT_EQ(facts.files, std::vector<std::string>{"g.csv"});
  EXPECT_EQ(AnalyzeQuery("select 1 -- one").normal_form, AnalyzeQuery("SELECT\n  1").normal_form);
}

using QuoteTest = testing::SessionTest;

TEST_F(QuoteTest, TextStaysText) {
  const std::string text("it's \"; -- \\ \0 `x`", 18);
  EXPECT_EQ(session.Query("SELECT " + QuoteText(text))[0][0], text);
  EXPECT_EQ(session.Describe("SELECT 1 AS " + QuoteName("a\"; b"))[0].name, "a\"; b");
}

}  // namespace
}  // namespace silt::engine
