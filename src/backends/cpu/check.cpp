#include "schema/check.h"

#include "backends/cpu/kernel.h"
#include "core/check.h"

namespace sampan::cpu {
namespace {

void run(const op::RawInRange& a, Outputs out) {
  visit_dtype(a.input.dtype(), [&]<class T>(std::type_identity<T>) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    const Wide low = a.low.to<Wide>();
    const Wide high = a.high.to<Wide>();
    const T* from = a.input.data<T>();
    T* to = out[0].mutable_data<T>();
    for (int64_t i = 0, n = a.input.count(); i < n; ++i) {
      to[i] = from[i];
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 holds numbers
      const auto value = static_cast<Wide>(from[i]);
      if (value >= low && value <= high) continue;
      detail::raise(std::is_integral_v<T> ? ErrorKind::IndexError : ErrorKind::RuntimeError,
                    text("{} must be from {} to {}, but one is {}", a.what, low, high, value));
    }
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawInRange, run);

}  // namespace sampan::cpu
