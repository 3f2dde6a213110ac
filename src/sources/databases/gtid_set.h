#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace silt::sources::databases {

// Transactions of MySQL by their global ids, which are the same on all servers that have them. An
// id is a source and a number. A source is a server's UUID, and may end in a colon and a tag.
class GtidSet {
 public:
  GtidSet() = default;
  // As the server prints it. Throws if it is malformed.
  explicit GtidSet(std::string_view text);

  std::string Text() const;
  void Add(const std::string& source, int64_t first, int64_t last);
  void Add(const GtidSet& other);
  bool Has(const std::string& source, int64_t first, int64_t last) const;
  bool Has(const GtidSet& other) const;
  bool SharesSource(const GtidSet& other) const;

 private:
  // For each source, the last number of each range by its first. No two ranges touch.
  std::map<std::string, std::map<int64_t, int64_t>> ranges_;
};

}  // namespace silt::sources::databases
