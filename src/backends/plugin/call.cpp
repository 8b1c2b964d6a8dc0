#include "backends/plugin/call.h"

#include <cstring>

namespace sampan::plugin {
namespace {

SampanAttribute describe_attribute(const Attr& attr) {
  SampanAttribute described{};
  attr.visit([&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Scalar>) {
      described.kind = value.is_complex()    ? SAMPAN_COMPLEX
                       : value.is_floating() ? SAMPAN_REAL
                                             : SAMPAN_INTEGER;
      if (described.kind == SAMPAN_INTEGER) described.integer = value.template to<int64_t>();
      described.real = value.to_complex().real;
      described.imaginary = value.to_complex().imag;
    } else if constexpr (std::is_same_v<T, Shape>) {
      described.kind = SAMPAN_INTEGERS;
      described.integers = concrete(value).data();
      described.length = value.size();
    } else if constexpr (std::is_same_v<T, std::string>) {
      described.kind = SAMPAN_STRING;
      described.string = value.c_str();
      described.length = value.size();
    }
  });
  return described;
}

}  // namespace

Description::Description(const Call& call, Device device, const Outputs* outputs)
    : held_(call.inputs.size() + (outputs != nullptr ? outputs->size() : 0)),
      attrs_(call.attrs.begin(), call.attrs.end()) {
  size_t slot = 0;
  for (const Tensor& input : call.inputs) {
    inputs_.push_back(describe(input, device, outputs != nullptr, slot++));
  }
  for (const Tensor& output : outputs != nullptr ? *outputs : Outputs()) {
    outputs_.push_back(describe(output, device, true, slot++));
  }
  for (const Attr& attr : attrs_) attributes_.push_back(describe_attribute(attr));
}

SampanTensor Description::describe(const Tensor& tensor, Device device, bool with_address,
                                   size_t slot) {
  SampanTensor described{};
  const bool on_host = tensor.defined() && tensor.device() == kCpu && tensor.dim() == 0;
  // A tensor on another device is there only for its shape, which the outputs have too.
  if (!tensor.defined() || (tensor.device() != device && !on_host)) {
    described.flags = SAMPAN_ABSENT;
    return described;
  }
  Held& held = held_[slot];
  held.sizes.assign(tensor.extents().begin(), tensor.extents().end());
  held.strides.assign(tensor.steps().begin(), tensor.steps().end());
  described.dtype = static_cast<SampanDType>(tensor.dtype());
  described.rank = static_cast<int32_t>(tensor.dim());
  described.sizes = held.sizes.data();
  described.strides = held.strides.data();
  described.flags = on_host ? SAMPAN_ON_HOST : 0;
  if (with_address) {
    described.data = const_cast<void*>(tensor.data());
    if (on_host) described.data = std::memcpy(&held.value, tensor.data(), itemsize(tensor.dtype()));
  }
  return described;
}

SampanCall Description::view() const {
  SampanCall call{};
  call.struct_size = sizeof(call);
  call.inputs = inputs_.data();
  call.input_count = inputs_.size();
  call.attributes = attributes_.data();
  call.attribute_count = attributes_.size();
  call.outputs = outputs_.data();
  call.output_count = outputs_.size();
  return call;
}

}  // namespace sampan::plugin
