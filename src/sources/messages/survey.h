#pragma once

#include <functional>
#include <memory>

#include "sources/messages/options.h"
#include "sources/messages/reader.h"
#include "sources/messages/registry.h"

namespace silt::sources::messages {

struct Surveyed {
  // A reader that goes on from these marks, and skips what has been lost.
  std::function<std::unique_ptr<Reader>(const Json& marks)> open;
  // Whether the source still reads a topic or a stream.
  std::function<bool(const std::string& name)> reads;
  Registry* registry = nullptr;
};

// See Source::FindTables. It reads the messages that have come since the last survey, since any of
// them may be the first of a table. `options` must have an envelope.
FoundTables Survey(const Options& options, const SurveyRequest& request, const Surveyed& source);

}  // namespace silt::sources::messages
