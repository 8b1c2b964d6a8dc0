#include "sampan/generator.h"

#include <cstring>
#include <random>

#include "core/backend.h"

namespace sampan {

Generator::Generator(uint64_t seed) : state_(Ref<State>::make()) { manual_seed(seed); }

Generator::State& Generator::resolve() const {
  if (state_) return *state_;
  // Unseeded programs differ from run to run. Never destroyed: other threads may outlive main.
  static const Generator* const fallback = [] {
    std::random_device entropy;
    return new Generator((uint64_t{entropy()} << 31U) ^ entropy());
  }();
  return *fallback->state_;
}

Generator::Key Generator::state() const { return {resolve().seed, resolve().stream}; }

void Generator::set_state(Key key) const {
  resolve().seed = key.seed;
  resolve().stream = key.stream;
}

Generator::Key Generator::next_key() const { return {resolve().seed, resolve().stream++}; }

bool is_default(const Generator& generator) {
  const Generator usual;
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a generator is one pointer
  return std::memcmp(&generator, &usual, sizeof(Generator)) == 0;
}

}  // namespace sampan
