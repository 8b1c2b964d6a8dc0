#include "graph/trace.h"

#include <bit>
#include <cstring>
#include <string>

#include "core/spine.h"
#include "schema/copy.h"
#include "schema/creation.h"

namespace sampan::graph {
namespace {

enum class Tag : uint8_t { None, Tensor, Number, Integer, Bool, Device, Sizes, Text };

/// The first word of an operand or an attribute.
struct Head {
  Tag tag;
  DType dtype = DType::Bool;
  uint8_t rank = 0;
  /// Conj, then neg.
  uint8_t bits = 0;
  uint32_t index = 0;
};

struct CallHead {
  uint32_t inputs;
  uint8_t outputs;
  uint8_t attrs;
  Device device;
};

struct SlotHead {
  Device device;
  bool is_input;
  Fate fate;
  uint32_t padding = 0;
};

template <class T>
int64_t word(T head) {
  return std::bit_cast<int64_t>(head);
}

/// Kernels and passes tell these apart from other numbers, so they have fixed positions.
constexpr Scalar kSpecialNumbers[] = {0.0, 1.0, 0, 1};

bool same_number(Scalar a, Scalar b) {
  if (a.dtype() != b.dtype() || a.is_complex()) return false;
  return a.is_floating() ? word(a.to<double>()) == word(b.to<double>())
                         : a.to<int64_t>() == b.to<int64_t>();
}

class Reader {
 public:
  Reader(Span<int64_t> words, size_t slots, const std::vector<Scalar>& numbers)
      : next_(words.data()) {
    graph_.numbers = numbers;
    graph_.recorded_numbers = static_cast<uint32_t>(numbers.size());
    const int64_t* table = words.end() - 2 - 2 * slots;
    for (uint32_t slot = 0; slot < slots; ++slot, table += 2) {
      const auto head = std::bit_cast<SlotHead>(table[1]);
      graph_.buffers.push_back({table[0], head.device, head.fate, head.is_input ? slot : kNone,
                                head.is_input ? kNone : slot});
      current_.push_back(slot);
    }
    written_.resize(slots);
  }

  Graph read(size_t calls) {
    graph_.nodes.reserve(calls);
    while (calls-- > 0) graph_.nodes.push_back(read_call());
    return std::move(graph_);
  }

 private:
  IntRef take(size_t count) { return {std::exchange(next_, next_ + count), count}; }

  /// Its buffer is still the slot.
  View read_operand() {
    const auto head = std::bit_cast<Head>(*next_++);
    if (head.tag == Tag::None) return {};
    if (head.tag == Tag::Number) return graph_.number(head.index);
    const int64_t offset = *next_++;
    const Shape shape = to_shape(take(head.rank));
    return {head.index, kNone, Layout(shape, to_shape(take(head.rank)), head.dtype, offset),
            (head.bits & 1U) != 0, (head.bits & 2U) != 0};
  }

  void read_attr(Node& node) {
    const auto head = std::bit_cast<Head>(*next_++);
    node.attr_numbers.push_back(head.tag == Tag::Number ? head.index : kNone);
    Attr& attr = node.attrs.emplace_back();
    if (head.tag == Tag::Number) attr = graph_.numbers[head.index];
    if (head.tag == Tag::Integer) attr = *next_++;
    if (head.tag == Tag::Bool) attr = head.index != 0;
    if (head.tag == Tag::Device) attr = std::bit_cast<Device>(static_cast<uint16_t>(head.index));
    if (head.tag == Tag::Sizes) attr = take(head.index);
    if (head.tag == Tag::Text) {
      const auto* letters = reinterpret_cast<const char*>(take((head.index + 7) / 8).data());
      attr = std::string_view(letters, head.index);
    }
  }

  Node read_call() {
    Node node{std::bit_cast<const Op*>(*next_++)};
    const auto head = std::bit_cast<CallHead>(*next_++);
    node.device = head.device;
    node.inputs.reserve(head.inputs);
    for (size_t i = 0; i < head.inputs; ++i) node.inputs.push_back(read_operand());
    for (size_t i = 0; i < head.outputs; ++i) node.outputs.push_back(read_operand());
    for (size_t i = 0; i < head.attrs; ++i) read_attr(node);
    if (node.op->mutates) {
      for_each_input(*node.op, head.inputs, [&](size_t i, const Param& param, uint16_t) {
        if (param.mutated && node.inputs[i].defined()) node.outputs.push_back(node.inputs[i]);
      });
    }
    normalize(node);
    for (View& view : node.inputs) {
      if (view.is_tensor()) view.buffer = current_[view.buffer];
    }
    for (View& view : node.outputs) {
      if (view.is_tensor()) view.buffer = written_buffer(node, view);
    }
    return node;
  }

  void normalize(Node& node) {
    if (node.is<op::RawEmpty>()) node.inputs[0] = {};
    if (node.is<op::RawFull>() && !is_bits(node.outputs[0].dtype())) {
      constexpr size_t kValue = 2;
      uint32_t number = node.attr_number(kValue);
      if (number == kNone) number = graph_.constant(node.attrs[kValue].as<Scalar>());
      node = copy_node(node.outputs[0], graph_.number(number), node.device);
    } else if (node.is<op::RawCopy>() || node.is_copy()) {
      node = copy_node(node.outputs[0], node.inputs.back(), node.device);
    }
  }

