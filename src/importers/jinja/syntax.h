#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "importers/conversion.h"
#include "importers/value.h"

// Jinja templates as trees. Malformed ones are Unconvertible.
namespace silt::importers::jinja {

struct Node {
  enum class Kind : uint8_t {
    // Expressions. The comments give `text` and the children.
    kLiteral,
    kName,       // name
    kList,       // "tuple" or nothing; items
    kMap,        // key, value, ...
    kAttribute,  // name; object
    kIndex,      // object, index
    kSlice,      // object, start, stop, step
    kCall,       // function, arguments
    kNamed,      // name; value
    kFilter,     // name; subject, arguments
    kTest,       // name; subject, arguments
    kUnary,      // operator; operand
    kBinary,     // operator; left, right
    kChoice,     // condition, then, otherwise
    kCapture,    // body
    // Statements.
    kBody,       // statements
    kText,       // text
    kComment,    // text
    kOutput,     // expression
    kIf,         // condition, body, ..., and perhaps the body of else
    kFor,        // target, items, condition, body, the body of else
    kSet,        // target, expression
    kWith,       // statements
    kDo,         // expression
    kMacro,      // name; a kNamed for each parameter, body
    kCallBlock,  // call, macro
    kLoopExit,   // "break" or "continue"
    kDefinition  // "snapshot name" and the like; body
  };

  Kind kind = Kind::kLiteral;
  int line = 1;
  std::string text;
  std::vector<Node> children;
  Value value;
};

// Reads the inside of one tag.
class ExpressionReader {
 public:
  // `start` is the place of text[0]. Reads no further than `closer`.
  ExpressionReader(std::string_view text, std::string_view closer, Place start);

  // How much of the text the tag takes, with its closer.
  size_t length() const { return length_; }
  // Whether the tag ends in -%} or -}}.
  bool trims_after() const { return trims_after_; }

  bool AtEnd() const { return next_ + 1 == words_.size(); }
  bool Sees(std::string_view word, size_t ahead = 0) const;
  bool Accept(std::string_view word);
  void Expect(std::string_view word);
  void ExpectEnd() const;
  std::string Name();
  Node Make(Node::Kind kind, std::string text = "", std::vector<Node> children = {}) const;

  Node Expression();
  // An expression without `a if b else c` at its top.
  Node Condition() { return Binary(0); }
  // An expression, or several with commas between them.
  Node Tuple();
  // What `set` and `for` assign to.
  Node Target();
  // Applies `name(arguments) | ...` to the subject.
  Node Filters(Node subject);

  [[noreturn]] void Fail(std::string_view problem) const;

 private:
  struct Word {
    std::string text;
    Value literal;
    int line = 1;
  };

  Node Binary(size_t level);
  Node Unary(bool takes_filters);
  Node Primary();
  Node Brackets(Node::Kind kind, std::string_view closer);
  Node Subscript(Node object);
  Node Test(Node subject);
  void ReadArguments(Node& call);

  Place start_;
  std::vector<Word> words_;
  size_t next_ = 0;
  size_t length_ = 0;
  int depth_ = 0;
  bool trims_after_ = false;
};

// Gives a kBody.
Node ParseTemplate(std::string_view text, const Place& start);

}  // namespace silt::importers::jinja
