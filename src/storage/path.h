#pragma once

#include <string>
#include <string_view>

namespace silt::storage {

// Whether the path starts with a scheme such as "s3://".
bool IsUrl(std::string_view path);

std::string JoinPath(std::string_view folder, std::string_view name);
std::string ParentOf(std::string_view path);
std::string_view NameOf(std::string_view path);

// `path` taken from the absolute folder `base`, without ".", ".." or a final slash.
std::string Resolve(std::string_view base, std::string_view path);
// `path` as seen from `base` if it lies below it, else unchanged.
std::string Relative(std::string_view base, std::string_view path);

// Percent-encodes every byte but letters, digits and those in `keep`.
std::string PercentEncode(std::string_view text, std::string_view keep);
std::string PercentDecode(std::string_view text);

}  // namespace silt::storage
