#include "run/executing/runner.h"
#include "support/fixtures.h"

namespace silt::run {
namespace {

using Fault = testing::FaultyStorage::Fault;

class FaultTest : public testing::FolderTest, public ::testing::WithParamInterface<Fault> {
 protected:
  ExitCode RunAll() {
    Workspace workspace(testing::Borrowed(storage), {.folder = folder});
    RunObserver quiet;
    return ExitCodeOf(Runner(workspace, {}, quiet).Run());
  }
};

// Each round lands a file, breaks the next write in turn, and runs again.
TEST_P(FaultTest, AFaultAtAnyWriteLosesAndRepeatsNothing) {
  Write("silt.yaml", "name: faults\n");
  Write("models/a.sql",
        "MODEL (name a, source FILES (path 'in', on_error quarantine), kind APPEND); FROM @source");
  Write("models/b.sql",
        "MODEL (name b, source STREAM (table a), kind INCREMENTAL_BY_UNIQUE_KEY (unique_key id)); "
        "FROM @source");
  ::testing::internal::CaptureStderr();
  int rounds = 0;
  for (bool was_hit = true; was_hit; ++rounds) {
    Write(fmt::format("in/{}.csv", rounds),
          fmt::format("id,round\n-1,{0}\n{0},{0}\nbad\n", rounds));
    std::atomic<int> writes = 0;
    storage.plan = [&](const std::string& /*path*/) {
      return writes++ == rounds ? GetParam() : Fault::kNone;
    };
    RunAll();
    was_hit = writes > rounds;
    storage.Recover();
    ASSERT_EQ(RunAll(), ExitCode::kDone) << "after the fault at write " << rounds;
  }
  ::testing::internal::GetCapturedStderr();
  Workspace workspace(testing::Borrowed(storage), {.folder = folder});
  EXPECT_GT(rounds, 10);
  EXPECT_EQ(testing::Show(workspace.session().Query(
                "SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM a__quarantine), count(*), "
                "max(round) FILTER (id = -1) FROM b")),
            fmt::format("{},{},{},{}", 2 * rounds, rounds, rounds + 1, rounds - 1));
}

INSTANTIATE_TEST_SUITE_P(EachFault, FaultTest,
                         ::testing::Values(Fault::kRefused, Fault::kReplyLost, Fault::kCrash));

}  // namespace
}  // namespace silt::run
