#include "sources/files/scratch_file.h"

#include "base/ids.h"
#include "base/units.h"
#include "sources/files/input_file.h"
#include "storage/path.h"

namespace silt::sources::files {

Allowance::Allowance(int64_t packed_bytes)
    : left_(std::max(256 * kMebibyte, 1000 * packed_bytes)) {}

void Allowance::Spend(size_t bytes) {
  left_ -= static_cast<int64_t>(bytes);
  if (left_ < 0) {
    throw FileError(
        "it unpacks to more than the limit, which is 1,000 times its size and at least 256 MiB. "
        "Deliver it unpacked");
  }
}

ScratchFile::ScratchFile(engine::Session& session)
    : storage_(session.storage()), path_(storage::JoinPath(session.ScratchFolder(), NewId())) {}

ScratchFile::~ScratchFile() {
  try {
    storage_.Remove(path_);
  } catch (const storage::StorageError&) {
    return;  // It goes with the scratch folder.
  }
}

void ScratchFile::Append(std::string_view bytes) {
  buffer_ += bytes;
  size_bytes_ += std::ssize(bytes);
  if (std::ssize(buffer_) >= kMebibyte / 4) {
    Flush();
  }
}

void ScratchFile::Close() {
  Flush();
  file_.reset();
  buffer_.shrink_to_fit();
}

void ScratchFile::Flush() {
  if (!file_) {
    file_ = storage_.Create(path_);
  }
  file_->Append(buffer_);
  buffer_.clear();
}

}  // namespace silt::sources::files
