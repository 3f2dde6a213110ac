#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct XML_ParserStruct;

namespace silt::sources::files {

// Expat, which is loaded on first use. Names come without the prefix of their namespace. Nothing
// outside the document is ever read.
class XmlParser {
 public:
  using Attributes = std::vector<std::pair<std::string_view, std::string_view>>;

  // Without an encoding, that of the document.
  explicit XmlParser(const char* encoding = nullptr);
  XmlParser(const XmlParser&) = delete;
  XmlParser& operator=(const XmlParser&) = delete;
  virtual ~XmlParser();

  // Empty text ends the document. Throws FileError, or what the calls below throw.
  void Feed(std::string_view text);

 protected:
  virtual void Open(std::string_view name, const Attributes& attributes) = 0;
  virtual void Close(std::string_view /*name*/) {}
  // The text between two tags may come in pieces.
  virtual void Text(std::string_view /*text*/) {}

  // Empty if there is none.
  static std::string_view ValueOf(const Attributes& attributes, std::string_view name);
  int64_t line() const;

 private:
  template <typename Call>
  static void Guard(void* self, const Call& call);

  XML_ParserStruct* parser_;
  Attributes attributes_;
  std::exception_ptr failure_;
};

}  // namespace silt::sources::files
