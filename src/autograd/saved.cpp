#include "autograd/saved.h"

#include <utility>

#include "autograd/node.h"
#include "core/check.h"

namespace sampan::autograd {

constinit thread_local Packer* current_packer = nullptr;

Saved::Saved(const Tensor& tensor) : Saved(plain(tensor)) {
  // A wrapper means nothing outside its transform; the tape below it packs what it stands for.
  if (current_packer == nullptr || tensor.is_number() || tensor.impl().wrapping) return;
  *this = current_packer->pack(std::move(*this));
}

Saved Saved::plain(const Tensor& tensor) {
  Saved saved;
  saved.data_ = tensor.is_number() ? tensor : tensor.alias(tensor.layout());
  if (tensor.storage()->is_owed()) {
    saved.data_.impl().is_taped = true;
    tensor.storage()->taped.fetch_add(1, std::memory_order_relaxed);
  }
  saved.version_ = tensor.version().get();
  return saved;
}

Tensor Saved::unpack(const Node& owner, const Edge& history) const {
  SAMPAN_CHECK(!is_overwritten(), RuntimeError,
               "backward: a {} tensor of shape {} that {} needs has been modified by an inplace "
               "operation (it is at version {}, and was saved at {}); write to a clone of it, or "
               "use the out-of-place operation",
               data_.dtype(), data_.shape(), owner.name(), data_.version().get(), version_);
  return history.node && data_.defined() ? with_history(data_, history) : data_;
}

}  // namespace sampan::autograd
