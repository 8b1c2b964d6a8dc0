#pragma once

#include "core/backend.h"
#include "sampan/tensor.h"

namespace sampan {

/// Whether the values of `input` have to move between two devices' memories to be on `device`.
inline bool must_transfer(const Tensor& input, Device device) {
  if (!is_accelerator(device) && !is_accelerator(input.device())) return false;
  return !input.is_meta() && device.type != DeviceType::Meta && resolved(device) != input.device();
}

/// A differentiable copy on another device, with the dimensions in the same order in memory.
Tensor transferred(const Tensor& input, Device device, bool non_blocking = false);

/// Overwrites `target` straight from another device, unless that takes more than moving bytes.
bool transfer_directly(const Tensor& target, const Tensor& source, bool non_blocking);

}  // namespace sampan
