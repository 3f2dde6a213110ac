#include "support/fixtures.h"

#include "engine/sql/tokens.h"

namespace silt::testing {

std::string RunScript(engine::Session& session, const std::string& script) {
  statements::Executor executor(session);
  std::string shown;
  for (const std::string_view statement : engine::SplitStatements(script)) {
    const statements::Outcome outcome = executor.Execute(statement);
    shown = outcome.query ? Show(session.Query(*outcome.query)) : "";
  }
  return shown;
}

}  // namespace silt::testing
