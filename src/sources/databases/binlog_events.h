#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sources/databases/binlog_router.h"

namespace silt::sources::databases {

// Takes the events of MySQL's and MariaDB's binary log apart, for a router.
class BinlogDecoder {
 public:
  explicit BinlogDecoder(BinlogRouter& router) : router_(router) {}

  // Moves the end of the router's segment if the event ends a transaction or a file. Throws
  // LogLost.
  void Decode(std::string_view event);

 private:
  // Each returns whether the event ends a transaction, is one, or lies outside of any.
  bool ReadEvent(std::string_view event);
  bool ReadStatement(ByteReader body, bool is_compressed);

  void ReadRows(uint8_t type, ByteReader body);
  void ReadTaggedGtid(ByteReader body);

  BinlogRouter& router_;
  bool has_checksums_ = false;
  bool is_in_transaction_ = false;
  bool is_in_packed_ = false;
};

// When the file was begun, if this is the event that begins one.
std::optional<uint64_t> FileTimeOf(std::string_view event);

}  // namespace silt::sources::databases
