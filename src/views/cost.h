#pragma once

#include <string>

#include "views/inputs.h"

namespace silt::views {

// The work of each way to refresh, in values handled, after pruning.
struct Work {
  double incremental = 0;
  double full = 0;
  double building_state = 0;  // On top of `full`.
  double changed_rows = 0;
  double input_rows = 0;
  // What an incremental refresh reads.
  int64_t bytes = 0;
};

Work EstimateWork(const Plan& plan, const Inputs& inputs, double view_rows);

// How long this view's past refreshes took for their work, kept among its marks.
class Timings {
 public:
  enum class Way : uint8_t { kIncremental, kFull, kBuild };

  explicit Timings(Json& record) : record_(record) {}

  double Seconds(Way way, const Work& work) const;
  void Add(Way way, const Work& work, double seconds);

 private:
  Json& record_;
};

}  // namespace silt::views
