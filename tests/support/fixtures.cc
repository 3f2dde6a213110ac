#include "support/fixtures.h"

#include "engine/tokens.h"

namespace silt::testing {

std::string EngineTest::Sql(const std::string& script) {
  std::string shown;
  for (const std::string_view statement : engine::SplitStatements(script)) {
    const statements::Outcome outcome = session.Execute(statement);
    shown = outcome.query ? Show(engine.Query(*outcome.query)) : "";
  }
  return shown;
}

}  // namespace silt::testing
