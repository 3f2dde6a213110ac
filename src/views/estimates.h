#pragma once

#include "views/inputs.h"

// Sizes, guessed from the tables' logs.
namespace silt::views {

struct Estimate {
  double rows = 1;
  // How many of them share one value of the columns asked about.
  double rows_per_key = 1;
  // The share of the tables' rows that filters leave.
  double kept = 1;
};

Estimate EstimateRows(const Inputs& inputs, const Node& node, const Columns& key);
// Runs the filters that stand right on tables over their first rows, for the estimates that follow.
void SampleFilters(engine::Session& session, const Plan& plan, Inputs& inputs);
double CountRows(const engine::ScanSpec& spec);

// The scan that gives this column of the node unchanged, if one does.
const Node* ScanBehind(const Node& node, ColumnId& column);

// The least and greatest value of a whole number or a date in each file, where statistics say.
struct FileSpan {
  double least = 0;
  double greatest = 0;
  double rows = 0;
};
std::optional<std::vector<FileSpan>> SpansOf(const engine::ScanSpec& spec,
                                             const std::string& column);

}  // namespace silt::views
