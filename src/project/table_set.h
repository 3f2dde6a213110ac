#pragma once

#include <optional>
#include <string>
#include <vector>

#include "project/model.h"

namespace silt::project {

// Whether a pattern such as 'public.scratch_*' fits a name. The two are compared part by part from
// the right, as far as both go, and letter case is ignored.
bool MatchesName(const std::string& pattern, const std::vector<std::string>& name);

// A table as its database lists it, or as its change events name it.
struct ListedTable {
  std::vector<std::string> name;  // It ends with its schema, except on SQLite, and its own name.
  // Whether wildcards bring it. A view or a partition must be named.
  bool is_ordinary = true;
  // Whether its own name finds it, without that of its schema.
  bool is_on_path = true;
  // These are for a table that is known from its change events.
  std::vector<std::string> key;  // Empty if they name none.
  std::string topic;             // Or their stream.
  std::string fault;             // Why it cannot be copied, if it cannot.
};

// A model's file that stands for a model for each table of a database, which the option `tables`
// chooses, or for each table of a topic's or a stream's change events.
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
  Instance InstanceFor(const ListedTable& listed) const;
  // Whether its tables are learned from messages.
  bool reads_events() const;
  // Why the table's model cannot run, if it cannot.
  std::optional<std::string> FaultOf(const ListedTable& table) const;

 private:
  TableSet(const Clause& header, Clause source);
  void CheckEventOptions() const;

  Clause source_;
  std::string name_pattern_;
  bool is_replica_ = false;
  std::vector<std::string> included_ = {"*"};
  std::vector<std::string> excluded_;
};

bool HasWildcard(std::string_view pattern);

}  // namespace silt::project
