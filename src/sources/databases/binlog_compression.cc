#include "sources/databases/binlog_compression.h"

#include <zlib.h>
#include <zstd.h>

#include <memory>

namespace silt::sources::databases {
namespace {

[[noreturn]] void FailOnPacking() {
  throw Error("a compressed event of the binary log is malformed");
}

// Returns what is left, which is no whole event.
std::string_view VisitWholeEvents(std::string_view bytes,
                                  const std::function<void(std::string_view event)>& visit) {
  constexpr size_t kHeaderBytes = 19;
  while (bytes.size() >= kHeaderBytes) {
    const uint64_t size = ByteReader(bytes.substr(9)).LittleEndian(4);
    if (size < kHeaderBytes) {
      FailOnPacking();
    }
    if (size > bytes.size()) {
      break;
    }
    visit(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return bytes;
}

}  // namespace

// Fields of a type, a length and a value come first, up to a type of 0.
void ForEachPackedEvent(ByteReader body, const std::function<void(std::string_view event)>& visit) {
  constexpr uint64_t kMethodField = 2;
  constexpr uint64_t kUncompressed = 255;
  bool is_compressed = true;
  while (const uint64_t field = body.Packed()) {
    ByteReader value(body.Take(body.Packed()));
    is_compressed = field == kMethodField ? value.Packed() != kUncompressed : is_compressed;
  }
  std::string events(is_compressed ? "" : body.rest());
  const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_inBuffer input{body.rest().data(), is_compressed ? body.rest().size() : 0, 0};
  for (bool has_more = true; has_more;) {
    const size_t kept = events.size();
    events.resize(kept + ZSTD_DStreamOutSize());
    ZSTD_outBuffer output{events.data(), events.size(), kept};
    if (ZSTD_isError(ZSTD_decompressStream(context.get(), &output, &input)) != 0) {
      FailOnPacking();
    }
    has_more = input.pos < input.size || output.pos == output.size;
    events.resize(output.pos);
    events.erase(0, events.size() - VisitWholeEvents(events, visit).size());
  }
  if (!events.empty()) {
    FailOnPacking();
  }
}

// The low bits of the first byte say how many more hold the length.
std::string InflateEventPart(ByteReader part) {
  constexpr uint64_t kBestRatio = 1032;
  uLongf size = part.BigEndian(part.Byte() & 7U);
  if (size > kBestRatio * part.rest().size()) {
    FailOnPacking();
  }
  std::string bytes(size, '\0');
  if (uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                 reinterpret_cast<const Bytef*>(part.rest().data()), part.rest().size()) != Z_OK ||
      size != bytes.size()) {
    FailOnPacking();
  }
  return bytes;
}

}  // namespace silt::sources::databases
