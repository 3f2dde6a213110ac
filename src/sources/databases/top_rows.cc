#include "sources/databases/top_rows.h"

#include "base/hash.h"
#include "base/strings.h"

namespace silt::sources::databases {
namespace {

// `columns` follow the cursor's own.
Json DigestTopRows(Client& client, const Cursor& cursor, const Columns& columns) {
  constexpr int kRowCount = 64;
  Columns all = cursor.columns();
  all.insert(all.end(), columns.begin(), columns.end());
  const Spool::Fetch fetch =
      client.Stream(all, fmt::format("{} LIMIT {}", cursor.Descending("1 = 1"), kRowCount));
  Json top = {{"columns", NamesOf(columns)}, {"values", Json::array()}, {"rows", Json::array()}};
  for (std::string line; fetch(line); line.clear()) {
    const std::string value = line.substr(0, line.find_first_of("\t\n"));
    top["values"].push_back(HashBytes(value).Hex().substr(0, 8));
    top["rows"].push_back(HashBytes(line).Hex().substr(0, 8));
  }
  return top;
}

}  // namespace

Json ReadTopRows(Client& client, const Origin& origin, const Cursor& cursor) {
  return DigestTopRows(client, cursor, ReadOnes(origin.columns));
}

bool HasOnlyLostTopRows(const Json& before, Client& client, const Origin& origin,
                        const Cursor& cursor) {
  Columns columns;
  for (const Json& name : before.at("columns")) {
    if (const Column* column = FindColumn(origin.columns, name.get<std::string>())) {
      columns.push_back(*column);
      columns.back().is_read = true;
    }
  }
  const Json now = DigestTopRows(client, cursor, columns);
  const auto is_among = [&](const char* list, const Json& digest) {
    return std::ranges::count(before.at(list), digest) > 0;
  };
  return now["rows"].empty() ||
         (is_among("values", now["values"][0]) &&
          (now["columns"] != before["columns"] ||
           std::ranges::any_of(now["rows"], std::bind_front(is_among, "rows"))));
}

}  // namespace silt::sources::databases
