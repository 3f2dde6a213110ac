#include "sources/databases/mysql_charsets.h"

namespace silt::sources::databases {

std::string MysqlCharsets::ToUtf8(uint64_t collation, std::string_view bytes) {
  auto [entry, is_new] = known_.try_emplace(collation);
  Charset& charset = entry->second;
  if (is_new) {
    const engine::Row row =
        server_
            .Query(fmt::format(
                "SELECT character_set_name, maxlen FROM information_schema.collations JOIN "
                "information_schema.character_sets USING (character_set_name) WHERE id = {}",
                collation))
            .at(0);
    charset = {*row[0], row[1] == "1"};
  }
  if (charset.name.starts_with("utf8") || charset.name == "binary" || bytes.empty()) {
    return std::string(bytes);
  }
  if (!charset.has_single_bytes) {
    return Ask(charset, bytes);
  }
  std::string text;
  for (const char byte : bytes) {
    std::string& character = charset.characters[byte];
    text += character.empty() ? character = Ask(charset, {&byte, 1}) : character;
  }
  return text;
}

std::string MysqlCharsets::Ask(const Charset& charset, std::string_view bytes) {
  return server_
      .Query(fmt::format("SELECT CONVERT(X'{}' USING {})", Mysql::HexOf(bytes),
                         server_.QuoteName(charset.name)))[0][0]
      .value_or("");
}

}  // namespace silt::sources::databases
