#include "sources/databases/change_log.h"

#include "base/units.h"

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
    excluded_.clear();
    for (size_t i = 0; i < columns.size(); ++i) {
      if (exclusions.Has(columns[i].name)) {
        excluded_.push_back(i);
      }
    }
  }
}

void ChangeBuffer::Add(std::string& fields, const char* change_type, int64_t sequence,
                       const LeftOut* left_out) {
  size_t start = 0;
  size_t field = 0;
  for (const size_t excluded : excluded_) {
    for (; field < excluded; ++field) {
      start = fields.find('\t', start) + 1;
    }
    fields.replace(start, fields.find('\t', start) - start, kNullField);
  }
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
  return row_count >= kMostRows || bytes_ >= 192 * kMebibyte;
}

}  // namespace silt::sources::databases
