#include "backends/cpu/pointwise/program.h"

#include <algorithm>

namespace sampan::cpu {
namespace {

constexpr uint32_t kAbsent = Loop::kAbsent;

class Lowering : public TileProgram {
 public:
  explicit Lowering(const Loop& loop) : loop_(loop), forms_(loop.values.size()) {
    for (uint32_t value = 0; value < loop.values.size(); ++value) lower(value);
    add_stores();
    assign_buffers();
    find_chains();
  }

 private:
  uint32_t emit(const Step& step) {
    steps.push_back(step);
    return static_cast<uint32_t>(steps.size() - 1);
  }

  /// The step that gives the value as `dtype`.
  uint32_t form(uint32_t value, DType dtype) {
    const Loop::Value& v = loop_.values[value];
    auto& known = forms_[value];
    if (known.empty() && v.kind == Loop::Value::Kind::Load) {
      known.push_back(emit({.kind = Step::Kind::Load, .dtype = v.dtype, .place = v.source}));
    }
    for (const uint32_t step : known) {
      if (steps[step].dtype == dtype) return step;
    }
    known.push_back(v.kind == Loop::Value::Kind::Number
                        ? emit({.kind = Step::Kind::Number, .dtype = dtype, .place = v.source})
                        : converted(known[0], dtype));
    return known.back();
  }

  uint32_t converted(uint32_t step, DType dtype) {
    return emit({.kind = Step::Kind::Convert, .dtype = dtype, .arity = 1, .in = {step}});
  }

  void lower(uint32_t value) {
    const Loop::Value& v = loop_.values[value];
    if (v.kind == Loop::Value::Kind::Convert) {
      // A load points into an array, which a store may overwrite.
      const uint32_t step = form(v.operands[0], v.dtype);
      forms_[value].push_back(steps[step].kind == Step::Kind::Load ? converted(step, v.dtype)
                                                                   : step);
    }
    if (v.kind != Loop::Value::Kind::Apply) return;
    const Tensors absent(v.operands.size());
    const Tiles& tiles = tiles_of({*v.op, absent, v.attrs});
    const TypedTile tile = tile_for(tiles, v.compute);
    const DType dtype = tile.dtype;
    Step step{.kind = Step::Kind::Apply,
              .dtype = dtype,
              .arity = static_cast<uint8_t>(tiles.arity),
              .function = tile.function,
              .link = dtype == DType::Float32 ? link_for(*v.op, tiles.arity) : std::nullopt};
    for (size_t k = 0; k < tiles.arity; ++k) {
      const size_t tensors = v.operands.size();
      step.in[k] = form(k < tensors ? v.operands[k] : v.attr_values[k - tensors], dtype);
    }
    const uint32_t result = emit(step);
    const bool exact = dtype == v.dtype || (v.dtype == DType::Bool && is_floating(dtype));
    forms_[value].push_back(exact ? result : converted(result, v.dtype));
    cost += 1.0 / static_cast<double>(tiles.grain);
  }

  std::vector<uint32_t> last_uses() const {
    std::vector<uint32_t> last(steps.size());
    for (uint32_t i = 0; i < steps.size(); ++i) {
      last[i] = i;
      for (size_t k = 0; k < steps[i].arity; ++k) last[steps[i].in[k]] = i;
    }
    return last;
  }

