#include <algorithm>

#include "core/geometry.h"
#include "distributed/exchange.h"
#include "runtime/device/platform.h"
#include "schema/copy.h"

namespace sampan::distributed {
namespace {

/// The same elements in storage that is never owed, so that any thread can use them.
Tensor stand_in(const Tensor& tensor) {
  Storage& storage = *tensor.storage();
  auto impl = Ref<TensorImpl>::make(Storage::borrow(storage.mutable_data(), storage.nbytes(), {}),
                                    Layout(tensor.layout()), tensor.device());
  impl->is_conj = tensor.is_conj();
  impl->is_neg = tensor.is_neg();
  return Tensor(std::move(impl));
}

/// By the kernel itself, since no layer of the spine may see it.
void copy_values(const Tensor& to, const Tensor& from) {
  if (to.count() == 0) return;
  const Op& write = op::RawWrite::op;
  const Tensor operands[] = {to, from};
  write.kernels[static_cast<size_t>(to.device().type)].run({write, operands, {}}, {});
}

int64_t count_of(Span<Tensor> tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.count();
  return count;
}

/// Calls `f` with each tensor and its place in `flat`, from element `start` on.
template <class F>
void for_each_place(Span<Tensor> tensors, const Tensor& flat, int64_t start, F f) {
  for (const Tensor& tensor : tensors) {
    Layout layout(tensor.shape(), flat.dtype());
    layout.offset = flat.offset() + start;
    f(tensor, flat.alias(std::move(layout)));
    start += tensor.count();
  }
}

/// Whether they follow each other in one storage, as a buffer would hold them.
bool is_flat(Span<Tensor> tensors, DType dtype) {
  SymInt next = tensors[0].offset();
  return std::all_of(tensors.begin(), tensors.end(), [&](const Tensor& t) {
    return t.is_contiguous() && !t.is_conj() && !t.is_neg() && t.dtype() == dtype &&
           t.storage() == tensors[0].storage() &&
           t.offset() == std::exchange(next, next + t.numel());
  });
}

Tensor run_from(const Tensor& first, int64_t count) {
  return first.alias({SymInt(count), SymInt(1), first.dtype(), first.offset()});
}

bool is_same(const Tensor& a, const Tensor& b) { return a.is(b); }

}  // namespace

Device Exchange::device() const {
  return kind == Kind::Barrier ? kCpu : (inputs.empty() ? outputs : inputs)[0].device();
}

DType Exchange::wire_dtype(bool widens_halves) const {
  if (kind == Kind::Barrier) return DType::UInt8;
  const DType dtype = (inputs.empty() ? outputs : inputs)[0].dtype();
  if (!reduces()) return dtype;
  return dtype < DType::Int32 ? DType::Int32 : widens_halves ? compute_dtype(dtype) : dtype;
}

Buffers::Buffers(const Exchange& exchange, int rank, DType dtype)
    : sent_count(count_of(exchange.inputs)),
      received_count(count_of(exchange.outputs)),
      outputs_(exchange.outputs),
      device_(exchange.device()),
      dtype_(dtype) {
  const Span<Tensor> inputs = exchange.inputs;
  const Span<Tensor> outputs = exchange.outputs;
  for (const Tensor& input : inputs) input.storage()->data();
  const auto pack = [&](const Tensor& flat, int64_t start) {
    for_each_place(inputs, flat, start,
                   [](const Tensor& input, const Tensor& place) { copy_values(place, input); });
  };
  const bool in_place = std::ranges::equal(inputs, outputs, is_same);
  const bool is_shared = !in_place && std::ranges::any_of(inputs, [&](const Tensor& input) {
    return std::ranges::any_of(
        outputs, [&](const Tensor& output) { return input.storage() == output.storage(); });
  });

  if (received_count > 0) {
    for (const Tensor& output : outputs) targets_.push_back(stand_in(output));
    if (!is_shared && is_flat(outputs, dtype)) {
      flat_ = run_from(std::exchange(targets_, {})[0], received_count);
    } else {
      flat_ = Tensor::allocate({SymInt(received_count), dtype}, device_);
    }
    received = flat_.mutable_data<std::byte>();
  }
  if (sent_count == 0) return;
  if (exchange.kind <= Kind::AllGather && received_count > 0) {
    const int64_t start = exchange.kind == Kind::AllGather ? rank * sent_count : 0;
    if (!in_place || !targets_.empty()) pack(flat_, start);
    sent = received + start * itemsize(dtype);
  } else if (!exchange.is_functional && !in_place && is_flat(inputs, dtype)) {
    source_ = run_from(inputs[0], sent_count);
  } else {
    source_ = Tensor::allocate({SymInt(sent_count), dtype}, device_);
    pack(source_, 0);
  }
  if (source_.defined()) sent = source_.data<std::byte>();
}

void Buffers::move_to_host() {
  if (!is_accelerator(device_)) return;
  const std::byte* const remote = sent;
  std::byte* place = nullptr;
  if (received != nullptr) {
    flat_on_host_ = Tensor::allocate({SymInt(received_count), dtype_});
    auto* const local = flat_on_host_.mutable_data<std::byte>();
    if (remote != nullptr && !source_.defined()) place = local + (remote - received);
    received = local;
  }
  if (remote == nullptr) return;
  const Tensor source = std::move(source_);
  if (place == nullptr) {
    source_ = Tensor::allocate({SymInt(sent_count), dtype_});
    place = source_.mutable_data<std::byte>();
  }
  accel::runtime_of(device_).current_stream().download(place, remote,
                                                       sent_count * itemsize(dtype_));
  sent = place;
}

void Buffers::loop_back() const {
  if (source_.defined()) copy_values(flat_, source_);
}

void Buffers::deliver() const {
  accel::Stream* const stream =
      is_accelerator(device_) ? &accel::runtime_of(device_).current_stream() : nullptr;
  if (flat_on_host_.defined()) {
    stream->upload(flat_.mutable_data(), received, received_count * itemsize(dtype_));
  }
  for_each_place(targets_, flat_, 0, copy_values);
  // The outputs may be used on any stream, and the buffers belong to the one that made them.
  if (stream != nullptr && (flat_on_host_.defined() || !targets_.empty())) stream->synchronize();
  // What was derived from them while they were being written is out of date.
  for (const Tensor& output : outputs_) output.storage()->writes.bump();
}

}  // namespace sampan::distributed
