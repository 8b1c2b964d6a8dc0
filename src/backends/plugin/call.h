#pragma once

#include <vector>

#include "sampan/op.h"
#include "sampan/plugin.h"

namespace sampan::plugin {

/// A call in the terms of the C interface. It owns all that it points to but device memory, so it
/// can outlive the tensors, as it does in a graph.
class Description {
 public:
  /// Without outputs it has no addresses either, and asks for no tensor's bytes.
  Description(const Call& call, Device device, const Outputs* outputs = nullptr);
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  SampanCall view() const;

 private:
  SampanTensor describe(const Tensor& tensor, Device device, bool with_address, size_t slot);

  /// What each tensor's descriptor points to.
  struct Held {
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    Complex<double> value;
  };

  std::vector<Held> held_;
  std::vector<Attr> attrs_;
  std::vector<SampanTensor> inputs_;
  std::vector<SampanTensor> outputs_;
  std::vector<SampanAttribute> attributes_;
};

}  // namespace sampan::plugin
