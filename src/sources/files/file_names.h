#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sources/files/options.h"

// What the name of a file says of it. Letter case does not count.
namespace silt::sources::files {

bool IsHiddenName(std::string_view name);
// Whether it is neither hidden, nor that of a file which is still being written.
bool IsFinishedName(std::string_view name);
// Whether it is that of a note, a manifest, a checksum or a backup.
bool IsSideName(std::string_view name);

// Without endings such as .gz, and those that log rotation adds, such as .1 or -20240115.
std::string_view PlainName(std::string_view name);
std::string_view WithoutCompression(std::string_view name);
// As app.log.2 is, under which rotation puts one file after another.
bool IsRotatedName(std::string_view name);
std::optional<Format> FormatOfName(std::string_view name);
// That of the options or of the name, or else FileError.
Format FormatOf(std::string_view name, const Options& options);

}  // namespace silt::sources::files
