#include <algorithm>

#include "base/strings.h"
#include "engine/sql/tokens.h"
#include "importers/dbt/renderer.h"
#include "importers/sql_text.h"

// A template can use is_incremental() in any way, so it is rendered for both answers. The two texts
// are aligned, and each stretch in which they differ becomes an @IF.
namespace silt::importers::dbt {
namespace {

// A comma, or tokens that touch, with the brackets that they end in. An @IF never splits one,
// except to go inside its brackets.
struct Piece {
  std::string_view gap;  // The blanks and comments before it.
  std::string_view text;
  size_t inside = 0;  // Where its brackets' content starts in `text`, or 0.

  std::string_view head() const { return text.substr(0, inside); }
  std::string_view content() const { return text.substr(inside, text.size() - inside - 1); }
};

// The last piece has only a gap.
std::vector<Piece> PiecesOf(std::string_view sql) {
  std::vector<Piece> pieces;
  engine::TokenReader reader(sql);
  size_t end = 0;
  while (!reader.AtEnd()) {
    const size_t start = reader.Peek().offset;
    while (!reader.Next().Opens() && !reader.Previous().Is(",") &&
           !reader.Peek().IsAny({",", ";"}) && !reader.AtEnd() &&
           reader.Peek().offset == reader.Previous().end()) {
    }
    const size_t inside = reader.Previous().Opens() ? reader.Previous().end() - start : 0;
    if (inside > 0) {
      if (!reader.Peek().Closes()) {
        reader.Until({});
      }
      if (!reader.Next().Closes()) {
        reader.FailExpecting("a closing bracket");
      }
    }
    pieces.push_back(
        {sql.substr(end, start - end), sql.substr(start, reader.Previous().end() - start), inside});
    end = reader.Previous().end();
  }
  pieces.push_back({sql.substr(end)});
  return pieces;
}

int Likeness(const Piece& a, const Piece& b) {
  if (a.text == b.text) {
    return 2;
  }
  // Only queries are entered. Anything shorter reads better whole.
  const auto is_query = [](const Piece& piece) {
    return engine::Tokenize(piece.content())[0].IsAny({"SELECT", "WITH", "FROM"});
  };
  return a.inside > 0 && a.head() == b.head() && is_query(a) && is_query(b) ? 1 : 0;
}

// The positions of the pieces that go together, in order.
std::vector<std::pair<size_t, size_t>> Align(const std::vector<Piece>& a,
                                             const std::vector<Piece>& b) {
  std::vector<std::vector<int>> best(a.size() + 1, std::vector<int>(b.size() + 1));
  for (size_t i = a.size(); i-- > 0;) {
    for (size_t j = b.size(); j-- > 0;) {
      best[i][j] =
          std::max({best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + Likeness(a[i], b[j])});
    }
  }
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    const int likeness = Likeness(a[i], b[j]);
    if (likeness > 0 && best[i][j] == best[i + 1][j + 1] + likeness) {
      pairs.emplace_back(i++, j++);
    } else if (best[i][j] == best[i + 1][j]) {
      ++i;
    } else {
      ++j;
    }
  }
  return pairs;
}

// The text of the pieces from `from` up to `to`, without the first one's gap.
std::string Stretch(const std::vector<Piece>& pieces, size_t from, size_t to) {
  std::string text;
  for (size_t i = from; i < to; ++i) {
    text.append(i == from ? "" : pieces[i].gap).append(pieces[i].text);
  }
  return Branch(text);
}

// The gap of the later rendering, after that of the first if it has comments of its own.
std::string MergeGaps(std::string_view first, std::string_view later,
                      const std::string& all_later) {
  const bool is_lost = all_later.find(Trim(first)) == std::string::npos;
  return fmt::format("{}{}", is_lost ? first : "", later);
}

}  // namespace

std::string MergeRenderings(std::string_view first, std::string_view later) {
  const std::string all_later(later);
  if (first == later) {
    return all_later;
  }
  const std::vector<Piece> a = PiecesOf(first);
  const std::vector<Piece> b = PiecesOf(later);
  std::string merged;
  size_t i = 0;
  size_t j = 0;
  for (const auto& [next_i, next_j] : Align(a, b)) {
    const std::string then = Stretch(b, j, next_j);
    const std::string otherwise = Stretch(a, i, next_i);
    const bool differs = !then.empty() || !otherwise.empty();
    if (differs) {
      const std::string gap =
          then.empty() ? std::string(a[i].gap) : MergeGaps(a[i].gap, b[j].gap, all_later);
      merged += gap.empty() && !merged.empty() ? " " : gap;
      merged += then.empty() ? fmt::format("@IF(NOT @is_incremental, {})", otherwise)
                             : fmt::format("@IF(@is_incremental, {}{}{})", then,
                                           otherwise.empty() ? "" : ", ", otherwise);
    }
    const Piece& piece = b[next_j];
    const std::string gap = MergeGaps(a[next_i].gap, piece.gap, all_later);
    merged += differs && gap.empty() ? std::string(a[next_i].gap) : gap;
    merged +=
        a[next_i].text == piece.text
            ? std::string(piece.text)
            : fmt::format("{}{}{}", piece.head(),
                          MergeRenderings(a[next_i].content(), piece.content()), piece.text.back());
    i = next_i + 1;
    j = next_j + 1;
  }
  return merged;
}

}  // namespace silt::importers::dbt
