#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/databases/cursor.h"

namespace silt::sources::databases {

// How far before the mark rows are read again.
struct Lookback {
  int64_t amount = 0;
  bool is_time = false;  // Then the amount is in microseconds.
};

// Where a cursor stands. The mark is the greatest value seen that the server's clock or sequence
// has reached. The floor is the least that a row which has not been loaded may yet have. It stays
// behind the mark by the lookback, and for as long as a transaction is open that was open when the
// mark was taken.
class HighWater {
 public:
  // Looks at the table, and so must come before the snapshot.
  HighWater(Client& client, const Origin& origin, const Cursor& cursor,
            std::optional<Lookback> lookback, const Json& marks);

  const CursorValue& mark() const { return mark_; }
  // The next one, if it lies past that.
  const std::optional<CursorValue>& new_mark() const { return new_mark_; }

  // Why new rows may have come below the mark.
  struct Doubt {
    std::string cause;
    enum class Form : uint8_t {
      // The rows at the mark are gone, or older than they were.
      kTopIsGone,
      // What gives the rows their values has gone back, or had never got that far.
      kSourceIsBehind,
    } form;
  };
  const std::optional<Doubt>& doubt() const { return doubt_; }
  // Whether the values come from something that is known to have reached the mark.
  bool has_known_source() const { return has_known_source_; }
  // Forgets the mark, so that all rows are read.
  void Reset();

  // SQL for the rows at or above the floor, and those with no cursor. Each run reads these, and
  // remembers those of them that it loaded.
  std::string Window() const;
  // Must come before the snapshot. Moves the floor to where it is once that has been read.
  void Advance();

  void Save(Json& marks) const;

 private:
  // A floor that is safe once these transactions have ended.
  struct Waiting {
    CursorValue floor;
    std::vector<std::string> transactions;
  };

  void Look();
  int64_t LatestTime() const;
  CursorValue LessLookback(const CursorValue& value, bool sees_transactions) const;
  void RaiseFloor(const CursorValue& value);
  void Release(const std::vector<std::string>& open);

  Client& client_;
  const Origin& origin_;
  const Cursor& cursor_;
  std::optional<Lookback> lookback_;
  CursorValue mark_;
  CursorValue floor_;
  std::vector<Waiting> waiting_;
  bool was_counted_ = false;  // Whether the column's counter had reached the mark.
  std::optional<Counter> counter_;
  std::optional<CursorValue> new_mark_;
  std::optional<Doubt> doubt_;
  bool has_known_source_ = false;
};

}  // namespace silt::sources::databases
