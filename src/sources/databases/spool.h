#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/session.h"
#include "sources/databases/lines.h"

namespace silt::sources::databases {

// Lines on their way from a database to a query. They are fetched once, as the query asks for them,
// and kept in a scratch file in case it makes another pass. Threads may share it.
class Spool {
 public:
  // Adds a line or none to the block. Returns false, having added none, at the end.
  using Fetch = std::function<bool(std::string& block)>;

  // Without `fetch`, lines come from Add.
  explicit Spool(engine::Session& session, Fetch fetch = nullptr);
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  // Only before the first Get. Both parts go into one block.
  void Add(std::string_view lines, std::string_view more = {});
  // The block with this index, unless the lines end before it.
  bool Get(size_t index, std::string& block);
  bool empty();
  // Fetches all that is left, and gives the number of lines.
  int64_t Drain();

 private:
  bool Grow();

  std::string folder_;
  Fetch fetch_;
  std::mutex mutex_;
  int file_ = -1;
  std::vector<int64_t> ends_;  // Of the blocks in the file.
  std::string pending_;
  int64_t line_count_ = 0;
  std::exception_ptr failure_;
};

// Takes a stretch of lines from each in turn, so that their servers work side by side.
Spool::Fetch Interleave(std::vector<Spool::Fetch> fetches);

// The lines as a relation. `origin` names the table in errors.
engine::Relation OfferLines(engine::Session& session, std::shared_ptr<Spool> spool,
                            const Columns& columns, const std::string& origin);

}  // namespace silt::sources::databases
