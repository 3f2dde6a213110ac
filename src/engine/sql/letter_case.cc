#include "engine/sql/letter_case.h"

#include "base/strings.h"

// The header that declares these needs others that are not among DuckDB's own.
namespace duckdb {
idx_t LowerLength(const char* input_data, idx_t input_length);
void LowerCase(const char* input_data, idx_t input_length, char* result_data);
}  // namespace duckdb

namespace silt::engine {
namespace {

bool IsBeyondAscii(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; });
}

}  // namespace

std::string FoldCase(std::string_view text) {
  if (!IsBeyondAscii(text) || !duckdb::Value::StringIsValid(text.begin(), text.size())) {
    return Lower(text);
  }
  std::string folded(duckdb::LowerLength(text.begin(), text.size()), '\0');
  duckdb::LowerCase(text.begin(), text.size(), folded.data());
  return folded;
}

bool EqualsFolded(std::string_view a, std::string_view b) {
  return EqualsIgnoreCase(a, b) ||
         (IsBeyondAscii(a) && IsBeyondAscii(b) && FoldCase(a) == FoldCase(b));
}

const schema::Field* FindFolded(const schema::Schema& fields, std::string_view name) {
  if (const schema::Field* field = schema::FindField(fields, name)) {
    return field;
  }
  const auto found = std::ranges::find_if(
      fields, [&](const schema::Field& field) { return EqualsFolded(field.name, name); });
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace silt::engine
