// A definition as an Op, which the spine then treats like any primitive.
#include <algorithm>
#include <cctype>
#include <map>
#include <memory>
#include <mutex>

#include "backends/cpu/convert.h"
#include "core/check.h"
#include "runtime/parallel.h"
#include "sampan/extension.h"

namespace sampan {
namespace {

/// Param's masks have a bit for each tensor parameter, and for each result.
constexpr size_t kMostTensors = 16;

struct DefinedOp : Op {
  OperationDefinition definition;
  /// What the parameters' names point into.
  std::vector<std::string> names;
};

const OperationDefinition& definition_in(const Call& call) {
  return static_cast<const DefinedOp&>(call.op).definition;
}

Layouts infer(const Call& call) {
  const OperationDefinition& definition = definition_in(call);
  Layouts layouts = definition.infer(call);
  SAMPAN_CHECK(layouts.size() == definition.results, RuntimeError,
               "its shape rule gave {} results, but it is defined with {}", layouts.size(),
               definition.results);
  return layouts;
}

void run_kernel(const Call& call, Outputs outputs) {
  Tensors inputs = call.inputs;
  for (Tensor& input : inputs) {
    if (input.defined() && !input.is_contiguous()) input = cpu::contiguous_as(input, input.dtype());
  }
  definition_in(call).kernel({call.op, inputs, call.attrs}, outputs);
}

Grads differentiate(const Call& call, const Backward& backward) {
  const auto derivative = definition_in(call).derivative;
  SAMPAN_CHECK(derivative != nullptr, NotImplementedError,
               "{} is defined without a derivative; detach its inputs", call.op.name);
  Grads grads = derivative(call, backward);
  SAMPAN_CHECK(grads.size() <= call.inputs.size(), RuntimeError,
               "the derivative of {} gave {} gradients for {} tensors", call.op.name, grads.size(),
               call.inputs.size());
  return grads;
}

bool is_word(std::string_view word) {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
         std::ranges::all_of(word, fits);
}

void check_params(Span<Param> params) {
  size_t tensors = 0;
  bool after_list = false;
  bool after_keyword = false;
  for (const Param& param : params) {
    SAMPAN_CHECK(is_word(param.name) && std::ranges::count(params, param.name, &Param::name) == 1,
                 ValueError, "each parameter needs a name of its own, but one is \"{}\"",
                 param.name);
    SAMPAN_CHECK(!param.mutated, ValueError, "it cannot write to its argument {}", param.name);
    SAMPAN_CHECK(param.keyword_only || !after_keyword, ValueError,
                 "{} follows a keyword-only parameter, and so must be one", param.name);
    after_keyword = param.keyword_only;
    if (!param.is_tensor()) continue;
    SAMPAN_CHECK(!after_list, ValueError, "the tensor {} follows a list of tensors", param.name);
    after_list = param.type == Param::Type::Tensors;
    ++tensors;
  }
  SAMPAN_CHECK(tensors <= kMostTensors, ValueError, "it has {} tensor parameters, but may have {}",
               tensors, kMostTensors);
}

void check(const OperationDefinition& definition) {
  const std::string_view name = definition.name;
  const size_t dot = name.find('.');
  SAMPAN_CHECK(dot != name.npos && is_word(name.substr(0, dot)) && is_word(name.substr(dot + 1)),
               ValueError, "its name must have the form library.operation");
  SAMPAN_CHECK(definition.infer != nullptr && definition.kernel != nullptr, ValueError,
               "it needs both infer and kernel");
  SAMPAN_CHECK(definition.results >= 1 && definition.results <= kMostTensors, ValueError,
               "it has {} results, but may have from 1 to {}", definition.results, kMostTensors);
  check_params(definition.params);
}

std::unique_ptr<DefinedOp> as_op(OperationDefinition given) {
  auto op = std::make_unique<DefinedOp>();
  OperationDefinition& definition = op->definition = std::move(given);
  const bool saves = definition.derivative != nullptr;
  op->names.reserve(definition.params.size());
  for (Param& param : definition.params) {
    param.name = op->names.emplace_back(param.name);
    param.differentiable = param.is_tensor();
    param.reads_inputs = saves && definition.saves_inputs ? UINT16_MAX : 0;
    param.reads_results = saves && definition.saves_results ? UINT16_MAX : 0;
  }
  op->name = definition.name;
  op->params = definition.params;
  op->infer = infer;
  op->derivative = differentiate;
  op->checks_values = definition.checks_values;
  op->kernels[static_cast<size_t>(DeviceType::Cpu)].run = run_kernel;
  return op;
}

struct Registry {
  std::mutex mutex;
  std::map<std::string_view, std::unique_ptr<DefinedOp>> operations;
};

Registry& registry() {
  // Never destroyed: tapes and compiled plans point to the operations.
  static auto& all = *new Registry;
  return all;
}

const DefinedOp& find(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().operations.find(name);
  SAMPAN_CHECK(found != registry().operations.end(), ValueError, "no operation {} has been defined",
               name);
  return *found->second;
}

}  // namespace

const Op& define_operation(OperationDefinition definition) {
  const std::string name = definition.name;
  try {
    check(definition);
    std::unique_ptr<DefinedOp> op = as_op(std::move(definition));
    const std::string_view key = op->name;
    const std::lock_guard lock(registry().mutex);
    const auto [place, is_new] = registry().operations.try_emplace(key, std::move(op));
    SAMPAN_CHECK(is_new, ValueError, "it is defined already");
    return *place->second;
  } catch (Error& error) {
    error.blame(text("cannot define \"{}\"", name));
    throw;
  }
}

const Op& defined_operation(std::string_view name) { return find(name); }

const OperationDefinition& definition_of(std::string_view name) { return find(name).definition; }

std::vector<std::string> defined_operation_names() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> names;
  names.reserve(registry().operations.size());
  for (const auto& [name, op] : registry().operations) names.emplace_back(name);
  return names;
}

void for_ranges(int64_t count, int64_t grain,
                const std::function<void(int64_t begin, int64_t end)>& body) {
  parallel_for(count, std::max<int64_t>(grain, 1), body);
}

}  // namespace sampan
