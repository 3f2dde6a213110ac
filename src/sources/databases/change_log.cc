#include "sources/databases/change_log.h"

#include "base/units.h"

namespace silt::sources::databases {

void ChangeBuffer::SetColumns(const Columns& columns) {
  const auto is_same = [](const Column& a, const Column& b) {
    return a.name == b.name && delta::SameType(a.type, b.type);
  };
  if (segments.empty() || !std::ranges::equal(segments.back().columns, columns, is_same)) {
    segments.push_back({columns, std::make_shared<Spool>(engine_)});
  }
}

void ChangeBuffer::Add(std::string& fields, const char* change_type, int64_t sequence) {
  fields.append(change_type).append("\t").append(fmt::format_int(sequence).c_str()).push_back('\n');
  segments.back().lines->Add(fields);
  bytes_ += std::ssize(fields);
  ++row_count;
}

bool ChangeBuffer::is_full() const {
  constexpr int64_t kMostRows = 1'500'000;
  return row_count >= kMostRows || bytes_ >= 192 * kMebibyte;
}

}  // namespace silt::sources::databases
