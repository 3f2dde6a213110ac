#include "sources/databases/snapshot_reader.h"

namespace silt::sources::databases {
namespace {

// One thread takes in the lines of all, and more would wait for that.
constexpr int kMostConnections = 4;

}  // namespace

SnapshotReader::SnapshotReader(engine::Session& session, Client& client, const Origin& origin,
                               int64_t batch_bytes, bool may_split)
    : session_(session),
      client_(client),
      batch_bytes_(batch_bytes),
      ranges_(may_split ? TableRanges::Of(client, origin) : nullptr) {}

std::vector<std::shared_ptr<Client>>& SnapshotReader::Recruit(const SourceTable& where,
                                                              ClientPool* pool) {
  const int64_t worth = ranges_ ? ranges_->bytes() / (1 + (batch_bytes_ / kMostConnections)) : 0;
  try {
    while (std::ssize(helpers_) + 1 < std::min<int64_t>(worth, kMostConnections) &&
           std::ssize(helpers_) + 1 < session_.threads()) {
      helpers_.push_back(where.Connect(session_, pool));
    }
  } catch (const Error&) {
    return helpers_;  // The server allows no more.
  }
  return helpers_;
}

void SnapshotReader::Begin(const Origin& origin) {
  if (ranges_ && (!helpers_.empty() || fills_several_batches())) {
    ranges_ = TableRanges::Of(client_, origin);
  }
}

Spool::Fetch SnapshotReader::ReadAll(const Origin& origin) {
  Json bound;
  return ranges_ && !helpers_.empty() ? Read(origin, bound, ranges_->bytes(), true)
                                      : client_.Stream(origin.columns, " FROM " + origin.sql);
}

Spool::Fetch SnapshotReader::ReadBatch(const Origin& origin, Json& bound) {
  return Read(origin, bound, batch_bytes_, false);
}

// All bounds are found first, since a connection that streams can do nothing else.
Spool::Fetch SnapshotReader::Read(const Origin& origin, Json& bound, int64_t bytes,
                                  bool reads_rest) {
  const size_t count = helpers_.size() + 1;
  std::vector<std::string> conditions;
  do {
    const Json from = bound;
    bound = reads_rest && conditions.size() + 1 == count
                ? Json()
                : ranges_->BoundAfter(from, bytes / static_cast<int64_t>(count));
    conditions.push_back(ranges_->Condition(from, bound));
  } while (!bound.is_null() && conditions.size() < count);
  std::vector<Spool::Fetch> fetches;
  for (size_t i = 0; i < conditions.size(); ++i) {
    Client& reader = i == 0 ? client_ : *helpers_[i - 1];
    fetches.push_back(
        reader.Stream(origin.columns, fmt::format(" FROM {} WHERE {}", origin.sql, conditions[i])));
  }
  return Interleave(std::move(fetches));
}

void SnapshotReader::Dismiss(ClientPool* pool) {
  for (const std::shared_ptr<Client>& helper : std::exchange(helpers_, {})) {
    Park(helper, pool);
  }
}

}  // namespace silt::sources::databases
