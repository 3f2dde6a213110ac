#include "project/graph.h"
#include "support/fixtures.h"

namespace silt::project {
namespace {

Model Parsed(const std::string& text) {
  const Library library{
      .scope = {.variables = {{"word", {"it's"}}, {"count", {"-3"}}, {"zip", {"01067"}}}}};
  return Model::Parse("m.sql", text, library);
}

TEST(Model, VariablesStayValues) {
  EXPECT_EQ(Parsed("MODEL (name a); SELECT @word, 1-@count, @zip, '<@{word}>', 'a@word', x_@{word}")
                .query,
            R"(SELECT 'it''s', 1-(-3), '01067', '<it''s>', 'a@word', "x_it's")");
}

TEST(Model, MistakesNameTheirLine) {
  EXPECT_ERROR(Parsed("MODEL (\nname a,\nknd FULL);\nSELECT 1"),
               "m.sql:3: MODEL has no option knd. Did you mean kind?");
  EXPECT_ERROR(Parsed("MODEL (name a);\n\nSELECT 1,\nFROM FROM"), "m.sql:4");
  EXPECT_ERROR(Parsed("MODEL (name a);\nSELECT @wrod"),
               "m.sql:2: there is no variable @wrod. Did you mean word?");
}

TEST(Model, DigestIgnoresSpellingOnly) {
  const std::string digest = Parsed("MODEL (name a, kind FULL); SELECT 'x'").digest;
  EXPECT_EQ(Parsed("model (kind full, name a);\n-- why\nselect  'x';").digest, digest);
  EXPECT_NE(Parsed("MODEL (name a, kind FULL); SELECT 'X'").digest, digest);
}

TEST(Graph, SelectsUpAndDownInOrder) {
  std::vector<Model> models;
  for (const char* text :
       {"name c); FROM b, d", "name b); FROM a", "name a); SELECT 1", "name d); SELECT 1"}) {
    models.push_back(Parsed(std::string("MODEL (") + text));
  }
  std::vector<Graph::Node> nodes;
  nodes.reserve(models.size());
  for (const Model& model : models) {
    nodes.push_back({&model, model.facts.tables});
  }
  const Graph graph(nodes);
  const auto selected = [&](const std::vector<std::string>& selectors) {
    std::string names;
    for (const size_t index : graph.Select(selectors)) {
      names += models[index].DisplayName();
    }
    return names;
  };
  EXPECT_EQ(selected({}), "abdc");
  EXPECT_EQ(selected({"b+"}), "bc");
  EXPECT_EQ(selected({"+b+"}), "abc");
  EXPECT_EQ(selected({"+b", "d"}), "abd");
}

}  // namespace
}  // namespace silt::project
