#pragma once

#include <memory>
#include <optional>

#include "sources/records/pass.h"

namespace silt::sources::records {

// Records on their way to @source. They are read once, on the guess that a sample or the last batch
// shows their schema. If that proves wrong, one pass learns the schema and the query runs again.
// The calls are those of Feed.
class Batch {
 public:
  // `shape` is as the batches before have left it. `input` must outlive the rows.
  Batch(engine::Session& session, Input& input, Shape shape)
      : session_(session), input_(input), shape_(std::move(shape)) {}

  std::optional<engine::Relation> Rows();
  bool InferFromWholeBatch();
  Outcome Finish();

 private:
  class Offer;

  void Learn(Purpose purpose);

  engine::Session& session_;
  Input& input_;
  Shape shape_;
  bool has_learned_ = false;
  bool has_rescued_ = false;
  bool has_just_learned_ = false;
  std::shared_ptr<Offer> offer_;
};

}  // namespace silt::sources::records
