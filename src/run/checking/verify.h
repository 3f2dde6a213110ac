#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "run/workspace.h"

namespace silt::run {

struct Verdict {
  enum class Outcome : uint8_t { kEqual, kDiffers, kUnverifiable, kFailed };

  std::string model;
  Outcome outcome = Outcome::kEqual;
  std::string detail;
  int64_t rows = 0;  // In the table.
  // Rows that only the recomputation has, and that only the table has, with examples of each.
  int64_t missing = 0;
  int64_t extra = 0;
  std::vector<std::string> missing_rows;
  std::vector<std::string> extra_rows;

  const char* outcome_name() const;
  Json ToJson() const;
};

// Recomputes a stored model from its inputs as they are now, in a scratch folder, and compares the
// result with its table as bags of rows. It changes nothing in the warehouse or the source.
Verdict VerifyModel(Workspace& workspace, const Step& step);

}  // namespace silt::run
