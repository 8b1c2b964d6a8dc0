// Programs that sampan.export wrote down, to run without Python or the model's source.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sampan/safetensors.h"

namespace sampan {

namespace exporting {
struct Graph;
}

class ExportedProgram {
 public:
  /// A tensor that the caller gives or gets.
  struct Port {
    std::string name;
    DType dtype;
    /// Each size as text, such as "3" or "2*batch + 1".
    std::vector<std::string> shape;
  };

  /// Throws FileError if the file cannot be read, and Error if it is damaged or too new.
  static ExportedProgram load(const std::string& path);
  /// Whatever happens, `path` holds either all of its old content or all of the new.
  void save(const std::string& path) const;

  /// Checks the inputs, runs the graph, and overwrites the buffers and inputs that the model did.
  /// Nested inputs and outputs come flattened, depth first. Gradients flow as usual.
  Tensors run(Span<Tensor> inputs) const;

  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  /// The graph, one operation a line.
  std::string str() const;

  /// The parameters, buffers and constants. A tensor with several names is here under its first.
  safetensors::NamedTensors state;

  // For the library's own layers.
  ExportedProgram(std::shared_ptr<const exporting::Graph> graph, safetensors::NamedTensors state)
      : state(std::move(state)), graph_(std::move(graph)) {}
  const exporting::Graph& graph() const { return *graph_; }

 private:
  std::shared_ptr<const exporting::Graph> graph_;
};

}  // namespace sampan
