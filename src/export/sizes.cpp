#include "export/sizes.h"

#include <charconv>

#include "core/check.h"

namespace sampan::exporting {
namespace {

/// Python's grammar for integers, names, parentheses, +, -, * and //.
class SizeParser {
 public:
  SizeParser(std::string_view formula, const Symbols& symbols)
      : formula_(formula), rest_(formula), symbols_(symbols) {}

  SymInt parse() {
    const SymInt size = sum(0);
    require(rest_.empty());
    return size;
  }

 private:
  static constexpr int kMaxDepth = 100;

  void require(bool condition) const {
    SAMPAN_CHECK(condition, RuntimeError, "\"{}\" is not an expression of the program's sizes",
                 formula_.substr(0, 80));
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  SymInt sum(int depth) {
    for (SymInt size = term(depth);;) {
      const bool adds = take("+");
      if (!adds && !take("-")) return size;
      size = adds ? size + term(depth) : size - term(depth);
    }
  }

  SymInt term(int depth) {
    for (SymInt size = factor(depth);;) {
      const bool multiplies = take("*");
      if (!multiplies && !take("//")) return size;
      size = multiplies ? size * factor(depth) : size / factor(depth);
    }
  }

  SymInt factor(int depth) {
    SAMPAN_CHECK(depth < kMaxDepth, RuntimeError, "an expression of sizes is nested too deeply");
    if (take("-")) return -factor(depth + 1);
    if (take("(")) {
      const SymInt size = sum(depth + 1);
      require(take(")"));
      return size;
    }
    const std::string word(rest_.substr(0, rest_.find_first_of(" +-*/()")));
    rest_.remove_prefix(word.size());
    if (symbols_.contains(word)) return symbols_.at(word);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    require(error == std::errc() && *end == '\0');
    return number;
  }

  std::string_view formula_;
  std::string_view rest_;
  const Symbols& symbols_;
};

}  // namespace

std::string Dim::str() const {
  return text("Dim('{}'{}{})", name, min > 0 ? text(", min={}", min) : "",
              max ? text(", max={}", *max) : "");
}

Symbols symbols_of(const std::vector<Dim>& dims) {
  Symbols symbols;
  for (const Dim& dim : dims) symbols[dim.name] = make_symbol(dim.name, dim.example);
  return symbols;
}

std::vector<Solution> solve_for(const std::vector<Dim>& dims, const std::vector<Shape>& shapes) {
  std::map<std::string, Solution> found;
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const std::vector<Term> terms = terms_of(shapes[i][axis]);
      // A constant term comes first.
      const bool shifted = terms.size() == 2 && terms[0].factors.empty();
      if ((terms.size() != 1 && !shifted) || terms.back().factors.size() != 1) continue;
      found.try_emplace(terms.back().factors[0].name, Solution{i, axis, terms.back().coefficient,
                                                               shifted ? terms[0].coefficient : 0});
    }
  }
  std::vector<Solution> solutions;
  for (const Dim& dim : dims) {
    SAMPAN_CHECK(found.contains(dim.name), ValueError,
                 "no input shows what Dim '{0}' is; some dimension must be {0} itself, or a "
                 "multiple of it plus a constant",
                 dim.name);
    solutions.push_back(found.at(dim.name));
  }
  return solutions;
}

SymInt parse_size(std::string_view formula, const Symbols& symbols) {
  return SizeParser(formula, symbols).parse();
}

}  // namespace sampan::exporting
