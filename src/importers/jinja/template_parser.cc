#include <algorithm>

#include "base/strings.h"
#include "importers/jinja/syntax.h"

namespace silt::importers::jinja {
namespace {

class TemplateParser {
  using Kind = Node::Kind;

 public:
  TemplateParser(std::string_view text, Place start) : rest_(text), place_(std::move(start)) {}

  // Reads up to a tag that starts with one of `ends`, and leaves that tag's rest in tag_.
  Node Body(const std::vector<std::string>& ends) {
    const Place start = place_;
    Node body{Kind::kBody, place_.line};
    while (TakeText(body)) {
      const char opener = rest_[1];
      Skip(rest_.substr(2).starts_with('-') || rest_.substr(2).starts_with('+') ? 3 : 2);
      if (opener == '#') {
        body.children.push_back(Comment());
        continue;
      }
      ExpressionReader tag(rest_, opener == '{' ? "}}" : "%}", place_);
      Skip(tag.length());
      SkipBlanksIf(tag.trims_after());
      if (opener == '{') {
        body.children.push_back(tag.Make(Kind::kOutput, "", {tag.Tuple()}));
        tag.ExpectEnd();
        continue;
      }
      const std::string keyword = tag.Name();
      if (std::ranges::count(ends, keyword) > 0) {
        end_ = keyword;
        tag_ = tag;
        return body;
      }
      body.children.push_back(Statement(keyword, tag));
      tag.Accept(":");
      tag.ExpectEnd();
    }
    if (!ends.empty()) {
      throw Unconvertible(start, fmt::format("this block has no {{% {} %}}", ends.back()),
                          "Mend the template");
    }
    return body;
  }

 private:
  void Skip(size_t length) {
    place_.line += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    rest_.remove_prefix(length);
  }

  void SkipBlanksIf(bool trims) {
    while (trims && !rest_.empty() && IsSpace(rest_[0])) {
      Skip(1);
    }
  }

  // The text up to the tag at `end`, less the blanks that the tag trims.
  Node TextUpTo(size_t end) {
    std::string text(rest_.substr(0, end));
    const bool trims = end + 2 < rest_.size() && rest_[end + 2] == '-';
    while (trims && !text.empty() && IsSpace(text.back())) {
      text.pop_back();
    }
    Node node{Kind::kText, place_.line, text};
    Skip(end);
    return node;
  }

  // Gives whether a tag follows.
  bool TakeText(Node& body) {
    const size_t end =
        std::min({rest_.find("{{"), rest_.find("{%"), rest_.find("{#"), rest_.size()});
    Node text = TextUpTo(end);
    if (!text.text.empty()) {
      body.children.push_back(std::move(text));
    }
    return !rest_.empty();
  }

  Node Comment() {
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) {
      throw Unconvertible(place_, "this Jinja comment is never closed", "Mend the template");
    }
    const bool trims = rest_.substr(0, end).ends_with('-');
    Node comment{Kind::kComment, place_.line, std::string(rest_.substr(0, end - (trims ? 1 : 0)))};
    Skip(end + 2);
    SkipBlanksIf(trims);
    return comment;
  }

  Node Raw(const std::string& end_word, const ExpressionReader& tag) {
    for (size_t at = rest_.find("{%"); at != std::string::npos; at = rest_.find("{%", at + 1)) {
      const size_t word = std::min(rest_.find_first_not_of("-+ \n\t", at + 2), rest_.size());
      if (rest_.substr(word).starts_with(end_word)) {
        Node text = TextUpTo(at);
        Body({end_word});
        return text;
      }
    }
    tag.Fail(fmt::format("this block has no {{% {} %}}", end_word));
  }

