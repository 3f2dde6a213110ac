#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sources/databases/spool.h"

// A spool may hold messages of any bytes in place of lines. Each follows its length in four bytes.
namespace silt::sources::databases {

void AddMessage(Spool& spool, std::string_view message);

// Gives the messages of some spools in their order.
class MessageReader {
 public:
  explicit MessageReader(std::vector<std::shared_ptr<Spool>> spools) : spools_(std::move(spools)) {}

  // It is valid until the next call. Nothing at the end.
  std::optional<std::string_view> Next();

 private:
  std::vector<std::shared_ptr<Spool>> spools_;
  size_t spool_ = 0;
  size_t next_block_ = 0;
  std::string block_;
  size_t offset_ = 0;
};

}  // namespace silt::sources::databases
