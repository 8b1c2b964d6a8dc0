#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "ops/rules.h"
#include "sampan/ops/reduction.h"
#include "schema/matrix.h"

namespace sampan::op {
namespace {

// A dimension's label is its letter. Those under "..." count up from kEllipsis, last one first.
using Labels = Ints;
constexpr int64_t kEllipsis = 128;
constexpr int64_t kLabelCount = kEllipsis + kMaxRank;
constexpr std::string_view kDots = "...";

struct Term {
  Tensor tensor;
  Labels labels;
};

struct Equation {
  std::vector<Term> terms;
  Labels output;
};

int64_t position(IntRef labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}

bool has(IntRef labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

template <class Keep>
Labels filter(IntRef labels, const Keep& keep) {
  Labels kept;
  for (const int64_t label : labels) {
    if (keep(label)) kept.push_back(label);
  }
  return kept;
}

Labels join(Span<Labels> groups) {
  Labels all;
  for (const Labels& group : groups) all.append(group);
  return all;
}

std::string describe(int64_t label) {
  return label < kEllipsis ? text("subscript '{}'", static_cast<char>(label))
                           : "a dimension under the ellipsis";
}

Labels parse_labels(std::string_view subscripts, int64_t ellipsis_rank) {
  const size_t dots = subscripts.find(kDots);
  Labels labels;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    const auto letter = static_cast<unsigned char>(subscripts[i]);
    if (i == dots) {
      for (int64_t d = ellipsis_rank - 1; d >= 0; --d) labels.push_back(kEllipsis + d);
      i += kDots.size() - 1;
      continue;
    }
    SAMPAN_CHECK((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'), RuntimeError,
                 "subscripts are the letters a-z and A-Z and at most one \"...\", but got \"{}\"",
                 subscripts);
    labels.push_back(letter);
  }
  return labels;
}

Labels parse_output(std::string_view subscripts, IntRef inputs, int64_t ellipsis_rank) {
  Labels output = parse_labels(subscripts, ellipsis_rank);
  for (const int64_t label : output) {
    SAMPAN_CHECK(has(inputs, label), RuntimeError, "the output has {}, but no operand does",
                 describe(label));
    SAMPAN_CHECK(std::ranges::count(output, label) == 1, RuntimeError,
                 "the output has {} more than once", describe(label));
  }
  return output;
}

Equation parse(std::string source, Span<Tensor> operands) {
  std::erase(source, ' ');
  const size_t arrow = source.find("->");
  std::string_view rest = std::string_view(source).substr(0, arrow);
  const size_t count = 1 + std::ranges::count(rest, ',');
  SAMPAN_CHECK(count == operands.size(), RuntimeError,
               "the equation \"{}\" has {} operands, but {} were given", source, count,
               operands.size());

  Equation equation;
  Labels inputs;
  int64_t ellipsis_rank = 0;
  for (const Tensor& operand : operands) {
    const std::string_view subscripts = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), subscripts.size() + 1));
    const int64_t unnamed = operand.dim() - std::ssize(parse_labels(subscripts, 0));
    SAMPAN_CHECK(unnamed == 0 || (unnamed > 0 && subscripts.find(kDots) != std::string_view::npos),
                 RuntimeError, "the subscripts \"{}\" do not fit operand {}, of shape {}",
                 subscripts, equation.terms.size(), operand.shape());
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    equation.terms.push_back({operand, parse_labels(subscripts, unnamed)});
    inputs.append(equation.terms.back().labels);
  }

  if (arrow != std::string::npos) {
    equation.output = parse_output(source.substr(arrow + 2), inputs, ellipsis_rank);
  } else {
    std::array<int64_t, kLabelCount> uses{};
    for (const int64_t label : inputs) ++uses[label];
    Labels single =
        filter(inputs, [&](int64_t label) { return label < kEllipsis && uses[label] == 1; });
    std::ranges::sort(single);
    equation.output = join({parse_labels(kDots, ellipsis_rank), single});
  }
  return equation;
}

void take_diagonals(Term& term) {
  for (int64_t second = 1; second < term.tensor.dim();) {
    const int64_t label = term.labels[second];
    const int64_t first = position(term.labels, label);
    if (first == second) {
      ++second;
      continue;
    }
    SAMPAN_CHECK(term.tensor.size(first) == term.tensor.size(second), RuntimeError,
                 "{} is repeated in one operand with the different sizes {} and {}",
                 describe(label), term.tensor.size(first), term.tensor.size(second));
    term.tensor = movedim(diagonal(term.tensor, 0, first, second), {-1}, {first});
    term.labels.erase(second);
  }
}

