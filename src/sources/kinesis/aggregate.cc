#include "sources/kinesis/aggregate.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "base/unreadable.h"
#include "engine/md5.h"

namespace silt::sources::kinesis {
namespace {

constexpr std::string_view kAggregateMagic = "\xF3\x89\x9A\xC2";
constexpr size_t kChecksumBytes = 16;

using HashKey = unsigned __int128;

uint64_t TakeVarint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  throw Unreadable("a number has no end");
}

// Each field has a number or bytes, which are all that the format uses.
void ForEachField(
    std::string_view rest,
    const std::function<void(uint64_t field, uint64_t number, std::string_view bytes)>& visit) {
  constexpr uint64_t kVarint = 0;
  constexpr uint64_t kLengthDelimited = 2;
  while (!rest.empty()) {
    const uint64_t tag = TakeVarint(rest);
    const uint64_t number = TakeVarint(rest);
    const uint64_t size = (tag & 7U) == kLengthDelimited ? number : 0;
    if (((tag & 7U) != kVarint && (tag & 7U) != kLengthDelimited) || size > rest.size()) {
      throw Unreadable("a field is malformed");
    }
    visit(tag >> 3U, number, rest.substr(0, size));
    rest.remove_prefix(size);
  }
}

std::string_view EntryOf(const std::vector<std::string_view>& table, uint64_t index) {
  if (index >= table.size()) {
    throw Unreadable("a record names a key that is not there");
  }
  return table[index];
}

HashKey FromDecimal(std::string_view digits) {
  HashKey key = 0;
  for (const char digit : digits) {
    key = (key * 10) + static_cast<HashKey>(digit - '0');
  }
  return key;
}

HashKey HashKeyOf(const UserRecord& record) {
  if (record.explicit_hash_key) {
    return FromDecimal(*record.explicit_hash_key);
  }
  HashKey key = 0;
  for (const unsigned char byte : engine::Md5(record.partition_key)) {
    key = (key << 8U) | byte;
  }
  return key;
}

// After a resharding, the library may send an aggregate to a shard that not all of its records
// belong to. It then sends them all again. Other producers mix keys on purpose, and do not. Only
// the library names every aggregate "a".
bool WillBeSentAgain(const UserRecord& aggregate, const std::vector<UserRecord>& records,
                     const HashRange& shard) {
  const HashKey first = FromDecimal(shard.first);
  const HashKey last = FromDecimal(shard.last);
  return aggregate.partition_key == "a" && !records.empty() && records[0].partition_key != "a" &&
         std::ranges::any_of(records, [&](const UserRecord& record) {
           const HashKey key = HashKeyOf(record);
           return key < first || key > last;
         });
}

}  // namespace

std::optional<std::vector<UserRecord>> ParseAggregate(std::string_view message) try {
  // By the number of their field: partition keys, explicit hash keys and records.
  std::array<std::vector<std::string_view>, 4> tables;
  ForEachField(message, [&](uint64_t field, uint64_t /*number*/, std::string_view bytes) {
    tables.at(field < tables.size() ? field : 0).push_back(bytes);
  });
  std::vector<UserRecord> records;
  for (const std::string_view encoded : tables[3]) {
    UserRecord& record = records.emplace_back();
    ForEachField(encoded, [&](uint64_t field, uint64_t number, std::string_view bytes) {
      if (field == 1) {
        record.partition_key = EntryOf(tables[1], number);
      } else if (field == 2) {
        record.explicit_hash_key = EntryOf(tables[2], number);
      } else if (field == 3) {
        record.data = bytes;
      }
    });
  }
  return records;
} catch (const Unreadable&) {
  return std::nullopt;
}

std::vector<UserRecord> Deaggregate(const UserRecord& record, const HashRange& shard) {
  std::string_view message = record.data;
  if (!message.starts_with(kAggregateMagic) ||
      message.size() < kAggregateMagic.size() + kChecksumBytes) {
    return {record};
  }
  message.remove_prefix(kAggregateMagic.size());
  message.remove_suffix(kChecksumBytes);
  auto records =
      record.data.ends_with(engine::Md5(message)) ? ParseAggregate(message) : std::nullopt;
  if (!records) {
    return {record};
  }
  return WillBeSentAgain(record, *records, shard) ? std::vector<UserRecord>() : *std::move(records);
}

}  // namespace silt::sources::kinesis
