// What the recorder writes down. It is cheap to make and to compare, since every compiled call
// makes one, and it becomes a Graph only when no plan has the same words.
#pragma once

#include <cstdint>
#include <vector>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace sampan::graph {

struct Settings {
  int64_t memory_budget;
  bool primitives_only;
};

class Trace {
 public:
  Trace() { clear(); }
  void clear();

  /// `slot_of` numbers the storages.
  void add_call(const Call& call, Outputs outputs, Device device,
                FunctionRef<uint32_t(Storage&)> slot_of);
  /// After the calls, for each storage in the order of their numbers.
  void add_slot(int64_t bytes, Device device, bool is_input, Fate fate);
  /// After the slots.
  void end(Settings settings);

  size_t calls() const { return calls_; }
  /// Everything that a plan may depend on. Real numbers and operands that are numbers appear only
  /// as positions in numbers(), so a new learning rate is the same trace.
  Span<int64_t> words() const { return {words_.data(), size_}; }
  /// Equal words have equal digests.
  uint64_t digest() const { return digest_ + size_; }
  const std::vector<Scalar>& numbers() const { return numbers_; }
  Settings settings() const { return {words_[size_ - 2], words_[size_ - 1] != 0}; }

  Graph graph() const;

 private:
  /// Room for `count` more words.
  int64_t* extend(size_t count);
  void add_operand(const Tensor& tensor, FunctionRef<uint32_t(Storage&)> slot_of);
  void add_attr(const Attr& attr);
  int64_t number_word(Scalar value);

  std::vector<int64_t> words_;
  size_t size_ = 0;
  size_t calls_ = 0;
  size_t slots_ = 0;
  uint64_t digest_ = 0;
  std::vector<Scalar> numbers_;
};

}  // namespace sampan::graph
