#include "backends/cpu/conv/patches.h"

#include <numeric>

namespace sampan::cpu {
namespace {

/// The first output position along an axis to which a tap contributes.
int64_t first_position(const Sliding& s, size_t axis, int64_t tap) {
  const int64_t period = s.period()[axis];
  return ((tap * s.dilation[axis] - s.padding[axis]) % period + period) % period;
}

/// How far the input moves from one period to the next.
const Point& advance_of(const Sliding& s) { return s.transposed ? kOnes : s.stride; }

}  // namespace

Offsets progression(int64_t count, int64_t pitch) {
  Offsets offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * pitch;
  return offsets;
}

std::vector<Phase> phases_of(const Sliding& s) {
  Point step;
  Point count;
  for (size_t i = 0; i < step.size(); ++i) {
    step[i] = s.period()[i] / std::gcd(s.period()[i], s.dilation[i]);
    count[i] = std::min(step[i], s.kernel[i]);
  }
  std::vector<Phase> phases;
  for_each_point(count, [&](const Point& first) {
    Phase phase = {{}, first, step, {}};
    for (size_t i = 0; i < step.size(); ++i) {
      phase.first_pixel[i] = first_position(s, i, first[i]);
      phase.taps[i] = ceil_div(s.kernel[i] - first[i], step[i]);
    }
    phases.push_back(phase);
  });
  return phases;
}

Patches::Patches(const Sliding& sliding, const Point& box) : sliding_(sliding), box_(box) {
  Point run_counts;
  for (size_t i = 0; i < box.size(); ++i) {
    const int64_t periods = ceil_div(box[i], sliding.period()[i]);
    const int64_t advance = advance_of(sliding)[i];
    const int64_t first = shift_of(i, 0);
    const int64_t last = shift_of(i, sliding.kernel[i] - 1);
    lowest_[i] = std::min(first, last);
    span_[i] = (periods - 1) * advance + std::abs(last - first) + 1;
    by_tap_[i] = periods * sliding.kernel[i] < span_[i];
    run_counts[i] = by_tap_[i] ? sliding.kernel[i] : 1;
    run_size_[i] = by_tap_[i] ? periods : span_[i];
    run_step_[i] = by_tap_[i] ? advance : 1;
    size_[i] = run_counts[i] * run_size_[i];
  }
  for_each_point(run_counts, [&](const Point& tap) {
    Run& run = runs_.emplace_back();
    for (size_t i = 0; i < tap.size(); ++i) {
      run.place[i] = tap[i] * run_size_[i];
      run.shift[i] = by_tap_[i] ? shift_of(i, tap[i]) : lowest_[i];
    }
  });
}

int64_t Patches::shift_of(size_t axis, int64_t tap) const {
  const int64_t reach = tap * sliding_.dilation[axis] - sliding_.padding[axis];
  if (!sliding_.transposed) return reach;
  return (first_position(sliding_, axis, tap) - reach) / sliding_.stride[axis];
}

Point Patches::origin_of(const Point& begin) const {
  Point origin;
  for (size_t i = 0; i < origin.size(); ++i) {
    origin[i] = sliding_.transposed ? begin[i] / sliding_.stride[i] : begin[i] * sliding_.stride[i];
  }
  return origin;
}

bool Patches::reads_padding(const Point& begin, const Point& input_size) const {
  const Point origin = origin_of(begin);
  for (size_t i = 0; i < origin.size(); ++i) {
    const int64_t first = origin[i] + lowest_[i];
    if (first < 0 || first + span_[i] > input_size[i]) return true;
  }
  return false;
}

Offsets Patches::grid_offsets(const Phase& phase, int64_t first, const Point& steps) const {
  Point counts;
  for (size_t i = 0; i < counts.size(); ++i) {
    counts[i] =
        ceil_div(std::max<int64_t>(box_[i] - phase.first_pixel[i], 0), sliding_.period()[i]);
  }
  Offsets offsets(pixels_of(counts));
  int64_t* next = offsets.data();
  for_each_point(counts, [&, steps](const Point& at) { *next++ = first + dot(at, steps); });
  return offsets;
}

Offsets Patches::pixel_offsets(const Phase& phase, const Point& strides) const {
  Point steps = strides;
  for (size_t i = 0; i < steps.size(); ++i) steps[i] *= by_tap_[i] ? 1 : advance_of(sliding_)[i];
  return grid_offsets(phase, 0, steps);
}

Offsets Patches::box_offsets(const Phase& phase, int64_t pitch) const {
  Point steps = dense_strides(box_, pitch);
  const int64_t first = dot(phase.first_pixel, steps);
  for (size_t i = 0; i < steps.size(); ++i) steps[i] *= sliding_.period()[i];
  return grid_offsets(phase, first, steps);
}

Offsets Patches::tap_offsets(const Phase& phase, const Point& strides, int64_t channels,
                             int64_t channel_stride) const {
  const int64_t taps = pixels_of(phase.taps);
  Offsets offsets(taps * channels);
  int64_t* next = offsets.data();
  for_each_point(phase.taps, [&](const Point& at) {
    for (size_t i = 1; i < at.size(); ++i) {
      const int64_t tap = phase.first_tap[i] + at[i] * phase.tap_step[i];
      *next += (by_tap_[i] ? tap * run_size_[i] : shift_of(i, tap) - lowest_[i]) * strides[i];
    }
    ++next;
  });
  for (int64_t channel = 1; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < taps; ++tap) *next++ = offsets[tap] + channel * channel_stride;
  }
  return offsets;
}

}  // namespace sampan::cpu
