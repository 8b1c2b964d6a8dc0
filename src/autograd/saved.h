// What the tape keeps for backward, and the means to keep it some other way.
#pragma once

#include <cstdint>

#include "sampan/op.h"

namespace sampan::autograd {

struct Edge;
class Saved;

/// Stands in for a saved tensor.
class Packed : public RefCounted {
 public:
  /// May run the user's code, so the caller must hold no lock.
  virtual Saved restore() = 0;
};

/// A tensor's values kept for backward, without its history: a node that held its own result, or
/// an input that is later overwritten with a function of it, would keep itself alive.
class Saved {
 public:
  Saved() = default;
  /// Goes through the thread's packer, if it has one.
  explicit Saved(const Tensor& tensor);
  explicit Saved(Ref<Packed> packed) : packed_(std::move(packed)) {}
  /// Holds the tensor itself, whatever the packer.
  static Saved plain(const Tensor& tensor);

  /// A plain one. The other methods need this first where there may have been a packer.
  Saved restored() const { return packed_ ? packed_->restore() : *this; }

  const Tensor& data() const { return data_; }
  bool is_overwritten() const { return data_.defined() && data_.version().get() != version_; }
  /// The tensor, with `history` if there is one. Throws if it has been overwritten.
  Tensor unpack(const Node& owner, const Edge& history) const;

 private:
  Tensor data_;
  uint64_t version_ = 0;
  Ref<Packed> packed_;
};

class Packer;
/// The innermost packer of this thread, or null.
extern constinit thread_local Packer* current_packer;

/// Decides how the tensors that are saved on its thread are kept.
class Packer {
 public:
  explicit Packer(Packer* outer) : outer_(outer) {}
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  virtual ~Packer() = default;

  /// Only the innermost packer is asked.
  virtual Saved pack(Saved plain) = 0;
  /// Every packer sees every call, recorded or not, and then its results.
  virtual void before(const Call& /*call*/) {}
  virtual void after(Span<Tensor> /*outputs*/) {}

  Packer* outer() const { return outer_; }

 private:
  Packer* outer_;
};

}  // namespace sampan::autograd
