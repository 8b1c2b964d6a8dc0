#include "schema/pooling.h"

#include "backends/gpu/windows.h"

namespace sampan::gpu {
namespace {

struct Pooling {
  Fold fold;
  bool with_padding = false;
  int64_t divisor = 0;
  Array indices = {};
};

void pool(const char* name, const Windows& windows, const Array& out, const Array& source,
          const Pooling& how) {
  Launch launch = windows.launch(name, out.sizes,
                                 {{"out", out},
                                  {"source", leading(source, 2, source.rank())},
                                  {"indices", how.indices},
                                  {"places", places(axes_of(out))}},
                                 source.steps);
  const bool adaptive = windows.extent.empty();
  launch.option("fold", how.fold).option("adaptive", adaptive);
  launch.option("with_padding", how.with_padding && !adaptive).integer("divisor", how.divisor);
  launch.run_elementwise(false);
}

void run_max_pool(const op::RawMaxPool& a, Outputs out) {
  const Array image = a.input;
  const Array result = out[0];
  pool("pool", {axes_of(image), axes_of(result), a.kernel_size, a.stride, a.padding, a.dilation},
       result, image, {.fold = Fold::Largest, .indices = out[1]});
}

void run_avg_pool(const op::RawAvgPool& a, Outputs out) {
  const Array image = a.transposed ? out[0] : a.input;
  const Array result = a.transposed ? a.input : out[0];
  pool(a.transposed ? "unpool" : "pool",
       {axes_of(image), axes_of(result), a.kernel_size, a.stride, a.padding, {}}, out[0], a.input,
       {Fold::Sum, a.count_include_pad, a.divisor_override.value_or(0)});
}

void run_pool_select(const op::RawPoolSelect& a, Outputs out) {
  const auto planes = [](const Array& images) { return images.merged(2, images.rank() - 2); };
  const Array source = planes(a.input);
  const Array result = planes(out[0]);
  const Array& whole = a.transposed ? result : source;
  const Lookup lookup{planes(a.indices), whole.size(2), whole.step(2)};
  if (!a.transposed) return take(result, source.narrowed(2, 0, 1), lookup);
  copy(result, Array::number(0));
  put(result, offsets_of(lookup), source, -1, true);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawMaxPool, run_max_pool);
SAMPAN_GPU_KERNEL(RawAvgPool, run_avg_pool);
SAMPAN_GPU_KERNEL(RawPoolSelect, run_pool_select);

}  // namespace sampan::gpu
