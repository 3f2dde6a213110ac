#include "sources/files/xml_parser.h"

#include <expat.h>

#include "base/shared_library.h"
#include "sources/files/input_file.h"

#define SILT_EXPAT(name) SILT_FROM_LIBRARY(LibExpat, XML_##name)

namespace silt::sources::files {
namespace {

const SharedLibrary& LibExpat() {
  static const SharedLibrary kLibrary("libexpat.so.1");
  return kLibrary;
}

std::string_view LocalName(std::string_view name) {
  return name.substr(name.find(':') + 1);
}

}  // namespace

// No exception may pass through Expat.
template <typename Call>
void XmlParser::Guard(void* self, const Call& call) {
  auto& parser = *static_cast<XmlParser*>(self);
  try {
    if (!parser.failure_) {
      call(parser);
    }
  } catch (...) {
    parser.failure_ = std::current_exception();
    SILT_EXPAT(StopParser)(parser.parser_, XML_FALSE);
  }
}

XmlParser::XmlParser(const char* encoding) : parser_(SILT_EXPAT(ParserCreate)(encoding)) {
  SILT_EXPAT(SetUserData)(parser_, this);
  SILT_EXPAT(SetStartElementHandler)(parser_, [](void* self, const char* name, const char** pairs) {
    Guard(self, [&](XmlParser& parser) {
      parser.attributes_.clear();
      for (; pairs[0] != nullptr; pairs += 2) {
        const std::string_view key = pairs[0];
        if (key != "xmlns" && !key.starts_with("xmlns:") && key != "xsi:nil") {
          parser.attributes_.emplace_back(LocalName(key), pairs[1]);
        }
      }
      parser.Open(LocalName(name), parser.attributes_);
    });
  });
  SILT_EXPAT(SetEndElementHandler)(parser_, [](void* self, const char* name) {
    Guard(self, [&](XmlParser& parser) { parser.Close(LocalName(name)); });
  });
  SILT_EXPAT(SetCharacterDataHandler)(parser_, [](void* self, const char* text, int size) {
    Guard(self, [&](XmlParser& parser) { parser.Text({text, static_cast<size_t>(size)}); });
  });
  // Expat would leave these two kinds out in silence.
  SILT_EXPAT(SetSkippedEntityHandler)(parser_, [](void* self, const char* name, int /*is_of_dtd*/) {
    Guard(self, [&](XmlParser& parser) {
      throw FileError("its entity &{}; is defined in another file", name).AtLine(parser.line());
    });
  });
  SILT_EXPAT(SetExternalEntityRefHandler)(
      parser_, [](XML_Parser, const char*, const char*, const char*, const char*) -> int {
        return XML_STATUS_ERROR;
      });
}

XmlParser::~XmlParser() {
  SILT_EXPAT(ParserFree)(parser_);
}

void XmlParser::Feed(std::string_view text) {
  const XML_Status status =
      SILT_EXPAT(Parse)(parser_, text.begin(), static_cast<int>(text.size()), text.empty() ? 1 : 0);
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  if (status != XML_STATUS_OK) {
    throw FileError("it is no whole XML document, or has another encoding ({})",
                    SILT_EXPAT(ErrorString)(SILT_EXPAT(GetErrorCode)(parser_)))
        .AtLine(line());
  }
}

std::string_view XmlParser::ValueOf(const Attributes& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attributes::value_type::first);
  return found == attributes.end() ? "" : found->second;
}

int64_t XmlParser::line() const {
  return static_cast<int64_t>(SILT_EXPAT(GetCurrentLineNumber)(parser_));
}

}  // namespace silt::sources::files
