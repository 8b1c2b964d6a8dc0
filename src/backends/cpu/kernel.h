#pragma once

#include "sampan/op.h"

/// At namespace scope, makes `void run(const op::Name&, Outputs)` the CPU kernel of an operation.
/// A fused operation may add `bool accepts(const op::Name&)` as a third argument.
#define SAMPAN_CPU_KERNEL(Name, ...)                     \
  [[maybe_unused]] static const bool kRegistered##Name = \
      ::sampan::register_kernel<::sampan::op::Name, __VA_ARGS__>(::sampan::DeviceType::Cpu)
