#include "sources/records/row_builder.h"

#include <array>
#include <charconv>

#include "base/base64.h"
#include "base/strings.h"

namespace silt::sources::records {
namespace {

using schema::DataType;
using schema::TypeId;

constexpr int64_t kLargestExactInteger = int64_t{1} << 53;

template <typename T>
void Store(const Slot& slot, T value) {
  if (slot.writer != nullptr) {
    slot.writer->Set(slot.row, value);
  }
}

void StoreBytes(const Slot& slot, std::string_view bytes) {
  if (slot.writer != nullptr) {
    slot.writer->SetBytes(slot.row, bytes);
  }
}

template <typename T>
bool StoreInteger(const Slot& slot, __int128 value) {
  const bool fits =
      value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max();
  if (fits) {
    Store(slot, static_cast<T>(value));
  }
  return fits;
}

// A number such as -12 or 3.25, of up to 18 digits and with no leading zero.
struct PlainNumber {
  int64_t digits = 0;
  int whole_count = 0;
  int fraction_count = 0;

  bool Read(std::string_view text) {
    const char* at = text.begin() + (text.starts_with('-') ? 1 : 0);
    const char* const first = at;
    uint64_t value = 0;
    const auto take_digits = [&] {
      const char* const start = at;
      for (; at < text.end() && IsDigit(*at); ++at) {
        value = (value * 10) + (*at - '0');
      }
      return static_cast<int>(at - start);
    };
    whole_count = take_digits();
    if (at + 1 < text.end() && *at == '.') {
      ++at;
      fraction_count = take_digits();
    }
    digits = static_cast<int64_t>(first == text.begin() ? value : -value);
    return at == text.end() && whole_count > 0 && whole_count + fraction_count <= 18 &&
           (*first != '0' || whole_count == 1);
  }
};

std::optional<bool> ReadBoolean(std::string_view text) {
  const bool is_true = EqualsIgnoreCase(text, "true");
  return is_true || EqualsIgnoreCase(text, "false") ? std::optional(is_true) : std::nullopt;
}

bool IsLarge(__int128 value) {
  return value > kLargestExactInteger || value < -kLargestExactInteger;
}

}  // namespace

void RowBuilder::BeginPart(size_t index, std::string shown, std::string location,
                           const Conventions& conventions) {
  file_index_ = index;
  shown_ = std::move(shown);
  location_ = std::move(location);
  conventions_ = &conventions;
}

void RowBuilder::BeginRecord(int64_t line, std::span<engine::ColumnWriter> columns, size_t row) {
  line_ = line;
  columns_ = columns;
  row_ = row;
  record_object_ = NextObject();
  is_validated_ = false;
}

bool RowBuilder::EndRecord() {
  if (rescued_.empty()) {
    return false;
  }
  rescued_.Add({"_file_path"}, ToText(location_));
  if (!columns_.empty()) {
    columns_.back().SetBytes(row_, rescued_.Finish());
  }
  rescued_ = {};
  return true;
}

void RowBuilder::AbandonRecord() {
  for (engine::ColumnWriter& column : columns_) {
    column.SetNull(row_);
  }
  rescued_ = {};
}

void RowBuilder::RestartRecord() {
  AbandonRecord();
  BeginRecord(line_, columns_, row_);
}

void RowBuilder::Declare(const schema::Schema& fields) {
  const Json before = shape_.Save();
  shape_.Declare(fields, file_index_, Place());
  if (shape_.Save() != before) {
    Revise();
  }
}

std::optional<size_t> RowBuilder::FieldIndex(Column& parent, std::string_view name) {
  if (const auto known = parent.child_index.find(name); known != parent.child_index.end()) {
    return known->second;
  }
  Validate();
  const Shape::Lookup lookup =
      shape_.Admit(parent, Trim(name), {file_index_, line_, ++lookups_}, Place());
  if (lookup.is_new) {
    Revise();
  }
  if (lookup.index) {
    parent.child_index.emplace(name, *lookup.index);
    parent.children[*lookup.index].spelling = name;
  }
  unknown_columns_ += !lookup.index && &parent == &shape_.root() && IsFieldName(Trim(name)) ? 1 : 0;
  return lookup.index;
}

bool RowBuilder::PutCell(const Slot& slot, std::string_view text) {
  return PutCommon(slot, text, Origin::kCell) || Put(slot, text, Origin::kCell);
}

bool RowBuilder::PutString(const Slot& slot, std::string_view text) {
  return PutCommon(slot, text, Origin::kString) || Put(slot, text, Origin::kString);
}

bool RowBuilder::PutLiteral(const Slot& slot, std::string_view text) {
  return PutCommon(slot, text, Origin::kLiteral) || Put(slot, text, Origin::kLiteral);
}

// The forms that nearly all values have. Whatever it takes, Convert would take alike.
inline bool RowBuilder::PutCommon(const Slot& slot, std::string_view text, Origin origin) {
  static constexpr std::array kPowers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  Column& column = *slot.column;
  PlainNumber number;
  switch (column.type.id) {
    case TypeId::kString:
      StoreBytes(slot, text);
      return true;
    case TypeId::kLong:
      if (origin == Origin::kString || !number.Read(text) || number.fraction_count > 0) {
        return false;
      }
      column.has_large_integers = column.has_large_integers || IsLarge(number.digits);
      Store(slot, number.digits);
      return true;
    case TypeId::kDouble: {
      if (origin == Origin::kString || !number.Read(text) || number.whole_count > 13 ||
          number.digits == 0 ||
          (number.fraction_count == 3 && origin == Origin::kCell &&
           !conventions_->is_point_decimal())) {
        return false;
      }
      double value = 0;
      if (number.whole_count + number.fraction_count <= 15) {
        // Both are exact, so the quotient is rounded correctly.
        value = static_cast<double>(number.digits) / kPowers[number.fraction_count];
      } else if (std::abs(number.digits) < 100'000'000'000'000'000) {
        std::from_chars(text.begin(), text.end(), value);
      } else {
        return false;
      }
      Store(slot, value);
      return true;
    }
    default:
      return false;
  }
}

bool RowBuilder::Put(const Slot& slot, std::string_view text, Origin origin) {
  const std::string_view trimmed = Trim(text);
  Column& column = *slot.column;
  // Blanks stand for NULL in all but text.
  if (trimmed.empty() && column.type.id != TypeId::kBinary &&
      (origin == Origin::kCell || column.is_lenient())) {
    return true;
  }
  Fit fit = Convert(slot, trimmed, origin);
  if (fit == Fit::kNo && !column.is_declared && !column.is_hinted) {
    Validate();
    const DataType type = Classify(column, trimmed, origin);
    if (type.id == TypeId::kVoid) {
      NoteWeakValue(column);
    } else if (shape_.Observe(column, type)) {
      Revise();
      fit = Fit::kYes;
    }
  }
  return fit == Fit::kYes;
}

void RowBuilder::NoteWeakValue(Column& column) const {
  if (column.type.id == TypeId::kVoid) {
    column.has_weak_values = true;
    Revise();
  }
}

RowBuilder::Fit RowBuilder::Convert(const Slot& slot, std::string_view text, Origin origin) {
  const Column& column = *slot.column;
  const bool takes_origin = origin != Origin::kString || column.is_lenient();
  if (column.type.IsNumber()) {
    return takes_origin ? ConvertNumber(slot, text, origin) : Fit::kNo;
  }
  if (column.type.IsTimestamp() || column.type.id == TypeId::kDate) {
    return ConvertMoment(slot, text);
  }
  if (column.type.id == TypeId::kBoolean && takes_origin) {
    if (const auto value = ReadBoolean(text)) {
      Store(slot, *value);
      return Fit::kYes;
    }
  }
  if (column.type.id == TypeId::kBinary && origin != Origin::kLiteral) {
    // JSON carries bytes as Base64.
    if (const auto bytes = origin == Origin::kCell ? std::string(text) : DecodeBase64(text)) {
      StoreBytes(slot, *bytes);
      return Fit::kYes;
    }
  }
  return Fit::kNo;
}

RowBuilder::Fit RowBuilder::ConvertNumber(const Slot& slot, std::string_view text, Origin origin) {
  Column& column = *slot.column;
  const DataType& type = column.type;
  const auto number = ReadNumber(text, origin == Origin::kCell ? conventions_ : nullptr);
  if (!number || (number->is_padded && !column.is_hinted) ||
      (number->is_doubtful && !number->is_grouped && !column.is_lenient())) {
    return Fit::kNo;
  }
  const TypeId own = TypeOfNumber(number->plain).id;
  if (number->is_ambiguous) {
    RefuseAmbiguous(column, text, "Set decimal_comma to true or false");
  }
  bool fits = false;
  if (type.IsFloating()) {
    const auto whole =
        own == TypeId::kDouble ? std::optional<__int128>(0) : ToUnscaled(number->plain, 38, 0);
    const auto value = type.id == TypeId::kFloat ? std::optional<double>(ToFloat(number->plain))
                                                 : ToDouble(number->plain);
    fits = value && (column.is_hinted || (whole && !IsLarge(*whole)));
    if (fits) {
      type.id == TypeId::kFloat ? Store(slot, static_cast<float>(*value)) : Store(slot, *value);
    }
    return fits ? Fit::kYes : Fit::kNo;
  }
  const auto value = ToUnscaled(number->plain, type.IsInteger() ? 38 : type.precision, type.scale);
  if (!value || (own == TypeId::kDouble && !column.is_lenient())) {
    return Fit::kNo;
  }
  column.has_large_integers = column.has_large_integers || IsLarge(*value);
  switch (type.id) {
    case TypeId::kByte:
      fits = StoreInteger<int8_t>(slot, *value);
      break;
    case TypeId::kShort:
      fits = StoreInteger<int16_t>(slot, *value);
      break;
    case TypeId::kInteger:
      fits = StoreInteger<int32_t>(slot, *value);
      break;
    case TypeId::kLong:
      fits = StoreInteger<int64_t>(slot, *value);
      break;
    default:
      fits = true;
      if (slot.writer != nullptr) {
        slot.writer->SetDecimal(slot.row, *value);
      }
  }
  return fits ? Fit::kYes : Fit::kNo;
}

// Digits beyond the microseconds cannot be stored, so such a value is both stored and rescued.
RowBuilder::Fit RowBuilder::ConvertMoment(const Slot& slot, std::string_view text) {
  const Column& column = *slot.column;
  const auto moment = ReadMoment(text, conventions_);
  if (!moment) {
    return Fit::kNo;
  }
  const bool is_day = column.type.id == TypeId::kDate;
  const bool is_own_form = !moment->is_doubtful && !(is_day && moment->has_time) &&
                           !(moment->has_zone && column.type.id != TypeId::kTimestamp);
  if ((!is_own_form && !column.is_lenient()) ||
      (is_day && (moment->micros % kMicrosPerDay != 0 || moment->cut))) {
    return Fit::kNo;
  }
  if (moment->is_ambiguous) {
    RefuseAmbiguous(column, text, "Set date_order to dmy, mdy or ymd");
  }
  is_day ? Store(slot, static_cast<int32_t>(moment->micros / kMicrosPerDay))
         : Store(slot, moment->micros);
  return moment->cut ? Fit::kCut : Fit::kYes;
}

// Void for a weak value.
DataType RowBuilder::Classify(Column& column, std::string_view text, Origin origin) const {
  const bool is_typed_by_form = origin != Origin::kString || column.is_lenient();
  if (is_typed_by_form && ReadBoolean(text)) {
    return {TypeId::kBoolean};
  }
  const auto number = is_typed_by_form
                          ? ReadNumber(text, origin == Origin::kCell ? conventions_ : nullptr)
                          : std::nullopt;
  if (number && number->is_padded && ParseInteger(number->plain)) {
    column.has_padded_digits = true;
  } else if (number && !number->is_padded && (!number->is_doubtful || column.is_lenient())) {
    const DataType type =
        number->is_ambiguous ? DataType{TypeId::kDouble} : TypeOfNumber(number->plain);
    column.has_large_integers =
        column.has_large_integers || IsLarge(ParseInteger(number->plain).value_or(0));
    return type;
  }
  if ((number && number->is_grouped && !number->is_padded) ||
      (origin != Origin::kLiteral && IsMissingMark(text))) {
    return {};
  }
  const auto moment = ReadMoment(text, conventions_);
  if (!moment || moment->is_doubtful) {
    return {TypeId::kString};
  }
  if (!moment->has_time) {
    return {TypeId::kDate};
  }
  return {moment->has_zone ? TypeId::kTimestamp : TypeId::kTimestampNtz};
}

void RowBuilder::PutFolderValue(const std::string& name, const std::optional<std::string>& value) {
  const auto index = FieldIndex(shape_.root(), name);
  const Slot slot = index ? TopSlot(*index) : Slot();
  if (!value || (index && !Claim(*slot.column, record_object_))) {
    return;
  }
  // Months, days and hours have a zero so that their folders sort.
  const bool is_padded = index && value->size() == 2 && (*value)[0] == '0' && IsDigit((*value)[1]);
  if (is_padded && slot.column->type.id == TypeId::kVoid) {
    NoteWeakValue(*slot.column);
  } else if (!index || !PutCell(slot, std::string_view(*value).substr(
                                          is_padded && slot.column->type.IsNumber() ? 1 : 0))) {
    Rescue({name}, ToText(*value), !index);
  }
}

void RowBuilder::Expect(Column& column, TypeId nested) {
  const TypeId id = column.type.id;
  if (id == nested || id == TypeId::kString || (id == TypeId::kMap && nested == TypeId::kStruct) ||
      column.is_declared) {
    return;
  }
  Validate();
  if (shape_.Observe(column, {nested})) {
    Revise();
  }
}

void RowBuilder::Rescue(const std::vector<std::string>& path, std::string_view json,
                        bool is_unknown_field) {
  if (!is_unknown_field || shape_.options().evolution != Evolution::kNone) {
    Validate();
    rescued_.Add(path, json);
  }
}

void RowBuilder::Validate() {
  if (validator_ && !std::exchange(is_validated_, true)) {
    validator_();
  }
}

void RowBuilder::Revise() const {
  if (!is_learning_) {
    throw BatchRevised("{} keeps changing the schema. Is it still being written?", Place());
  }
}

std::string RowBuilder::Place() const {
  return fmt::format("{}{}", shown_, line_);
}

// While learning, the column may yet turn out to be text.
void RowBuilder::RefuseAmbiguous(const Column& column, std::string_view text,
                                 std::string_view remedy) const {
  if (!is_learning_) {
    throw Error(
        "{}: {} in the column {} is ambiguous: it can be read in two ways, and nothing else in the "
        "file tells which. {}, or keep it as text with schema_hints.",
        Place(), text, column.name, remedy);
  }
}

}  // namespace silt::sources::records
