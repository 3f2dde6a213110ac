#pragma once

#include <string>

#include "views/inputs.h"

namespace silt::views {

// What one way to refresh has to do, counted in values after pruning.
struct Work {
  double read = 0;     // From files.
  double joined = 0;   // Or aggregated or sorted, on their way through one query.
  double held = 0;     // In temporary tables.
  double grouped = 0;  // Of the groups that come out of aggregates.

  // On the machine of docs/performance.md, to whose TPC-H times the weights were fitted.
  double Seconds() const;
};

struct Forecast {
  Work incremental;
  Work full;
  Work build;  // A full refresh that also writes the state.
  double changed_rows = 0;
  double input_rows = 0;
};

// Where the choice may be close, it runs the filters on a sample first.
Forecast EstimateWork(engine::Session& session, const Plan& plan, Inputs& inputs, double view_rows);

// How long this view's past refreshes took against their forecasts, kept among its marks.
class Timings {
 public:
  enum class Way : uint8_t { kIncremental, kFull, kBuild };

  explicit Timings(Json& record) : record_(record) {}

  double Seconds(Way way, const Forecast& forecast) const;
  void Add(Way way, const Forecast& forecast, double seconds);

 private:
  void DoubtIncremental();

  Json& record_;
};

}  // namespace silt::views
