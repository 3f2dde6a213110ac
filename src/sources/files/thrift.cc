#include "sources/files/thrift.h"

#include "sources/files/input_file.h"

namespace silt::sources::files {
namespace {

// Parquet has no maps.
enum WireType : uint8_t {
  kTrue = 1,
  kFalse,
  kByte,
  kShort,
  kInt,
  kLong,
  kDouble,
  kBinary,
  kList,
  kSet,
  kStruct = 12,
};

[[noreturn]] void FailAsDamaged() {
  throw FileError("its Parquet footer or a page's header is damaged");
}

std::string_view TakeBytes(std::string_view& input, uint64_t size) {
  if (size > input.size()) {
    FailAsDamaged();
  }
  return std::exchange(input, input.substr(size)).substr(0, size);
}

uint8_t TakeByte(std::string_view& input) {
  return TakeBytes(input, 1)[0];
}

uint64_t TakeVarint(std::string_view& input) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = TakeByte(input);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  FailAsDamaged();
}

int64_t TakeZigzag(std::string_view& input) {
  const uint64_t bits = TakeVarint(input);
  return static_cast<int64_t>((bits >> 1U) ^ -(bits & 1U));
}

void PutVarint(uint64_t value, std::string& output) {
  for (; value >= 0x80; value >>= 7U) {
    output += static_cast<char>(value | 0x80U);
  }
  output += static_cast<char>(value);
}

void PutZigzag(int64_t value, std::string& output) {
  PutVarint((static_cast<uint64_t>(value) << 1U) ^ (value < 0 ? UINT64_MAX : 0), output);
}

}  // namespace

Thrift Thrift::Read(std::string_view& input) {
  Thrift value;
  value.type_ = kStruct;
  value.ReadValue(input, 0);
  return value;
}

bool Thrift::StartsWithField(std::string_view input, int id) {
  for (int64_t last = 0; last < id; TakeVarint(input)) {
    const uint8_t head = TakeByte(input);
    if ((head & 15U) != kInt) {
      return false;
    }
    last = head >> 4U != 0 ? last + (head >> 4U) : TakeZigzag(input);
    if (last == id) {
      return true;
    }
  }
  return false;
}

void Thrift::ReadFields(std::string_view& input, int depth) {
  int64_t id = 0;
  while (const uint8_t head = TakeByte(input)) {
    id = head >> 4U != 0 ? id + (head >> 4U) : TakeZigzag(input) % INT16_MAX;
    Thrift& field = items.emplace_back();
    field.id_ = static_cast<int16_t>(id);
    field.type_ = head & 15U;
    field.number = field.type_ == kTrue ? 1 : 0;
    if (field.type_ != kTrue && field.type_ != kFalse) {
      field.ReadValue(input, depth + 1);
    }
  }
}

void Thrift::ReadValue(std::string_view& input, int depth) {
  constexpr int kMostDepth = 32;
  if (type_ == kStruct && depth < kMostDepth) {
    ReadFields(input, depth);
  } else if ((type_ == kList || type_ == kSet) && depth < kMostDepth) {
    const uint8_t head = TakeByte(input);
    item_type_ = head & 15U;
    for (uint64_t left = head >> 4U == 15 ? TakeVarint(input) : head >> 4U; left > 0; --left) {
      items.emplace_back().type_ = item_type_;
      items.back().ReadValue(input, depth + 1);
    }
  } else if (type_ >= kShort && type_ <= kLong) {
    number = TakeZigzag(input);
  } else if (type_ == kBinary) {
    bytes = TakeBytes(input, TakeVarint(input));
  } else if (type_ == kDouble || (type_ >= kTrue && type_ <= kByte)) {
    bytes = TakeBytes(input, type_ == kDouble ? 8 : 1);
  } else {
    FailAsDamaged();
  }
}

std::string Thrift::Written() const {
  std::string output;
  Write(output);
  return output;
}

// Always in the long forms. A field that is a boolean has no bytes.
void Thrift::Write(std::string& output) const {
  if (type_ == kList || type_ == kSet) {
    output += static_cast<char>(0xF0U | item_type_);
    PutVarint(items.size(), output);
  } else if (type_ >= kShort && type_ <= kLong) {
    PutZigzag(number, output);
  } else if (type_ == kBinary) {
    PutVarint(bytes.size(), output);
  }
  output += bytes;
  for (const Thrift& item : items) {
    if (type_ == kStruct) {
      output += static_cast<char>(item.type_);
      PutZigzag(item.id_, output);
    }
    item.Write(output);
  }
  if (type_ == kStruct) {
    output += '\0';
  }
}

const Thrift& Thrift::operator[](int id) const {
  static const Thrift kAbsent;
  const auto found = std::ranges::find(items, id, &Thrift::id_);
  return found == items.end() ? kAbsent : *found;
}

Thrift& Thrift::At(int id) {
  const auto found = std::ranges::find(items, id, &Thrift::id_);
  if (found == items.end()) {
    FailAsDamaged();
  }
  return *found;
}

void Thrift::Erase(int id) {
  std::erase_if(items, [&](const Thrift& field) { return field.id_ == id; });
}

}  // namespace silt::sources::files
