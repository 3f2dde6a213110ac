#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "sources/databases/mysql.h"

namespace silt::sources::databases {

// Only the server knows all of its character sets.
class MysqlCharsets {
 public:
  explicit MysqlCharsets(Mysql& server) : server_(server) {}

  std::string ToUtf8(uint64_t collation, std::string_view bytes);

 private:
  struct Charset {
    std::string name;
    bool has_single_bytes = false;
    std::map<char, std::string> characters;
  };

  std::string Ask(const Charset& charset, std::string_view bytes);

  Mysql& server_;
  std::map<uint64_t, Charset> known_;
};

}  // namespace silt::sources::databases
