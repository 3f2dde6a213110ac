#include "base/time_zone.h"

#include <stdexcept>

#include "base/strings.h"

namespace silt {

std::optional<TimeZone> TimeZone::Find(const std::string& name) {
  TimeZone zone;
  try {
    zone.zone_ = EqualsIgnoreCase(name, "UTC") ? nullptr : std::chrono::locate_zone(name);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
  return zone;
}

std::string TimeZone::name() const {
  return zone_ == nullptr ? "UTC" : std::string(zone_->name());
}

int64_t TimeZone::ToLocal(int64_t micros) const {
  const std::chrono::sys_time<std::chrono::microseconds> time{std::chrono::microseconds(micros)};
  return zone_ == nullptr ? micros : zone_->to_local(time).time_since_epoch().count();
}

int64_t TimeZone::FromLocal(int64_t local_micros) const {
  const std::chrono::local_time<std::chrono::microseconds> time{
      std::chrono::microseconds(local_micros)};
  return zone_ == nullptr
             ? local_micros
             : zone_->to_sys(time, std::chrono::choose::earliest).time_since_epoch().count();
}

int64_t TimeZone::Resolve(const ParsedTime& time) const {
  return time.has_zone ? time.micros : FromLocal(time.micros);
}

std::string TimeZone::Show(int64_t micros) const {
  std::string text = ReplaceAll(FormatIsoTime(ToLocal(micros)), "T", " ");
  for (const std::string_view zeros : {".000000", ":00", " 00:00"}) {
    if (!text.ends_with(zeros)) {
      break;
    }
    text.resize(text.size() - zeros.size());
  }
  return text;
}

}  // namespace silt