  /// Overwriting all of a storage gives it a new buffer, which takes the mutation out of the graph.
  uint32_t written_buffer(const Node& node, View view) {
    const uint32_t slot = view.buffer;
    view.buffer = current_[slot];
    const Buffer old = graph_.buffers[view.buffer];
    const bool replaceable = old.is_input() ? old.fate == Fate::Dead : written_[slot];
    written_[slot] = true;
    if (!replaceable || !node.is_pointwise() || !graph_.is_whole(view)) return view.buffer;
    graph_.buffers[view.buffer].fate = Fate::Dead;
    graph_.buffers[view.buffer].target = kNone;
    graph_.buffers.push_back({old.bytes, old.device, old.fate, kNone, old.target});
    return current_[slot] = static_cast<uint32_t>(graph_.buffers.size() - 1);
  }

  const int64_t* next_;
  Graph graph_;
  /// By slot.
  std::vector<uint32_t> current_;
  std::vector<bool> written_;
};

}  // namespace

void Trace::clear() {
  size_ = calls_ = slots_ = 0;
  digest_ = 0;
  numbers_.assign(std::begin(kSpecialNumbers), std::end(kSpecialNumbers));
}

int64_t* Trace::extend(size_t count) {
  if (size_ + count > words_.size()) words_.resize(2 * (size_ + count));
  return words_.data() + std::exchange(size_, size_ + count);
}

int64_t Trace::number_word(Scalar value) {
  // Equal numbers that are near each other share a position, so that passes see them as equal.
  constexpr size_t kRecent = 12;
  constexpr size_t kSpecial = std::size(kSpecialNumbers);
  const size_t count = numbers_.size();
  const size_t oldest = std::max(count, kSpecial + kRecent) - kRecent;
  const auto position = [&] {
    for (size_t i = count; i-- > oldest;) {
      if (same_number(numbers_[i], value)) return i;
    }
    for (size_t i = 0; i < kSpecial; ++i) {
      if (same_number(numbers_[i], value)) return i;
    }
    numbers_.push_back(value);
    return count;
  };
  return word(
      Head{.tag = Tag::Number, .dtype = value.dtype(), .index = static_cast<uint32_t>(position())});
}

void Trace::add_operand(const Tensor& tensor, FunctionRef<uint32_t(Storage&)> slot_of) {
  if (!tensor.defined()) {
    *extend(1) = word(Head{Tag::None});
  } else if (tensor.is_number()) {
    const bool real = tensor.dtype() == DType::Float64;
    *extend(1) = number_word(real ? Scalar(*tensor.data<double>()) : tensor.item());
  } else {
    const size_t rank = tensor.shape().size();
    const auto bits = static_cast<uint8_t>((tensor.is_conj() ? 1 : 0) | (tensor.is_neg() ? 2 : 0));
    int64_t* words = extend(2 + 2 * rank);
    words[0] = word(Head{Tag::Tensor, tensor.dtype(), static_cast<uint8_t>(rank), bits,
                         slot_of(*tensor.storage())});
    words[1] = tensor.offset().value();
    for (size_t d = 0; d < rank; ++d) {
      words[2 + d] = tensor.extents()[d];
      words[2 + rank + d] = tensor.steps()[d];
    }
  }
}

void Trace::add_attr(const Attr& attr) {
  const auto add = [&](Tag tag, size_t index, const void* bytes = nullptr, size_t size = 0) {
    int64_t* words = extend(1 + (size + 7) / 8);
    words[(size + 7) / 8] = 0;
    words[0] = word(Head{.tag = tag, .index = static_cast<uint32_t>(index)});
    if (size > 0) std::memcpy(words + 1, bytes, size);
  };
  attr.visit([&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Scalar>) {
      if (value.dtype() == DType::Bool) return add(Tag::Bool, value.template to<bool>());
      if (value.dtype() != DType::Int64) return void(*extend(1) = number_word(value));
      const auto integer = value.template to<int64_t>();
      add(Tag::Integer, 0, &integer, sizeof(integer));
    } else if constexpr (std::is_same_v<T, Device>) {
      add(Tag::Device, std::bit_cast<uint16_t>(value));
    } else if constexpr (std::is_same_v<T, Shape>) {
      add(Tag::Sizes, value.size(), value.data(), value.size() * sizeof(int64_t));
    } else if constexpr (std::is_same_v<T, std::string>) {
      add(Tag::Text, value.size(), value.data(), value.size());
    } else {
      add(Tag::None, 0);
    }
  });
}

void Trace::add_call(const Call& call, Outputs outputs, Device device,
                     FunctionRef<uint32_t(Storage&)> slot_of) {
  int64_t* words = extend(2);
  words[0] = word(&call.op);
  words[1] =
      word(CallHead{static_cast<uint32_t>(call.inputs.size()), static_cast<uint8_t>(outputs.size()),
                    static_cast<uint8_t>(call.attrs.size()), device});
  digest_ = std::rotl(digest_, 7) ^ static_cast<uint64_t>(words[0]);
  for (const Tensor& input : call.inputs) add_operand(input, slot_of);
  for (const Tensor& output : outputs) add_operand(output, slot_of);
  for (const Attr& attr : call.attrs) add_attr(attr);
  ++calls_;
}

void Trace::add_slot(int64_t bytes, Device device, bool is_input, Fate fate) {
  int64_t* words = extend(2);
  words[0] = bytes;
  words[1] = word(SlotHead{device, is_input, fate});
  digest_ = std::rotl(digest_, 7) + static_cast<uint64_t>(bytes);
  ++slots_;
}

void Trace::end(Settings settings) {
  *extend(1) = settings.memory_budget;
  *extend(1) = settings.primitives_only ? 1 : 0;
}

Graph Trace::graph() const { return Reader(words(), slots_, numbers_).read(calls_); }

}  // namespace sampan::graph
