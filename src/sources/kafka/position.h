#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sources/kafka/options.h"

namespace silt::sources::kafka {

// Where a model stands in its topic.
class Position {
 public:
  // Throws if the progress is of another topic, or if messages that it has yet to read are gone and
  // may not be skipped.
  Position(const Options& options, const FeedRequest& request, Client& client, const Topic& topic);

  // Of the next message, for every partition.
  Offsets next;
  // What was skipped, as in "partition 0, offsets 5 to 9".
  std::vector<std::string> lost;

  // A first run may find nothing to make a table from, and `latest` must mean the same to the next.
  void KeepStart() const;
  Json Marks() const;
  // Whether messages that have been read are gone since.
  bool HasOutlivedMessages() const;

  static std::string StartPath(const lake::TablePtr& table);

 private:
  void Begin(Client& client, const FeedRequest& request);

  const Options& options_;
  const Topic& topic_;
  lake::TablePtr target_;
  Offsets start_;
  bool is_earliest_ = false;
  bool is_start_new_ = false;
};

}  // namespace silt::sources::kafka
