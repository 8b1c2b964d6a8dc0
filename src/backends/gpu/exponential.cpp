// The matrix exponential: a Taylor polynomial of A / 2^s, squared s times, in double precision. The
// host waits to learn s.
#include <algorithm>
#include <array>
#include <cmath>

#include "backends/gpu/matrices.h"
#include "schema/linalg.h"

namespace sampan::gpu {
namespace {

// The polynomial is evaluated as one in A^4 whose coefficients are cubics in A.
constexpr int kPowers = 4;
constexpr int kTerms = 20;
/// Up to this size of A, the terms left out are below the precision.
constexpr double kLargest = 1.2;

using Powers = std::array<Array, kPowers + 1>;

void raise(const Powers& powers) {
  for (int p = 2; p <= kPowers; ++p) multiply_matrices(powers[p], powers[p - 1], powers[1]);
}

/// Bounds on the norms.
std::vector<double> norms_of(const Array& matrices) {
  std::vector<double> norms = fetch<double>(peaks_of(matrices));
  for (double& norm : norms) norm *= static_cast<double>(matrices.size(1));
  return norms;
}

/// NaN for a matrix that is not finite. The roots of the norms of its powers can be far below its
/// own norm, and each needless squaring costs accuracy (Al-Mohy and Higham, 2009).
std::vector<double> squarings_for(const Powers& powers) {
  std::vector<double> squarings = norms_of(powers[1]);
  const std::vector<double> cubes = norms_of(powers[3]);
  const std::vector<double> fourths = norms_of(powers[4]);
  for (size_t i = 0; i < squarings.size(); ++i) {
    const double size = std::isfinite(cubes[i] + fourths[i])
                            ? std::max(std::cbrt(cubes[i]), std::pow(fourths[i], 0.25))
                            : squarings[i];
    squarings[i] = !std::isfinite(size) ? NAN
                   : size > kLargest    ? std::ilogb(size / kLargest) + 1
                                        : 0;
  }
  return squarings;
}

void run(const op::RawMatrixExp& args, Outputs out) {
  const Array a = stacked(args.matrix);
  const auto fresh = [&] { return Array::temporary(a.sizes, widest(a.dtype())); };
  const Powers powers = {fresh(), fresh(), fresh(), fresh(), fresh()};
  fill_identity(powers[0]);
  copy(powers[1], a);
  raise(powers);
  const std::vector<double> squarings = squarings_for(powers);
  std::vector<double> scales;
  double most = 0;
  for (const double count : squarings) {
    scales.push_back(std::exp2(-count));
    most = std::fmax(most, count);
  }
  calculate(Function::Mul, powers[1], {powers[1], send(scales)});
  raise(powers);

  Array sum = fresh();
  Array next = fresh();
  copy(sum, Array::number(0));
  for (int first = kTerms - kPowers; first >= 0; first -= kPowers, std::swap(sum, next)) {
    multiply_matrices(next, sum, powers[kPowers]);
    for (int p = kPowers - 1; p >= 0; --p) {
      calculate(Function::AddScaled, next,
                {next, powers[p], Array::number(1 / std::tgamma(first + p + 1))});
    }
  }
  const Array counts = send(squarings);
  const Array goes_on = Array::temporary(counts.sizes, DType::Bool);
  for (int done = 0; done < most; ++done) {
    multiply_matrices(next, sum, sum);
    calculate(Function::Lt, goes_on, {Array::number(done), counts});
    calculate(Function::Where, sum, {goes_on, next, sum});
  }
  copy(stacked(out[0]), sum);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawMatrixExp, run);

}  // namespace sampan::gpu
