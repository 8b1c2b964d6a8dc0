// Symbolic sizes. An expression is a polynomial in symbols and floor divisions, kept in one
// canonical form and interned, so that equal expressions are the same SymInt.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "sampan/symint.h"

namespace sampan {

/// A size that stands for any value. Comparisons follow `example`, and record what they assumed.
SymInt make_symbol(const std::string& name, int64_t example);

/// Values for symbols, by name. A symbol that is left out keeps its example's.
using Bindings = std::map<std::string, int64_t>;

int64_t evaluate(SymInt size, const Bindings& bindings);

/// The size at the examples' values. It records no guard, so it suits choices that change no
/// result.
inline int64_t example_of(SymInt size) {
  return size.is_symbolic() ? evaluate(size, {}) : size.value();
}

/// A symbol, or with no name, the floor of `above / below`.
struct Factor {
  SymInt whole;
  std::string name;
  SymInt above;
  SymInt below;
};

struct Term {
  int64_t coefficient;
  std::vector<Factor> factors;
};

/// The products that `size` is the sum of. Zero has none.
std::vector<Term> terms_of(SymInt size);

/// `size` with other sizes in place of the symbols that `values` names.
SymInt substitute(SymInt size, const std::map<std::string, SymInt>& values);

/// Adds the symbols that `size` mentions to `symbols`.
void collect_symbols(SymInt size, std::map<std::string, SymInt>& symbols);

/// An assumption that a comparison made: `left relation right` was `outcome`.
struct Guard {
  SymInt left;
  char relation;  ///< '=' or '<'
  SymInt right;
  bool outcome;

  bool holds(const Bindings& bindings) const;
  std::string str() const;
};

/// Collects this thread's guards while it lives.
class GuardLog {
 public:
  GuardLog();
  GuardLog(const GuardLog&) = delete;
  GuardLog& operator=(const GuardLog&) = delete;
  ~GuardLog();

  std::vector<Guard> guards;
  /// If set, it gets each guard in place of the list, and may throw.
  std::function<void(const Guard&)> listener;

 private:
  GuardLog* outer_;
};

bool is_logging_guards();

}  // namespace sampan
