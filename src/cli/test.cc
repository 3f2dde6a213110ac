#include "base/log.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/commands.h"
#include "run/testing/test_run.h"

namespace silt::cli {

ExitCode Test(const std::vector<std::string>& names, const CommonOptions& common) {
  run::TestBench bench(AllStorage(), WorkspaceOptionsOf(common));
  const std::vector<project::UnitTest> tests = bench.Select(names);
  if (tests.empty()) {
    Warn(
        "the project has no tests/*.yaml. Write one from live rows with: silt test --create MODEL");
  }
  Json rows = Json::array();
  int64_t failed = 0;
  for (const project::UnitTest& test : tests) {
    const std::vector<std::string> faults = bench.Run(test);
    failed += faults.empty() ? 0 : 1;
    rows.push_back({{"test", test.name},
                    {"model", test.model},
                    {"place", test.place.ToString()},
                    {"passed", faults.empty()},
                    {"faults", faults}});
    if (common.json) {
      continue;
    }
    fmt::print("{}\n", faults.empty()
                           ? "passed  " + test.name
                           : fmt::format("FAILED  {} ({})", test.name, test.place.ToString()));
    for (const std::string& fault : faults) {
      fmt::print("  {}\n", ReplaceAll(Redact(fault), "\n", "\n  "));
    }
    std::fflush(stdout);
  }
  fmt::print("{}\n", common.json ? Redact(ToText(rows))
                                 : fmt::format("{}, {} failed", Counted(std::ssize(tests), "test"),
                                               failed));
  return failed > 0 ? ExitCode::kFailed : ExitCode::kDone;
}

ExitCode CreateTest(const run::TestRequest& request, const CommonOptions& common) {
  const std::string file = run::WriteUnitTest(AllStorage(), *OpenWorkspace(common), request);
  fmt::print(
      "{}\n",
      common.json
          ? ToText({{"file", file}})
          : fmt::format("Wrote {}. It holds live rows, so read it before you commit it.", file));
  return ExitCode::kDone;
}

}  // namespace silt::cli
