#include "core/symbolic.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "core/fork_safe_mutex.h"

namespace sampan {
namespace {

thread_local GuardLog* current_log = nullptr;
ForkSafeMutex table_mutex;

/// The most terms and factors in an expression, with those inside its floors. A few nested products
/// in a file could otherwise take for ever to expand.
constexpr size_t kMaxWeight = 1000;

void require_light(size_t weight) {
  SAMPAN_CHECK(weight <= kMaxWeight, RuntimeError,
               "an expression of sizes has more than {} terms and factors", kMaxWeight);
}

int64_t apply(int64_t a, char operation, int64_t b) {
  int64_t result = 0;
  bool overflowed = false;
  if (operation == '/') {
    SAMPAN_CHECK(b != 0, RuntimeError, "size {} is divided by zero", a);
    result = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  } else if (operation == '*') {
    overflowed = __builtin_mul_overflow(a, b, &result);
  } else {
    overflowed = __builtin_add_overflow(a, operation == '+' ? b : -b, &result);
  }
  SAMPAN_CHECK(!overflowed && result >= SymInt::kLowest, RuntimeError,
               "a size overflows 64 bits: {} {} {}", a, operation, b);
  return result;
}

/// A product of atoms, as their sorted indices.
using Monomial = std::vector<size_t>;
/// Each monomial's coefficient, which is never zero.
using Polynomial = std::map<Monomial, int64_t>;

void add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient) {
  int64_t& total = sum[monomial];
  total = apply(total, '+', coefficient);
  if (total == 0) sum.erase(monomial);
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const auto& [left, m] : a) {
    for (const auto& [right, n] : b) {
      Monomial merged;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(merged));
      add_term(result, merged, apply(m, '*', n));
    }
  }
  return result;
}

/// The term of the highest degree; an order that multiplication preserves.
const Polynomial::value_type& leading(const Polynomial& p) {
  return *std::max_element(p.begin(), p.end(), [](const auto& a, const auto& b) {
    return std::pair(a.first.size(), a.first) < std::pair(b.first.size(), b.first);
  });
}

/// Long division: moves whole multiples of `divisor` out of `rest` and returns their quotient.
Polynomial take_multiples(Polynomial& rest, const Polynomial& divisor) {
  const auto& [head, scale] = leading(divisor);
  Polynomial quotient;
  Polynomial pending = std::exchange(rest, {});
  for (size_t steps = 0; !pending.empty(); ++steps) {
    require_light(steps);
    const auto [term, coefficient] = leading(pending);
    if (coefficient % scale != 0 ||
        !std::includes(term.begin(), term.end(), head.begin(), head.end())) {
      rest.insert(pending.extract(term));
      continue;
    }
    Monomial factor;
    std::set_difference(term.begin(), term.end(), head.begin(), head.end(),
                        std::back_inserter(factor));
    add_term(quotient, factor, coefficient / scale);
    for (const auto& [m, c] : multiply({{factor, coefficient / scale}}, divisor)) {
      add_term(pending, m, -c);
    }
  }
  return quotient;
}

}  // namespace

/// The table of every expression made so far. Lock it with `get()`.
struct Expressions {
  /// A symbol and its example, or with no name, the floor of a quotient.
  using Atom = std::tuple<std::string, int64_t, Polynomial, Polynomial>;

  static std::pair<std::unique_lock<ForkSafeMutex>, Expressions&> get() {
    static Expressions table;
    return {std::unique_lock(table_mutex), table};
  }

  Polynomial expand(SymInt size) const {
    if (size.is_symbolic())
      return polynomials[static_cast<size_t>(SymInt::kLowest - 1 - size.bits_)];
    return size.bits_ == 0 ? Polynomial{} : Polynomial{{{}, size.bits_}};
  }

  SymInt intern(const Polynomial& p) {
    if (p.empty()) return 0;
    if (p.rbegin()->first.empty()) return p.begin()->second;
    require_light(weight(p));
    const auto [entry, added] = numbers.emplace(p, polynomials.size());
    if (added) polynomials.push_back(p);
    SymInt size;
    size.bits_ = SymInt::kLowest - 1 - static_cast<int64_t>(entry->second);
    return size;
  }

