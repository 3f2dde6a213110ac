#include "sources/databases/change_log.h"

namespace silt::sources::databases {

void AddGap(std::optional<Gap>& gaps, const std::optional<Gap>& gap) {
  if (gap && (!gaps || (gap->spoils_log && !gaps->spoils_log))) {
    gaps = gap;
  }
}

void ChangeBuffer::SetColumns(const Columns& columns) {
  const auto is_same = [](const Column& a, const Column& b) {
    return a.name == b.name && schema::SameType(a.type, b.type);
  };
  if (segments.empty() || !std::ranges::equal(segments.back().columns, columns, is_same)) {
    segments.push_back({columns, std::make_shared<Spool>(session_)});
    excluded_ = exclusions.Among(columns);
  }
}

void ChangeBuffer::Add(std::string& fields, const char* change_type, int64_t sequence,
                       const LeftOut* left_out) {
  BlankFields(fields, excluded_);
  fields.append(change_type).append("\t").append(fmt::format_int(sequence).c_str()).push_back('\t');
  if (notes_left_out) {
    AddField(fields, left_out != nullptr ? std::string_view(left_out->columns) : "");
    AddField(fields, fmt::format_int(left_out != nullptr ? left_out->moved_at : 0).c_str());
  }
  EndLine(fields);
  segments.back().lines->Add(fields);
  bytes_ += std::ssize(fields);
  ++row_count;
}

bool ChangeBuffer::is_full() const {
  constexpr int64_t kMostRows = 1'500'000;
  return row_count >= kMostRows || bytes_ >= most_bytes;
}

}  // namespace silt::sources::databases
