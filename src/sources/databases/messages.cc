#include "sources/databases/messages.h"

#include <cstring>

namespace silt::sources::databases {

void AddMessage(Spool& spool, std::string_view message) {
  const auto length = static_cast<uint32_t>(message.size());
  spool.Add({reinterpret_cast<const char*>(&length), sizeof length}, message);
}

std::optional<std::string_view> MessageReader::Next() {
  while (offset_ == block_.size()) {
    if (spool_ == spools_.size()) {
      return std::nullopt;
    }
    offset_ = 0;
    if (!spools_[spool_]->Get(next_block_++, block_)) {
      block_.clear();
      next_block_ = 0;
      ++spool_;
    }
  }
  uint32_t length = 0;
  std::memcpy(&length, block_.data() + offset_, sizeof length);
  offset_ += sizeof length + length;
  return std::string_view(block_).substr(offset_ - length, length);
}

}  // namespace silt::sources::databases
