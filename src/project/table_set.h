#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/model.h"

namespace silt::project {

// Whether a pattern such as 'public.scratch_*' fits a name. The two are compared part by part from
// the right, as far as both go, and letter case is ignored.
bool MatchesName(const std::string& pattern, const std::vector<std::string>& name);

// A table as its database lists it.
struct ListedTable {
  std::vector<std::string> name;  // Its schema and its own name. SQLite has only the second.
  // Whether wildcards bring it. A view or a partition must be named.
  bool is_ordinary = true;
  // Whether its own name finds it, without that of its schema.
  bool is_on_path = true;
};

// A model's file whose source has the option `tables`, and which stands for a model for each.
class TableSet {
 public:
  // Nothing if the file is that of one model. Throws UsageError.
  static std::optional<TableSet> Find(const std::string& file, std::string_view text,
                                      const Library& library);

  const Clause& source() const { return source_; }
  // Such as bronze.{table}.
  const std::string& name_pattern() const { return name_pattern_; }
  const std::vector<std::string>& patterns() const { return included_; }

  bool Includes(const ListedTable& table) const;
  Instance InstanceFor(const std::vector<std::string>& table) const;

 private:
  TableSet(const Clause& header, Clause source);

  Clause source_;
  std::string name_pattern_;
  std::vector<std::string> included_;
  std::vector<std::string> excluded_;
};

bool HasWildcard(std::string_view pattern);

}  // namespace silt::project
