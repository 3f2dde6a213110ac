#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "sources/records/options.h"
#include "table/rescued.h"

// The schema of a source's records, with the evidence that it is inferred from. It depends on what
// they hold, and not on the order in which threads come to them.
namespace silt::sources::records {

using table::kRescuedColumn;

// In a field's metadata: that it may hold a whole number which a double cannot.
inline constexpr const char* kLargeIntegersKey = "silt.largeIntegers";

// The index of a file in its batch, a line, and a count within that line.
using Sighting = std::tuple<size_t, int64_t, int64_t>;

// A column, or a field, element, key or value within one. Types here have no children of their own.
struct Column {
  std::string name;
  schema::DataType type;
  std::vector<Column> children;

  // Its type from earlier batches or from a hint, which only widening can change.
  schema::DataType settled;
  bool is_hinted = false;
  // The types of the values that did not fit when they were met.
  std::vector<schema::DataType> seen;
  // Whether files state its type, so that their values add no evidence.
  bool is_declared = false;
  bool has_large_integers = false;  // Beyond what a double holds exactly.
  bool has_padded_digits = false;   // Such as 01067.
  // Whether it has had a value such as NA, which makes it text only if no other gives it a type.
  bool has_weak_values = false;
  // Columns are ordered by this. Those of earlier batches come first.
  std::optional<Sighting> first_seen;

  // For one reader's own use: the children by the spellings met, the spelling last met, the
  // record that last gave it a value, and the file whose header last named it.
  std::map<std::string, size_t, std::less<>> child_index;
  std::string spelling;
  int64_t last_record = -1;
  std::optional<size_t> last_header;

  // Whether a value in another form than its own, such as "5" or 5.0 for 5, is converted for it.
  bool is_lenient() const { return settled.id != schema::TypeId::kVoid || is_declared; }
};

// Whether a column or a field can have this name. The values of others are rescued.
bool IsFieldName(std::string_view name);

class Shape {
 public:
  // `stored` is what Save gave, or null.
  Shape(const Options& options, const Json& stored);

  Column& root() { return root_; }
  const Options& options() const { return *options_; }
  // Without kRescuedColumn. A column that has been only NULL so far is void.
  schema::Schema ToSchema() const;
  Json Save() const;
  bool is_first_batch() const { return is_first_batch_; }
  // Makes text of the columns that have had only weak values. Returns whether there were any.
  bool SettleWeakValues();
  // From now on, the types so far can only widen.
  void FixTypes();

  struct Lookup {
    std::optional<size_t> index;  // Nothing if the schema takes no such field.
    bool is_new = false;
  };
  // Finds or adds a field. Throws if it is new and schema_evolution is fail.
  Lookup Admit(Column& parent, std::string_view name, const Sighting& sighting,
               std::string_view place);
  // Adds the evidence of a value. Returns whether the column's type has changed.
  bool Observe(Column& column, const schema::DataType& type) const;
  // Adds the evidence of a file that states its types.
  void Declare(const schema::Schema& fields, size_t file_index, std::string_view place);
  // Adds the evidence that a copy of this shape has gathered.
  void Merge(const Shape& other);

 private:
  void ApplyHint(const Hint& hint);
  void DeclareIn(Column& parent, const schema::Schema& fields, size_t file_index,
                 std::string_view place);
  void MergeInto(Column& column, const Column& other) const;
  schema::DataType Resolve(const Column& column) const;
  bool SettleWeakValuesIn(Column& column) const;

  const Options* options_;
  bool is_first_batch_;
  Column root_;
  size_t field_count_ = 0;  // At all levels.
};

}  // namespace silt::sources::records
