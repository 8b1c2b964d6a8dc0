#include "schema/recurrent.h"

#include "backends/gpu/kernel.h"

namespace sampan::gpu {
namespace {

template <class Args>
void run_gates(const char* name, const Args& a, SmallVector<Launch::Named, 8> arrays) {
  arrays.append({{"x", a.from_input}, {"h", a.from_hidden}, {"state", a.state}});
  const int64_t width = a.state.extent(1);
  Ints spacing;
  for (Launch::Named& named : arrays) {
    spacing.push_back(named.array.in_memory() ? width * named.array.step(1) : 0);
    named.array = named.array.narrowed(1, 0, width);
  }
  Launch launch("activation recurrent", name, kernel_dtype(a.state.dtype()), a.state.extents(),
                arrays);
  launch.integers("spacing", spacing).run_elementwise(false);
}

template <class Args>
bool accepts(const Args& a) {
  return is_floating(a.state.dtype());
}

void run_lstm(const op::RawLstmGates& a, Outputs out) {
  run_gates("lstm", a, {{"out", out[0]}, {"state_out", out[1]}, {"grad", {}}, {"cell_grad", {}}});
}

void run_lstm_backward(const op::RawLstmGatesBackward& a, Outputs out) {
  run_gates("lstm", a,
            {{"out", out[0]},
             {"state_out", out[1]},
             {"grad", a.hidden_grad},
             {"cell_grad", a.cell_grad}});
}

void run_gru(const op::RawGruGates& a, Outputs out) {
  run_gates("gru", a, {{"out", out[0]}, {"h_out", {}}, {"state_out", {}}, {"grad", {}}});
}

void run_gru_backward(const op::RawGruGatesBackward& a, Outputs out) {
  run_gates("gru", a,
            {{"out", out[0]}, {"h_out", out[1]}, {"state_out", out[2]}, {"grad", a.grad}});
}

}  // namespace

SAMPAN_GPU_KERNEL(RawLstmGates, run_lstm, accepts<op::RawLstmGates>);
SAMPAN_GPU_KERNEL(RawLstmGatesBackward, run_lstm_backward, accepts<op::RawLstmGatesBackward>);
SAMPAN_GPU_KERNEL(RawGruGates, run_gru, accepts<op::RawGruGates>);
SAMPAN_GPU_KERNEL(RawGruGatesBackward, run_gru_backward, accepts<op::RawGruGatesBackward>);

}  // namespace sampan::gpu
