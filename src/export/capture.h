// Exporting: runs a model once on tensors that have symbolic sizes and no values.
#pragma once

#include "core/function_ref.h"
#include "export/tracer.h"
#include "sampan/export.h"

namespace sampan::exporting {

struct Example {
  /// Its kind and names. A constant is only named, in case the model uses it.
  Input input;
  Tensor tensor;
  /// For the user's inputs: the sizes, as numbers or expressions of the Dims' names.
  Shape shape = {};
};

struct Results {
  /// Tensors, and numbers for sizes.
  Tensors outputs;
  /// The buffers that now name other tensors, by their first names.
  safetensors::NamedTensors assigned = {};
  std::string nesting = {};
};

/// `model` gets stand-ins for the user's inputs. Parameters and buffers lose their values until it
/// returns, so it goes on using them. The Dims' examples are found from the tensors.
ExportedProgram capture(std::vector<Dim> dims, std::vector<Example> examples,
                        FunctionRef<Results(Span<Tensor>)> model, Tracer::Options options);

/// The same program, with each fused operation that `keeps` turns down as its composite.
ExportedProgram decompose(const ExportedProgram& program,
                          std::function<bool(std::string_view)> keeps);

}  // namespace sampan::exporting