  Monomial atom(const Atom& wanted) {
    const auto [entry, added] = atom_numbers.emplace(wanted, atoms.size());
    if (added) {
      atoms.push_back(wanted);
      weights.push_back(1 + weight(std::get<2>(wanted)) + weight(std::get<3>(wanted)));
    }
    return {entry->second};
  }

  size_t weight(const Polynomial& p) const {
    size_t total = p.size();
    for (const auto& term : p) {
      for (const size_t index : term.first) total += weights[index];
    }
    return total;
  }

  /// The floor of `above / divisor`. What stays under the floor has coefficients from 1 to below a
  /// positive divisor, and no factor in common with it.
  Polynomial divide(const Polynomial& above, int64_t divisor) {
    if (divisor < 0) return divide(multiply(above, {{{}, -1}}), apply(0, '-', divisor));
    Polynomial quotient;
    Polynomial rest;
    int64_t common = divisor;
    for (const auto& [monomial, coefficient] : above) {
      const int64_t left = coefficient % divisor + (coefficient % divisor < 0 ? divisor : 0);
      add_term(quotient, monomial, apply(coefficient, '/', divisor));
      add_term(rest, monomial, left);
      if (!monomial.empty()) common = std::gcd(common, left);
    }
    if (common == divisor) return quotient;
    for (auto& term : rest) term.second /= common;
    std::erase_if(rest, [](const auto& term) { return term.second == 0; });
    for (const auto& [monomial, c] : floor_of(rest, divisor / common)) {
      add_term(quotient, monomial, c);
    }
    return quotient;
  }

  /// (a//m + b)//n is (a + b*m)//(m*n).
  Polynomial floor_of(const Polynomial& above, int64_t n) {
    for (const auto& [monomial, coefficient] : above) {
      if (coefficient != 1 || monomial.size() != 1) continue;
      const auto& [name, example, a, m] = atoms[monomial[0]];
      if (!name.empty() || !m.rbegin()->first.empty()) continue;
      Polynomial b = above;
      b.erase(monomial);
      Polynomial merged = multiply(b, m);
      for (const auto& [term, c] : a) add_term(merged, term, c);
      return divide(merged, apply(m.begin()->second, '*', n));
    }
    return {{atom({"", 0, above, {{{}, n}}}), 1}};
  }

  int64_t evaluate(const Polynomial& p, const Bindings& bindings) const {
    int64_t sum = 0;
    for (const auto& [monomial, coefficient] : p) {
      int64_t term = coefficient;
      for (const size_t index : monomial) {
        const auto& [name, example, above, below] = atoms[index];
        int64_t factor = bindings.contains(name) ? bindings.at(name) : example;
        if (name.empty()) factor = apply(evaluate(above, bindings), '/', evaluate(below, bindings));
        term = apply(term, '*', factor);
      }
      sum = apply(sum, '+', term);
    }
    return sum;
  }

  /// As Python would spell it. Exported programs store this text.
  std::string print(const Polynomial& p) const {
    std::string sum;
    for (auto term = p.rbegin(); term != p.rend(); ++term) {
      const auto& [monomial, coefficient] = *term;
      const int64_t size = std::abs(coefficient);
      std::string factors = size == 1 && !monomial.empty() ? "" : text("{}", size);
      for (const size_t index : monomial) {
        const auto& [name, example, above, below] = atoms[index];
        const std::string factor = name.empty() ? operand(above) + "//" + operand(below) : name;
        const bool bare = !name.empty() || (coefficient == 1 && monomial.size() == 1);
        factors += (factors.empty() ? "" : "*") + (bare ? factor : "(" + factor + ")");
      }
      if (!sum.empty()) sum += coefficient < 0 ? " - " : " + ";
      sum += (sum.empty() && coefficient < 0 ? "-" : "") + factors;
    }
    return sum;
  }

  std::string operand(const Polynomial& p) const {
    const std::string printed = print(p);
    return printed.find_first_of(" -*/") == std::string::npos ? printed : "(" + printed + ")";
  }

  std::deque<Polynomial> polynomials;
  std::map<Polynomial, size_t> numbers;
  std::deque<Atom> atoms;
  std::vector<size_t> weights;
  std::map<Atom, size_t> atom_numbers;
};

void SymInt::overflow() {
  SAMPAN_FAIL(RuntimeError, "an integer is too far below zero for a size");
}

