#include "delta/format.h"

#include <algorithm>

#include "delta/checkpoint_codec.h"
#include "delta/table.h"

namespace silt::delta {
namespace {

class Format final : public lake::Format {
 public:
  explicit Format(engine::Database& database)
      : storage_(database.storage()), codec_(MakeCheckpointCodec(database)) {}

  Log LogAt(const std::string& root) const { return {storage_, *codec_, root}; }
  lake::TablePtr Open(const std::string& root) override { return MakeTable(LogAt(root)); }

  bool Recognizes(const std::vector<std::string>& entries) const override {
    return std::ranges::count(entries, kLogFolder) > 0;
  }

 private:
  storage::Storage& storage_;
  std::unique_ptr<CheckpointCodec> codec_;
};

}  // namespace
}  // namespace silt::delta

std::unique_ptr<silt::lake::Format> silt::lake::MakeDeltaFormat(engine::Database& database) {
  return std::make_unique<delta::Format>(database);
}

silt::lake::TablePtr silt::lake::OpenManagedDeltaTable(Format& format, const std::string& root,
                                                       std::shared_ptr<Arbiter> catalog) {
  return delta::MakeTable(
      dynamic_cast<delta::Format&>(format).LogAt(root).ManagedBy(std::move(catalog)));
}