// A dimension that broadcasts is one that its operand does not depend on, so it is dropped.
void drop_broadcast_dims(std::vector<Term>& terms) {
  std::array<SymInt, kLabelCount> sizes;
  sizes.fill(1);
  for (const Term& term : terms) {
    for (int64_t d = 0; d < term.tensor.dim(); ++d) {
      SymInt& known = sizes[term.labels[d]];
      const SymInt size = term.tensor.size(d);
      if (known.same_as(1)) known = size;
      if (size == known || size == 1) continue;
      SAMPAN_CHECK(known == 1, RuntimeError, "{} has the sizes {} and {}, which do not broadcast",
                   describe(term.labels[d]), known, size);
      known = size;
    }
  }
  for (Term& term : terms) {
    for (int64_t d = term.tensor.dim() - 1; d >= 0; --d) {
      if (term.tensor.size(d) == sizes[term.labels[d]]) continue;
      term.tensor = squeeze(term.tensor, {d});
      term.labels.erase(d);
    }
  }
}

Term sum_all_but(const Term& term, IntRef needed, std::optional<DType> dtype) {
  Ints dims;
  for (int64_t d = 0; d < term.tensor.dim(); ++d) {
    if (!has(needed, term.labels[d])) dims.push_back(d);
  }
  if (dims.empty()) return term;
  return {sum(term.tensor, dims, false, dtype),
          filter(term.labels, [&](int64_t label) { return has(needed, label); })};
}

// The sizes of the labels in a term, with 1 for those that it lacks.
Shape sizes_of(const Term& term, IntRef labels) {
  Shape sizes;
  for (const int64_t label : labels) {
    sizes.push_back(has(term.labels, label) ? term.tensor.size(position(term.labels, label)) : 1);
  }
  return sizes;
}

Tensor in_order(const Term& term, IntRef labels) {
  Ints dims;
  for (const int64_t label : labels) {
    if (has(term.labels, label)) dims.push_back(position(term.labels, label));
  }
  return permute(term.tensor, dims);
}

// Batch dimensions stay apart, since the product takes any strides and merging them might copy.
Tensor as_matrices(const Term& term, const Labels& batch, const Labels& rows,
                   const Labels& columns) {
  Shape shape = sizes_of(term, batch);
  shape.append({product(sizes_of(term, rows)), product(sizes_of(term, columns))});
  return reshape(in_order(term, join({batch, rows, columns})), shape);
}

// Multiplies two terms, and sums over the labels that nothing later needs.
Term contract(const Term& first, const Term& second, const Labels& needed) {
  const Term a = sum_all_but(first, join({needed, second.labels}), first.tensor.dtype());
  const Term b = sum_all_but(second, join({needed, first.labels}), second.tensor.dtype());
  const Labels inner = filter(a.labels, [&](int64_t l) { return !has(needed, l); });
  const Labels batch =
      filter(a.labels, [&](int64_t l) { return has(b.labels, l) && has(needed, l); });
  const Labels rows = filter(a.labels, [&](int64_t l) { return !has(b.labels, l); });
  const Labels columns = filter(b.labels, [&](int64_t l) { return !has(a.labels, l); });
  const Labels labels = join({batch, rows, columns});
  if (inner.empty()) {
    const auto aligned = [&](const Term& t) {
      return reshape(in_order(t, labels), sizes_of(t, labels));
    };
    return {aligned(a) * aligned(b), labels};
  }
  Shape shape = sizes_of(a, join({batch, rows}));
  shape.append(sizes_of(b, columns));
  const Tensor result =
      matmul(as_matrices(a, batch, rows, inner), as_matrices(b, batch, inner, columns));
  return {reshape(result, shape), labels};
}

}  // namespace

Tensor Einsum::composite() const {
  auto [terms, output] = parse(std::string(equation), operands);
  for (Term& term : terms) take_diagonals(term);
  drop_broadcast_dims(terms);
  std::array<size_t, kLabelCount> last_use{};
  for (size_t i = 0; i < terms.size(); ++i) {
    for (const int64_t label : terms[i].labels) last_use[label] = i;
  }
  for (const int64_t label : output) last_use[label] = terms.size();
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    const Labels needed = filter(join({result.labels, terms[i].labels}),
                                 [&](int64_t label) { return last_use[label] > i; });
    result = contract(result, terms[i], needed);
  }
  return in_order(sum_all_but(result, output, {}), output);
}

}  // namespace sampan::op
