#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace silt::engine {

// Which columns of its tables a query may depend on. It errs towards more. Names are in lower case.
struct ColumnUse {
  std::set<std::string> named;
  // If it takes columns without naming them, as `*` does: all but these.
  std::optional<std::set<std::string>> all_but = std::set<std::string>();

  // Throws SqlError unless `query` is one query.
  static ColumnUse Of(std::string_view query);
  bool MayRead(std::string_view column) const;
  void Include(const ColumnUse& other);
};

}  // namespace silt::engine
