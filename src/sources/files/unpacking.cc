#include "sources/files/unpacking.h"

#include "base/strings.h"
#include "sources/files/archive.h"
#include "sources/files/dms_files.h"
#include "sources/files/file_names.h"
#include "sources/files/workbook.h"
#include "sources/files/xml_rows.h"
#include "sources/records/utf8.h"
#include "storage/path.h"

namespace silt::sources::files {
namespace {

// Returns whether `read` has left the file without a fault.
bool NoteFault(InputFile& file, const std::function<void()>& read) {
  try {
    if (!file.fault) {
      read();
    }
  } catch (const storage::NotFoundError&) {
    file.fault = "";
  } catch (const FileError& error) {
    file.fault = error.WithLine();
  }
  return !file.fault;
}

}  // namespace

std::vector<InputFile> Unpacker::PartsOf(const InputFile& file) {
  std::vector<InputFile> parts;
  Allowance allowance(file.info.size_bytes);
  AddParts(file, 0, allowance, parts);
  return parts;
}

void Unpacker::AddParts(InputFile file, int depth, Allowance& allowance,
                        std::vector<InputFile>& parts) {
  std::vector<InputFile> members;
  const bool is_sound = NoteFault(file, [&] {
    if (file.format == Format::kWorkbook) {
      ConvertWorkbook(session_, *landing_.Open(file), options_, allowance, file);
    } else if (file.format == Format::kParquet && options_.dms) {
      ConvertDmsParquet(session_, landing_, options_, file);
    } else if (file.format == Format::kArchive) {
      members = MembersOf(file, depth, allowance);
    }
  });
  if (is_sound && file.format == Format::kArchive) {
    std::ranges::move(members, std::back_inserter(parts));
  } else {
    parts.push_back(std::move(file));
  }
}

std::vector<InputFile> Unpacker::MembersOf(const InputFile& file, int depth, Allowance& allowance) {
  constexpr int kMostDepth = 3;
  // So that many empty members count too.
  constexpr size_t kLeastBytes = 4096;
  if (depth == kMostDepth) {
    throw FileError("archives lie more than the limit of {} deep in each other", kMostDepth);
  }
  const auto bytes = landing_.Open(file);
  ArchiveReader archive = ArchiveReader::Of(*bytes);
  std::vector<InputFile> members;
  while (const auto written = archive.NextMember()) {
    // The name is only shown. Nothing is written under it.
    std::vector<std::string> names =
        Split(ReplaceAll(records::EscapeInvalidUtf8(*written), "\\", "/"), '/');
    std::erase_if(names,
                  [](const auto& name) { return name.empty() || name == "." || name == ".."; });
    if (names.empty() || std::ranges::any_of(names, IsHiddenName)) {
      continue;
    }
    InputFile member{storage::JoinPath(file.path, Join(names, "/")), file.info};
    if (!IsFinishedName(names.back()) || IsSideName(names.back())) {
      passed_over_.insert(member.path);
      continue;
    }
    const auto copy = std::make_shared<ScratchFile>(session_);
    allowance.Spend(kLeastBytes);
    for (std::string piece; archive.Append(piece, 16 * kLeastBytes); piece.clear()) {
      allowance.Spend(piece.size());
      copy->Append(piece);
    }
    copy->Close();
    member.stand_in = copy;
    member.info.size_bytes = copy->size_bytes();
    member.is_companion = file.is_companion;
    NoteFault(member, [&] { member.format = FormatOf(names.back(), options_); });
    if (copy->size_bytes() > 0) {
      AddParts(std::move(member), depth + 1, allowance, members);
    }
  }
  return members;
}

void Unpacker::ConvertXml(std::vector<InputFile>& files, const schema::Schema& known_columns) {
  XmlRows rows(landing_, options_, known_columns);
  auto documents =
      files | std::views::filter([](const InputFile& file) { return file.format == Format::kXml; });
  for (InputFile& file : documents) {
    NoteFault(file, [&] { rows.Survey(file); });
  }
  for (InputFile& file : documents) {
    NoteFault(file, [&] {
      const auto json = std::make_shared<ScratchFile>(session_);
      rows.Convert(file, *json);
      file.stand_in = json;
    });
  }
}

}  // namespace silt::sources::files
