#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sources/databases/bytes.h"
#include "sources/databases/change_log.h"

namespace silt::sources::databases {

// Turns the messages of version 1 of Postgres's logical replication protocol into change rows.
class PgoutputDecoder {
 public:
  using TypeOf = std::function<delta::DataType(uint32_t oid, int32_t modifier)>;

  // `lookups` is a connection that is otherwise idle. Rows of other tables than `oid` are passed
  // over.
  PgoutputDecoder(Client& lookups, TypeOf type_of, const Origin& origin, uint32_t oid)
      : lookups_(lookups), type_of_(std::move(type_of)), origin_(origin), oid_(oid) {}

  // Returns the position after the transaction if the message is a commit.
  std::optional<uint64_t> Decode(std::string_view message, ChangeBuffer& changes);
  bool is_in_transaction() const { return is_in_transaction_; }
  // Must end each batch.
  void Flush(ChangeBuffer& changes);

 private:
  struct Value {
    char form = 'n';  // NULL, unchanged or text.
    std::string_view text;
  };
  // An update with large values that did not change, which the log leaves out.
  struct Incomplete {
    engine::Row values;
    std::vector<size_t> missing;
    int64_t sequence = 0;
  };

  void ReadRelation(ByteReader& reader, ChangeBuffer& changes);
  void ReadTuple(ByteReader& reader, std::vector<Value>& values) const;
  void ReadUpdate(ByteReader& reader, ChangeBuffer& changes);
  void Emit(const std::vector<Value>& values, const char* change_type, int64_t sequence,
            ChangeBuffer& changes);

  Client& lookups_;
  TypeOf type_of_;
  const Origin& origin_;
  uint32_t oid_;
  bool is_in_transaction_ = false;
  Columns columns_;
  std::vector<size_t> key_;
  std::vector<Value> old_;
  std::vector<Value> new_;
  std::string line_;
  std::vector<Incomplete> incomplete_;
  // The buffer that knows the current columns.
  const ChangeBuffer* told_ = nullptr;
};

}  // namespace silt::sources::databases
