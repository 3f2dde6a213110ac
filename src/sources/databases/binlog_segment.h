#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sources/databases/change_log.h"
#include "sources/databases/gtid_set.h"
#include "sources/databases/messages.h"

// One pass over the binary log gives each model that follows it a share: a note for each thing that
// has happened to its table. Each model then replays its share from its own position.
namespace silt::sources::databases {

// It lies between two transactions.
struct BinlogPlace {
  std::string file;
  uint64_t offset = 0;

  // The number that ends a file's name may gain a digit.
  std::strong_ordering operator<=>(const BinlogPlace& other) const {
    const auto order = file.size() <=> other.file.size();
    return std::is_neq(order) ? order
                              : std::tie(file, offset) <=> std::tie(other.file, other.offset);
  }
  bool operator==(const BinlogPlace& other) const = default;
};

// The first byte of a note, with what follows it.
enum class BinlogNote : uint8_t {
  kBegin,    // A BinlogBegin.
  kColumns,  // The index of a layout, in decimal.
  kInsert,   // These four have the fields of a row.
  kDelete,
  kPreimage,
  kPostimage,
  kTruncate,
  kMiss,  // These three have a cause.
  kSpoil,
  kFail,
  kXaPrepare,  // These three have the id of an XA transaction.
  kXaCommit,
  kXaRollback,
};

struct BinlogBegin {
  uint64_t segment = 0;
  uint64_t file = 0;  // An index, like those before and after it.
  uint64_t run = 0;
  uint64_t offset = 0;
  int64_t number = 0;  // That of its GTID, or 0 if it has none.
};

struct BinlogShare {
  std::shared_ptr<Spool> notes;  // Null if there are none.
  std::vector<Columns> layouts;
  // Where the last transaction begins whose rows were read by the table's definition of today, and
  // the last that may have changed that definition.
  std::optional<BinlogPlace> last_described;
  std::optional<BinlogPlace> last_redefined;
};

// What one pass has found.
struct BinlogSegment {
  struct GtidRun {
    std::string source;
    int64_t first = 0;
    int64_t last = 0;
  };

  uint64_t id = 0;
  BinlogPlace from;
  BinlogPlace to;
  std::vector<std::string> files;
  std::vector<GtidRun> gtids;  // Those of all transactions, in the order of the log.
  std::vector<BinlogShare> shares;
};
using BinlogSegments = std::vector<std::shared_ptr<const BinlogSegment>>;

class BinlogReplay {
 public:
  // The segments follow each other. The transactions before `start` are passed over, and so are
  // those in `applied`, if the model has come from another server.
  BinlogReplay(BinlogSegments segments, size_t share, BinlogPlace start,
               std::optional<GtidSet> applied = std::nullopt);

  // Reads whole transactions until the buffer is full or spoiled. Returns where it has stopped,
  // which is `end` at the most.
  BinlogPlace Read(const BinlogPlace& end, ChangeBuffer& changes);
  // Adds the GTIDs up to that of the last transaction that was read. Returns false if one of those
  // that the last call has read had none.
  bool AddGtids(GtidSet& gtids) const;

 private:
  const BinlogSegment& SegmentOf(const BinlogBegin& begin) const;
  BinlogPlace PlaceOf(const BinlogBegin& begin) const;
  bool IsPassedOver(const BinlogBegin& begin, ChangeBuffer& changes);
  void Apply(BinlogNote note, std::string_view text, ChangeBuffer& changes);

  BinlogSegments segments_;
  size_t share_;
  BinlogPlace start_;
  std::optional<GtidSet> applied_;
  MessageReader notes_;
  std::optional<BinlogBegin> next_;
  std::optional<BinlogBegin> last_;
  bool has_anonymous_ = false;
  std::set<std::string> prepared_;  // The XA transactions that wait for their end.
  std::string line_;
};

}  // namespace silt::sources::databases
