#pragma once

#include <memory>
#include <string>
#include <vector>

namespace silt::engine {

// Rows that SQL can name for as long as this object or a copy of it lives. It belongs to one
// session, and must not outlive that.
class Relation {
 public:
  Relation() = default;
  Relation(std::string sql, std::shared_ptr<void> holder)
      : sql_(std::move(sql)), holder_(std::move(holder)) {}
  // What to write after FROM.
  const std::string& sql() const { return sql_; }

 private:
  std::string sql_;
  std::shared_ptr<void> holder_;
};

// A query, and the relations that it names.
struct Expansion {
  std::string query;
  std::vector<Relation> relations;
};

}  // namespace silt::engine
