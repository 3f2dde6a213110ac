#include "sources/databases/shared_log.h"

#include <algorithm>

namespace silt::sources::databases {

bool SharedLog::Has(const std::string& model) const {
  return std::ranges::count(members_, model, &LogMember::model) > 0;
}

void SharedLog::SetEnd(std::string position) {
  const std::scoped_lock lock(mutex_);
  end_ = std::move(position);
}

void SharedLog::NoteStop(const std::string& model, std::string position) {
  const std::scoped_lock lock(mutex_);
  stops_[model] = std::move(position);
}

void SharedLog::NoteFailure(const std::string& model) {
  NoteStop(model, "");
}

bool SharedLog::HasFailed(const std::string& model) const {
  const std::scoped_lock lock(mutex_);
  const auto stop = stops_.find(model);
  return stop != stops_.end() && stop->second.empty();
}

bool SharedLog::IsBehind(const std::string& model) const {
  const std::scoped_lock lock(mutex_);
  const auto stop = stops_.find(model);
  return stop != stops_.end() && !stop->second.empty() && stop->second != end_;
}

bool SharedLog::IsDone() const {
  const std::scoped_lock lock(mutex_);
  return stops_.size() >= members_.size() && std::ranges::all_of(stops_, [&](const auto& stop) {
           return stop.second.empty() || stop.second == end_;
         });
}

void SharedLog::NoteFirstLoad(const std::string& model) {
  const std::scoped_lock lock(mutex_);
  first_loads_.insert(model);
}

bool SharedLog::IsInFirstLoad(const std::string& model) const {
  const std::scoped_lock lock(mutex_);
  return first_loads_.contains(model);
}

}  // namespace silt::sources::databases
