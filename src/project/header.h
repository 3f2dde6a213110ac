#pragma once

#include "project/model.h"

namespace silt::project {

// The MODEL header of a file, with its variables expanded.
struct HeaderText {
  Clause clause;
  size_t end = 0;  // Its offset in the file.
  std::set<std::string> batch_macros;

  // Throws UsageError.
  static HeaderText Read(const std::string& file, std::string_view text, const Library& library);
};

// The source or kind that is the option's value.
Clause ReadNested(const Option& option);

// Fills in what the MODEL header says, but for `audits` and `depends_on`.
void ReadHeader(const Clause& header, const std::optional<Instance>& instance, Model& model);

}  // namespace silt::project
