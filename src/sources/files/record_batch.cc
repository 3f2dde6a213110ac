// A batch of JSON, CSV, Avro or text files. It is read once, on the guess that a sample or the last
// batch shows its schema. If that proves wrong, one pass learns the schema and the query runs
// again.

#include <algorithm>
#include <list>

#include "base/units.h"
#include "sources/files/record_pass.h"

namespace silt::sources::files {
namespace {

using Purpose = RecordPass::Purpose;

// @source under one guess of the shape.
class Offer final : public engine::RowProducer {
 public:
  Offer(const BatchInput& input, Shape shape, SetAside set_aside, int64_t total_bytes)
      : input_(input),
        shape_(std::move(shape)),
        set_aside_(std::move(set_aside)),
        total_bytes_(total_bytes),
        schema_(shape_.ToSchema()) {
    schema_.push_back({kRescuedColumn, {delta::TypeId::kString}});
  }

  const delta::Schema& schema() const override { return schema_; }
  delta::Field hidden_column() const override { return engine::MetadataColumn(); }
  int64_t EstimateRows() const override { return 1 + (total_bytes_ / (12 * std::ssize(schema_))); }

  std::unique_ptr<engine::RowPass> StartPass(bool /*with_hidden*/) override {
    return std::make_unique<Pass>(NewPass());
  }

  // A query may stop early, as under a LIMIT. The files count as loaded all the same, so they are
  // then read through for their faults and their digests.
  BatchOutcome Outcome() {
    const auto complete = std::ranges::find_if(passes_, &RecordPass::is_complete);
    if (complete != passes_.end()) {
      return std::move(complete->outcome());
    }
    RecordPass& pass = NewPass();
    pass.RunDry();
    return std::move(pass.outcome());
  }

 private:
  struct Pass final : engine::RowPass {
    explicit Pass(RecordPass& shared) : pass(shared) {}
    std::unique_ptr<engine::RowReader> NewReader() override { return pass.NewReader(); }
    double FractionDone() const override { return pass.FractionDone(); }
    RecordPass& pass;
  };

  RecordPass& NewPass() {
    const std::scoped_lock lock(mutex_);
    return passes_.emplace_back(input_, shape_, set_aside_, Purpose::kRead);
  }

  const BatchInput& input_;
  Shape shape_;
  SetAside set_aside_;
  int64_t total_bytes_;
  delta::Schema schema_;
  std::mutex mutex_;
  std::list<RecordPass> passes_;
};

class RecordBatch final : public Batch {
 public:
  explicit RecordBatch(BatchInput input) : input_(std::move(input)), shape_(input_.shape) {
    for (size_t i = 0; i < input_.files.size(); ++i) {
      const InputFile& file = input_.files[i];
      total_bytes_ += file.info.size_bytes;
      if (file.format == Format::kAvro) {
        input_.Attempt(i, set_aside_, [&] {
          shape_.Declare(ReadAvroSchema(input_.landing, file), i, input_.landing.Show(file.path));
        });
      }
    }
  }

  std::optional<engine::Relation> Rows() override {
    constexpr int64_t kAlwaysLearnedBytes = 2 * kMebibyte;
    const bool is_revision = offer_ != nullptr;
    if ((is_revision && !std::exchange(has_just_learned_, false)) ||
        (!is_revision && total_bytes_ < kAlwaysLearnedBytes)) {
      Learn(Purpose::kLearn);
    } else if (!is_revision) {
      Learn(Purpose::kSample);
    }
    if (shape_.ToSchema().empty() && !has_learned_) {
      Learn(Purpose::kLearn);
    }
    offer_ = std::make_shared<Offer>(input_, shape_, set_aside_, total_bytes_);
    if (offer_->schema().size() == 1) {
      return std::nullopt;
    }
    return input_.engine.Produce(offer_, "source");
  }

  bool LookCloser() override {
    if (has_learned_) {
      return false;
    }
    const Json before = shape_.Save();
    Learn(Purpose::kLearn);
    has_just_learned_ = true;
    return shape_.Save() != before;
  }

  BatchOutcome Finish() override {
    BatchOutcome outcome = offer_->Outcome();
    input_.Record(set_aside_, outcome);
    return outcome;
  }

 private:
  void Learn(Purpose purpose) {
    RecordPass pass(input_, shape_, set_aside_, purpose);
    pass.RunDry();
    shape_ = std::move(pass.outcome().shape);
    set_aside_ = pass.set_aside();
    has_learned_ = purpose == Purpose::kLearn;
  }

  BatchInput input_;
  Shape shape_;
  SetAside set_aside_;
  int64_t total_bytes_ = 0;
  bool has_learned_ = false;
  bool has_just_learned_ = false;
  std::shared_ptr<Offer> offer_;
};

}  // namespace

std::unique_ptr<Batch> MakeRecordBatch(BatchInput input) {
  return std::make_unique<RecordBatch>(std::move(input));
}

}  // namespace silt::sources::files
