#include "backends/gpu/loop.h"

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "backends/accelerator/dispatch.h"
#include "backends/gpu/formula.h"
#include "backends/gpu/kernel.h"
#include "backends/gpu/texts.h"
#include "core/check.h"

namespace sampan::gpu {
namespace {

/// Keeps a loop's arguments within the kilobyte that every OpenCL device takes, at usual ranks.
constexpr uint32_t kMostOperations = 24;

/// One copy of each text for ever, since a kernel is known by the addresses of its names.
const std::string& interned(std::string text) {
  static auto* const texts = new std::set<std::string>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return *texts->insert(std::move(text)).first;
}

std::string_view type_name(DType dtype) {
  const DType compute = kernel_dtype(dtype);
  return compute == DType::Float32 ? "float" : compute == DType::Float64 ? "double" : "long";
}

/// The files of functions for one compute type, with that type after each function's name.
std::string functions_for(DType compute) {
  std::string files;
  for (const char* file : {"elements", "activation", "pointwise"}) files += kernel_text(file);
  std::set<std::string> names;
  for (size_t at = 0; (at = files.find("\nFUNCTION ", at)) != std::string::npos;) {
    at = files.find('(', at);
    const size_t start = files.rfind(' ', at) + 1;
    names.insert(files.substr(start, at - start));
  }
  std::string source = compute_definitions(compute);
  for (const std::string& name : names)
    source += text("#define {0} {0}_{1}\n", name, type_name(compute));
  source += files;
  for (const std::string& name : names) source += text("#undef {}\n", name);
  return source;
}

/// An expression in the type of `from`, as an element of `to` holds it.
std::string converted(const std::string& value, DType from, DType to) {
  const std::string_view via = type_name(is_floating(to) ? to : from);
  return text("({})rounded_{}({}, ({}){})", type_name(to), via, static_cast<int>(to), via, value);
}

class GpuLoop final : public LoopKernel {
 public:
  explicit GpuLoop(const Loop& loop) : device_(loop.device), arrays_(loop.arrays) {
    for (size_t i = 0; i < arrays_.size(); ++i) names_.push_back(interned(text("x{}", i)).c_str());
    std::string before;
    std::string body;
    std::string after;
    for (size_t i = 0; i < loop.values.size(); ++i) {
      const Loop::Value& value = loop.values[i];
      types_.insert(kernel_dtype(value.dtype));
      body += text("    const {} v{} = {};\n", type_name(value.dtype), i, expression(loop, value));
    }
    for (size_t i = 0; i < arrays_.size(); ++i) {
      const std::string_view type = type_name(arrays_[i].dtype);
      types_.insert(kernel_dtype(arrays_[i].dtype));
      before += text("  {} x{}_[PACK];\n", type, i);
      if (arrays_[i].stored == Loop::kAbsent) {
        before += text("  load_pack_{0}(HERE(x{1}), 0, x{1}_);\n", type, i);
        continue;
      }
      const uint32_t stored = arrays_[i].stored;
      body += text("    x{}_[e] = {};\n", i,
                   converted(text("v{}", stored), loop.values[stored].dtype, arrays_[i].dtype));
      after += text("  store_pack_{0}(HERE(x{1}), 0, x{1}_);\n", type, i);
    }
    std::string source;
    for (const DType type : types_) source += functions_for(type);
    source_ =
        &interned(text("{}KERNEL {{\n  ARGUMENTS;\n  ELEMENTWISE;\n{}  EACH(e) {{\n{}  }}\n{}}}\n",
                       source, before, body, after));
  }

  void run(IntRef extents, Span<LoopArray> arrays, Span<Scalar> numbers) const override {
    SmallVector<Tensor, 8> tensors[2];
    SmallVector<Launch::Named, 16> named;
    size_t guide = 0;
    for (size_t i = 0; i < arrays.size(); ++i) {
      const bool stored = arrays_[i].stored != Loop::kAbsent;
      if (stored) guide = i;
      Layout layout(to_shape(extents), to_shape({arrays[i].steps, extents.size()}),
                    arrays_[i].dtype, arrays[i].offset);
      named.push_back(
          {names_[i], tensors[stored].emplace_back(Ref<TensorImpl>::make(
                          Ref<Storage>::share(arrays[i].storage), std::move(layout), device_))});
    }
    std::swap(named[0], named[guide]);
    Ints bits;
    for (const auto& [index, dtype] : numbers_) {
      const Scalar number = numbers[index];
      bits.push_back(is_floating(dtype) ? std::bit_cast<int64_t>(number.to<double>())
                                        : number.to<int64_t>());
    }
    accel::with_workspace(device_, "a fused loop", tensors[0], tensors[1], [&] {
      Launch launch("", "loop", DType::Float32, extents, named);
      if (!bits.empty()) launch.integers("numbers", bits);
      launch.generated(*source_).run_elementwise();
    });
  }

 private:
  std::string expression(const Loop& loop, const Loop::Value& value) {
    const auto operand = [&](uint32_t index, DType dtype) {
      return text("({})v{}", type_name(dtype), index);
    };
    switch (value.kind) {
      case Loop::Value::Kind::Load:
        return text("x{}_[e]", value.source);
      case Loop::Value::Kind::Number: {
        numbers_.emplace_back(value.source, value.dtype);
        const std::string bits = text("numbers[{}]", numbers_.size() - 1);
        return converted(is_floating(value.dtype) ? "double_of(" + bits + ")" : bits, value.dtype,
                         value.dtype);
      }
      case Loop::Value::Kind::Convert:
        return converted(text("v{}", value.operands[0]), loop.values[value.operands[0]].dtype,
                         value.dtype);
      case Loop::Value::Kind::Apply:
        break;
    }
    types_.insert(kernel_dtype(value.compute));
    const Formula formula = formula_of(*value.op, value.attrs, value.dtype);
    std::string call =
        text("apply_{}({}", type_name(value.compute), static_cast<int64_t>(formula.function));
    for (const uint32_t index : value.operands) call += ", " + operand(index, value.compute);
    for (const size_t i : formula.attrs)
      call += ", " + operand(value.attr_values[i], value.compute);
    for (size_t i = value.operands.size() + formula.attrs.size(); i < 4; ++i) call += ", 0";
    return converted(call + ")", value.compute, value.dtype);
  }

  Device device_;
  std::vector<Loop::Array> arrays_;
  std::vector<const char*> names_;
  /// Which of the numbers it reads, and as what.
  std::vector<std::pair<uint32_t, DType>> numbers_;
  std::set<DType> types_;
  const std::string* source_;
};

}  // namespace

LoopCompiler loop_compiler() noexcept {
  return {has_formula,
          [](const Loop& loop) -> std::unique_ptr<LoopKernel> {
            return std::make_unique<GpuLoop>(loop);
          },
          kMostOperations};
}

}  // namespace sampan::gpu
