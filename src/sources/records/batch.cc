#include "sources/records/batch.h"

#include <algorithm>
#include <list>

#include "base/units.h"

namespace silt::sources::records {

// @source under one guess of the shape.
class Batch::Offer final : public engine::RowProducer {
 public:
  Offer(engine::Session& session, Input& input, Shape shape)
      : session_(session), input_(input), shape_(std::move(shape)), schema_(shape_.ToSchema()) {
    schema_.push_back({kRescuedColumn, {schema::TypeId::kString}});
    if (const auto& envelope = shape_.options().envelope) {
      std::ranges::copy(envelope->columns(), std::back_inserter(schema_));
    }
  }

  const schema::Schema& schema() const override { return schema_; }
  schema::Field hidden_column() const override { return input_.metadata_column(); }
  int64_t EstimateRows() const override {
    return 1 + (input_.size_bytes() / (12 * std::ssize(schema_)));
  }

  std::unique_ptr<engine::RowPass> StartPass(bool /*with_hidden*/) override {
    return std::make_unique<Shared>(NewPass());
  }

  // A query may stop early, as under a LIMIT. The records count as loaded all the same, so they are
  // then read through for their faults and their digests.
  Outcome Conclude() {
    const auto complete = std::ranges::find_if(passes_, &Pass::is_complete);
    if (complete != passes_.end()) {
      return complete->Conclude();
    }
    Pass& pass = NewPass();
    pass.RunDry();
    return pass.Conclude();
  }

 private:
  struct Shared final : engine::RowPass {
    explicit Shared(Pass& shared) : pass(shared) {}
    std::unique_ptr<engine::RowReader> NewReader() override { return pass.NewReader(); }
    double FractionDone() const override { return pass.FractionDone(); }
    Pass& pass;
  };

  Pass& NewPass() {
    const std::scoped_lock lock(mutex_);
    return passes_.emplace_back(session_, input_, shape_, Purpose::kRead);
  }

  engine::Session& session_;
  Input& input_;
  Shape shape_;
  schema::Schema schema_;
  std::mutex mutex_;
  std::list<Pass> passes_;
};

std::optional<engine::Relation> Batch::Rows() {
  constexpr int64_t kAlwaysLearnedBytes = 2 * kMebibyte;
  const bool is_revision = offer_ != nullptr;
  if ((is_revision && !std::exchange(has_just_learned_, false)) ||
      (!is_revision && input_.size_bytes() < kAlwaysLearnedBytes)) {
    Learn(Purpose::kLearn);
  } else if (!is_revision) {
    Learn(Purpose::kSample);
  }
  if (!has_learned_ && (shape_.ToSchema().empty() || Shape(shape_).SettleWeakValues())) {
    Learn(Purpose::kLearn);
  }
  offer_ = std::make_shared<Offer>(session_, input_, shape_);
  if (shape_.ToSchema().empty() && !has_rescued_) {
    return std::nullopt;
  }
  return session_.Produce(offer_, "source");
}

bool Batch::InferFromWholeBatch() {
  if (has_learned_) {
    return false;
  }
  const Json before = shape_.Save();
  Learn(Purpose::kLearn);
  has_just_learned_ = true;
  return shape_.Save() != before;
}

Outcome Batch::Finish() {
  return offer_ ? offer_->Conclude() : Offer(session_, input_, shape_).Conclude();
}

void Batch::Learn(Purpose purpose) {
  Pass pass(session_, input_, shape_, purpose);
  pass.RunDry();
  Outcome outcome = pass.Conclude();
  shape_ = std::move(outcome.shape);
  has_rescued_ = outcome.rescued_rows > 0;
  has_learned_ = purpose == Purpose::kLearn;
  if (has_learned_) {
    shape_.SettleWeakValues();
  }
}

}  // namespace silt::sources::records