  Node Statement(const std::string& keyword, ExpressionReader& tag) {
    if (keyword == "if") {
      return If(tag);
    }
    if (keyword == "for") {
      return For(tag);
    }
    if (keyword == "set") {
      return Set(tag);
    }
    if (keyword == "do") {
      return tag.Make(Kind::kDo, "", {tag.Tuple()});
    }
    if (keyword == "break" || keyword == "continue") {
      return tag.Make(Kind::kLoopExit, keyword);
    }
    if (keyword == "macro" || keyword == "test") {
      Node macro = Signature((keyword == "test" ? "test_" : "") + tag.Name(), tag);
      macro.children.push_back(Body({"end" + keyword}));
      return macro;
    }
    if (keyword == "call") {
      Node caller = Signature("caller", tag);
      caller.children.push_back(Body({"endcall"}));
      return tag.Make(Kind::kCallBlock, "", {tag.Expression(), caller});
    }
    if (keyword == "filter") {
      return tag.Make(Kind::kOutput, "", {tag.Filters(Capture("endfilter"))});
    }
    if (keyword == "with") {
      Node with = tag.Make(Kind::kWith);
      for (; !tag.AtEnd(); tag.Accept(",")) {
        Node target = tag.Target();
        tag.Expect("=");
        with.children.push_back(tag.Make(Kind::kSet, "", {target, tag.Expression()}));
      }
      with.children.push_back(Body({"endwith"}));
      return with;
    }
    return keyword == "raw" ? Raw("endraw", tag) : Definition(keyword, tag);
  }

  // dbt's own blocks.
  Node Definition(const std::string& keyword, ExpressionReader& tag) {
    if (!ContainsIgnoreCase({"snapshot", "docs", "materialization"}, keyword)) {
      tag.Fail(fmt::format("Jinja does not expect {{% {} %}} here", keyword));
    }
    Node definition = tag.Make(Kind::kDefinition, keyword + " " + tag.Name());
    while (tag.Accept(",") || tag.Accept("=")) {
      tag.Expression();
    }
    const std::string end = "end" + keyword;
    definition.children.push_back(keyword == "snapshot" ? Body({end}) : Raw(end, tag));
    return definition;
  }

  Node Capture(const std::string& end) { return {Kind::kCapture, place_.line, "", {Body({end})}}; }

  Node If(ExpressionReader& tag) {
    Node node = tag.Make(Kind::kIf, "", {tag.Tuple()});
    node.children.push_back(Body({"elif", "else", "endif"}));
    while (end_ == "elif") {
      node.children.push_back(tag_->Tuple());
      tag_->Accept(":");
      tag_->ExpectEnd();
      node.children.push_back(Body({"elif", "else", "endif"}));
    }
    if (end_ == "else") {
      tag_->Accept(":");
      tag_->ExpectEnd();
      node.children.push_back(Body({"endif"}));
    }
    return node;
  }

  Node For(ExpressionReader& tag) {
    Node node = tag.Make(Kind::kFor, "", {tag.Target()});
    tag.Expect("in");
    node.children.push_back(tag.Condition());
    node.children.push_back(tag.Accept("if") ? tag.Expression()
                                             : Node{.line = node.line, .value = Value::Bool(true)});
    node.children.push_back(Body({"else", "endfor"}));
    node.children.push_back(end_ == "else" ? Body({"endfor"}) : Node{Kind::kBody, node.line});
    return node;
  }

  Node Set(ExpressionReader& tag) {
    Node node = tag.Make(Kind::kSet, "", {tag.Target()});
    if (tag.Accept("=")) {
      node.children.push_back(tag.Tuple());
    } else {
      Node capture = Capture("endset");
      node.children.push_back(tag.Accept("|") ? tag.Filters(capture) : capture);
    }
    return node;
  }

  static Node Signature(const std::string& name, ExpressionReader& tag) {
    Node macro = tag.Make(Kind::kMacro, name);
    for (bool more = tag.Accept("("); more && !tag.Accept(")"); tag.Accept(",")) {
      Node parameter = tag.Make(Kind::kNamed, tag.Name());
      if (tag.Accept("=")) {
        parameter.children.push_back(tag.Expression());
      }
      macro.children.push_back(parameter);
    }
    return macro;
  }

  std::string_view rest_;
  Place place_;
  std::string end_;
  std::optional<ExpressionReader> tag_;
};

}  // namespace

Node ParseTemplate(std::string_view text, const Place& start) {
  return TemplateParser(text, start).Body({});
}

}  // namespace silt::importers::jinja
