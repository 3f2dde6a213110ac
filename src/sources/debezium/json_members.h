#pragma once

#include <string>
#include <string_view>
#include <vector>

// JSON taken apart one level at a time, so that values stay as they are written. The text must be
// padded, and the results point into it. The calls throw BadRecord.
namespace silt::sources::debezium {

struct JsonMember {
  std::string_view name;  // With its escapes, and without its quotes.
  std::string_view value;
};
using JsonMembers = std::vector<JsonMember>;

JsonMembers MembersOf(std::string_view object);
std::vector<std::string_view> ElementsOf(std::string_view array);

// The value of the first member with this name. Empty if there is none, or if it is null.
std::string_view ValueOf(const JsonMembers& members, std::string_view name);
// The same for a value that must be an object.
std::string_view ObjectOf(const JsonMembers& members, std::string_view name);
// What a string says. Any other value is returned as it is written.
std::string Unquoted(std::string_view value);

// The object with these members, which is not padded.
std::string ToObject(const JsonMembers& members);

}  // namespace silt::sources::debezium
