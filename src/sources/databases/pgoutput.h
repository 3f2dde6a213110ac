#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sources/databases/bytes.h"
#include "sources/databases/change_log.h"
#include "sources/databases/published_table.h"

namespace silt::sources::databases {

// Turns the messages of version 1 of Postgres's logical replication protocol into change rows.
class PgoutputDecoder {
 public:
  using TypeOf = std::function<schema::DataType(uint32_t oid, int32_t modifier)>;

  // `lookups` is a connection that is otherwise idle. Rows of other tables are passed over.
  PgoutputDecoder(Client& lookups, TypeOf type_of, const PublishedTable& table)
      : lookups_(lookups), type_of_(std::move(type_of)), table_(table) {}

  // Returns the position after the transaction if the message is a commit.
  std::optional<uint64_t> Decode(std::string_view message, ChangeBuffer& changes);
  bool is_in_transaction() const { return is_in_transaction_; }
  // Must end each batch.
  void EndBatch(ChangeBuffer& changes);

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

  void ReadRelation(uint32_t oid, ByteReader& reader, ChangeBuffer& changes);
  std::string KeyOf(const std::vector<Value>& values) const;
  int64_t FollowMove(bool has_old, int64_t sequence);
  void LookUpIncomplete(ChangeBuffer& changes);
  void ReadTuple(ByteReader& reader, std::vector<Value>& values) const;
  void ReadUpdate(ByteReader& reader, ChangeBuffer& changes);
  void Emit(const std::vector<Value>& values, const char* change_type, int64_t sequence,
            ChangeBuffer& changes, const ChangeBuffer::LeftOut* left_out = nullptr);

  Client& lookups_;
  TypeOf type_of_;
  const PublishedTable& table_;
  bool is_in_transaction_ = false;
  Columns columns_;
  std::vector<size_t> key_;
  std::vector<Value> old_;
  std::vector<Value> new_;
  std::string line_;
  std::vector<Incomplete> incomplete_;
  // For each key that a row has moved to in this batch, the change that first moved that row.
  std::map<std::string, int64_t> moved_;
  // The buffer that knows the current columns.
  const ChangeBuffer* told_ = nullptr;
};

}  // namespace silt::sources::databases
