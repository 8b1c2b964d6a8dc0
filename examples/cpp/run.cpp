// Runs a program that sampan.export.save wrote, on the tensors of a safetensors file.
// Usage: run PROGRAM [INPUTS OUTPUTS]
#include <sampan/autograd.h>
#include <sampan/export.h>

#include <cstdio>
#include <exception>
#include <stdexcept>

namespace {

using sampan::ExportedProgram;

void run(const ExportedProgram& program, const char* from, const char* to) {
  const sampan::safetensors::NamedTensors given = sampan::safetensors::load(from);
  sampan::Tensors inputs;
  for (const ExportedProgram::Port& port : program.inputs()) {
    if (!given.contains(port.name)) throw std::runtime_error("no input is called " + port.name);
    inputs.push_back(given.at(port.name));
  }

  const sampan::GradMode no_gradients(false);
  const sampan::Tensors outputs = program.run(inputs);

  sampan::safetensors::NamedTensors results;
  for (const ExportedProgram::Port& port : program.outputs()) {
    results.emplace(port.name, outputs[results.size()]);
  }
  sampan::safetensors::save(to, results);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 2 && argc != 4) throw std::runtime_error("usage: run PROGRAM [INPUTS OUTPUTS]");
    const ExportedProgram program = ExportedProgram::load(argv[1]);
    if (argc == 2) {
      std::puts(program.str().c_str());
    } else {
      run(program, argv[2], argv[3]);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
