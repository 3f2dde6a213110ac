#include "storage/path.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/strings.h"

namespace silt::storage {

bool IsUrl(std::string_view path) {
  const size_t end = path.find("://");
  return end != std::string_view::npos && end > 0 &&
         std::ranges::all_of(path.substr(0, end), [](char c) { return IsLetter(c) || IsDigit(c); });
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  const bool needs_slash = !folder.empty() && !name.empty() && !folder.ends_with('/');
  return fmt::format("{}{}{}", folder, needs_slash ? "/" : "", name);
}

std::string ParentOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? ""
                                         : std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string_view NameOf(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string Resolve(std::string_view base, std::string_view path) {
  std::string resolved;
  if (path.starts_with("file:/")) {
    path.remove_prefix(path.starts_with("file:///") ? 7 : 5);
  }
  if (IsUrl(path)) {
    resolved = path;
  } else if (IsUrl(base) && !path.starts_with('/')) {
    const size_t end = std::min(base.find('/', base.find("://") + 3), base.size());
    resolved = std::string(base.substr(0, end)) +
               Resolve(end < base.size() ? base.substr(end) : "/", path);
  } else {
    resolved = (std::filesystem::path(base) / path).lexically_normal();
  }
  while (resolved.size() > 1 && resolved.ends_with('/')) {
    resolved.pop_back();
  }
  return resolved;
}

std::string Relative(std::string_view base, std::string_view path) {
  if (path.size() > base.size() && path.starts_with(base) && path[base.size()] == '/') {
    path.remove_prefix(base.size() + 1);
  }
  return std::string(path);
}

std::string PercentEncode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char c : text) {
    if (IsLetter(c) || IsDigit(c) || keep.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  decoded.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%' && i + 2 < text.size()) {
      const std::string_view digits = text.substr(i + 1, 2);
      unsigned char value = 0;
      if (std::from_chars(digits.begin(), digits.end(), value, 16).ptr == digits.end()) {
        byte = value;
        i += 2;
      }
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

}  // namespace silt::storage