SymInt SymInt::combine(SymInt a, char operation, SymInt b) {
  if (!a.mixes(b)) return apply(a.bits_, operation, b.bits_);
  SAMPAN_CHECK(operation != '/' || !b.same_as(0), RuntimeError, "size {} is divided by zero", a);
  const auto [lock, table] = Expressions::get();
  Polynomial left = table.expand(a);
  const Polynomial right = table.expand(b);
  if (operation == '*') return table.intern(multiply(left, right));
  if (operation == '/' && !b.is_symbolic()) return table.intern(table.divide(left, b.bits_));
  if (operation == '/') {
    Polynomial quotient = take_multiples(left, right);
    if (!left.empty()) add_term(quotient, table.atom({"", 0, left, right}), 1);
    return table.intern(quotient);
  }
  for (const auto& [monomial, c] : right) add_term(left, monomial, operation == '+' ? c : -c);
  return table.intern(left);
}

bool SymInt::decide(SymInt a, char relation, SymInt b) {
  Guard guard{a, relation, b, true};
  guard.outcome = guard.holds({});
  if (current_log == nullptr || !(a - b).is_symbolic()) return guard.outcome;
  current_log->listener ? current_log->listener(guard) : current_log->guards.push_back(guard);
  return guard.outcome;
}

int64_t SymInt::pin() const {
  const int64_t example = evaluate(*this, {});
  decide(*this, '=', example);
  return example;
}

std::string SymInt::str() const {
  if (!is_symbolic()) return std::to_string(bits_);
  const auto [lock, table] = Expressions::get();
  return table.print(table.expand(*this));
}

SymInt make_symbol(const std::string& name, int64_t example) {
  SAMPAN_CHECK(!name.empty(), ValueError, "a symbolic size needs a name");
  const auto [lock, table] = Expressions::get();
  return table.intern({{table.atom({name, example, {}, {}}), 1}});
}

int64_t evaluate(SymInt size, const Bindings& bindings) {
  const auto [lock, table] = Expressions::get();
  return table.evaluate(table.expand(size), bindings);
}

std::vector<Term> terms_of(SymInt size) {
  const auto [lock, table] = Expressions::get();
  std::vector<Term> terms;
  for (const auto& [monomial, coefficient] : table.expand(size)) {
    Term& term = terms.emplace_back(Term{coefficient, {}});
    for (const size_t index : monomial) {
      const auto& [name, example, above, below] = table.atoms[index];
      term.factors.push_back(
          {table.intern({{{index}, 1}}), name, table.intern(above), table.intern(below)});
    }
  }
  return terms;
}

SymInt substitute(SymInt size, const std::map<std::string, SymInt>& values) {
  if (!size.is_symbolic()) return size;
  SymInt sum = 0;
  for (const Term& term : terms_of(size)) {
    SymInt value = term.coefficient;
    for (const Factor& factor : term.factors) {
      if (factor.name.empty()) {
        value *= substitute(factor.above, values) / substitute(factor.below, values);
      } else {
        value *= values.contains(factor.name) ? values.at(factor.name) : factor.whole;
      }
    }
    sum += value;
  }
  return sum;
}

void collect_symbols(SymInt size, std::map<std::string, SymInt>& symbols) {
  if (!size.is_symbolic()) return;
  for (const Term& term : terms_of(size)) {
    for (const Factor& factor : term.factors) {
      if (!factor.name.empty()) symbols[factor.name] = factor.whole;
      collect_symbols(factor.above, symbols);
      collect_symbols(factor.below, symbols);
    }
  }
}

bool Guard::holds(const Bindings& bindings) const {
  const int64_t a = evaluate(left, bindings);
  const int64_t b = evaluate(right, bindings);
  return (relation == '=' ? a == b : a < b) == outcome;
}

std::string Guard::str() const {
  if (relation == '=') return text("{} {} {}", left, outcome ? "==" : "!=", right);
  return text("{} {} {}", left, outcome ? "<" : ">=", right);
}

bool is_logging_guards() { return current_log != nullptr; }

GuardLog::GuardLog() : outer_(std::exchange(current_log, this)) {}
GuardLog::~GuardLog() { current_log = outer_; }

}  // namespace sampan