  /// A result goes straight into its array, unless that still holds something to be read.
  void add_stores() {
    std::vector<std::pair<uint32_t, uint32_t>> results;
    for (uint32_t a = 0; a < loop_.arrays.size(); ++a) {
      const Loop::Array& array = loop_.arrays[a];
      if (array.stored != kAbsent) results.emplace_back(a, form(array.stored, array.dtype));
    }
    const std::vector<uint32_t> last = last_uses();
    std::vector<uint32_t> busy_until(loop_.arrays.size());
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (steps[i].kind != Step::Kind::Load) continue;
      uint32_t& until = busy_until[loop_.arrays[steps[i].place].memory];
      until = std::max(until, last[i]);
    }
    std::vector<SmallVector<Step, 1>> after(steps.size());
    for (const auto& [array, result] : results) {
      Step& step = steps[result];
      const uint32_t busy = busy_until[loop_.arrays[array].memory];
      const bool free = step.kind == Step::Kind::Apply ? busy <= result : busy < result;
      if (free && step.place == kAbsent) step.place = array;
      after[std::max(busy, result)].push_back({Step::Kind::Store, step.dtype, 1, {result}, array});
    }
    std::vector<Step> merged;
    std::vector<uint32_t> moved(steps.size());
    const auto append = [&](Step step) {
      for (size_t k = 0; k < step.arity; ++k) step.in[k] = moved[step.in[k]];
      merged.push_back(step);
    };
    // Operands go first, and stores wait, so that neither breaks a chain.
    const auto move = [&](uint32_t i) {
      moved[i] = static_cast<uint32_t>(merged.size());
      append(steps[i]);
    };
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (steps[i].arity == 0) move(i);
    }
    std::vector<Step> stores;
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (steps[i].arity > 0) {
        if (!steps[i].link || !merged.back().link) {
          std::ranges::for_each(std::exchange(stores, {}), append);
        }
        move(i);
      }
      stores.insert(stores.end(), after[i].begin(), after[i].end());
    }
    std::ranges::for_each(stores, append);
    steps = std::move(merged);
  }

  void find_chains() {
    const std::vector<uint32_t> last = last_uses();
    for (uint32_t first = 0, end = 0; first < steps.size(); first = std::max(end, first + 1)) {
      for (end = first; end < steps.size() && steps[end].link;) ++end;
      if (end < first + 2) continue;
      steps[first].chain = static_cast<uint32_t>(chains.size());
      auto& links = chains.emplace_back(Chain{end - first, {}}).links;
      for (uint32_t i = first; i < end; ++i) {
        const uint32_t left = steps[i].in[0];
        const uint32_t right = steps[i].in[steps[i].arity - 1];
        const uint32_t held = i > first ? i - 1 : kAbsent;
        if (left != held && right == held) {
          links.emplace_back(mirrored(*steps[i].link), left);
        } else {
          if (left != held) links.emplace_back(Link::Kind::Load, left);
          links.emplace_back(*steps[i].link, right);
        }
        const auto is_square = [](const Step& s) { return s.arity == 2 && s.in[0] == s.in[1]; };
        if (last[i] > i + 1 || i + 1 == end || is_square(steps[i + 1])) {
          links.emplace_back(Link::Kind::Store, i);
        }
      }
    }
  }

  /// Loads keep theirs, since what they gather can serve the next tile too.
  void assign_buffers() {
    std::vector<uint32_t> last = last_uses();
    std::vector<uint32_t> spare;
    const auto is_result = [](const Step& step) {
      return step.kind == Step::Kind::Convert || step.kind == Step::Kind::Apply;
    };
    for (uint32_t i = 0; i < steps.size(); ++i) {
      Step& step = steps[i];
      if (is_result(step) && !spare.empty()) {
        step.buffer = spare.back();
        spare.pop_back();
      } else if (is_result(step) || step.kind == Step::Kind::Load) {
        step.buffer = buffer_count++;
      }
      for (size_t k = 0; k < step.arity; ++k) {
        if (last[step.in[k]] != i || !is_result(steps[step.in[k]])) continue;
        spare.push_back(steps[step.in[k]].buffer);
        last[step.in[k]] = kAbsent;
      }
    }
  }

  const Loop& loop_;
  /// For each value, the steps that hold it. The first is the one to convert from.
  std::vector<SmallVector<uint32_t, 2>> forms_;
};

}  // namespace

TileProgram lower_loop(const Loop& loop) {
  Lowering lowered(loop);
  return std::move<TileProgram&>(lowered);
}

}  // namespace sampan::cpu
