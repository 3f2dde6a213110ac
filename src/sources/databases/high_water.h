#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/databases/client.h"

namespace silt::sources::databases {

// How far before the mark rows are read again.
struct Lookback {
  int64_t amount = 0;
  bool is_time = false;  // Then the amount is in microseconds.
};

// The values of a cursor's columns, as the client's ValueOf gives them.
using CursorValue = std::vector<std::string>;

// Where a cursor stands. The mark is the greatest value seen. The floor is the least that a row
// which has not been loaded may yet have. It stays behind the mark by the lookback, and for as long
// as a transaction is open that was open when the mark was taken.
class HighWater {
 public:
  HighWater(Client& client, const Origin& origin, Columns cursor, const Lookback& lookback,
            const Json& marks);

  // SQL for the rows at or above the floor, and those with no cursor. Each run reads these, and
  // remembers those of them that it loaded.
  std::string Window() const;
  std::string IsNull() const;
  // The greatest value, if it lies past the mark.
  std::optional<CursorValue> FindNewMark() const;
  // Must come before the snapshot. Moves the floor to where it is once that has been read.
  void Advance();

  void Save(Json& marks) const;

 private:
  // A floor that is safe once these transactions have ended.
  struct Waiting {
    CursorValue floor;
    std::vector<std::string> transactions;
  };

  std::string Compare(const char* comparison, const CursorValue& value) const;
  CursorValue LessLookback(CursorValue value) const;
  void RaiseFloor(const CursorValue& value);

  Client& client_;
  const Origin& origin_;
  Columns cursor_;
  Lookback lookback_;
  CursorValue mark_;
  CursorValue floor_;
  std::vector<Waiting> waiting_;
};

}  // namespace silt::sources::databases
