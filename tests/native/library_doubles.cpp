// Stands in for cuDNN, cuFFT and cuSOLVER, on top of vendor_double.cpp. It computes by the
// definitions, or by LAPACK, and overwrites whatever the real libraries are free to.
#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "double.h"
#include "sampan/half.h"

using Number = std::complex<double>;
using Numbers = std::vector<Number>;

extern "C" {
int scipy_LAPACKE_zpotrf(int, char, int, Number*, int);
int scipy_LAPACKE_zgetrf(int, int, int, Number*, int, int*);
int scipy_LAPACKE_zgeqrf(int, int, int, Number*, int, Number*);
int scipy_LAPACKE_zungqr(int, int, int, int, Number*, int, const Number*);
int scipy_LAPACKE_zheevd(int, char, char, int, Number*, int, double*);
int scipy_LAPACKE_zgesvd(int, char, char, int, int, Number*, int, double*, Number*, int, Number*,
                         int, double*);
}

namespace {

constexpr int kByColumns = 102;
constexpr size_t kWorkspace = 1000;
constexpr size_t kHostWorkspace = 300;

std::map<std::string, int> calls;

/// cudaDataType.
enum Type { kFloat = 0, kDouble = 1, kHalf = 2, kComplex = 4, kWideComplex = 5, kBFloat = 14 };

/// Elements on the device.
struct Run {
  Run(const void* start, int type, int64_t count)
      : data(const_cast<void*>(start)), type(type), count(count) {
    visit([&](auto* p) {
      REQUIRE(reinterpret_cast<uintptr_t>(p) % sizeof(*p) == 0);
      REQUIRE(count == 0 || double_holds(p, count * sizeof(*p)));
    });
  }

  template <class F>
  void visit(F f) const {
    if (type == kHalf) return f(static_cast<sampan::Half*>(data));
    if (type == kBFloat) return f(static_cast<sampan::BFloat16*>(data));
    if (type == kComplex) return f(static_cast<std::complex<float>*>(data));
    if (type == kWideComplex) return f(static_cast<Number*>(data));
    REQUIRE(type == kFloat || type == kDouble);
    type == kFloat ? f(static_cast<float*>(data)) : f(static_cast<double*>(data));
  }
  Numbers read() const {
    Numbers values(count);
    visit([&]<class T>(T* p) {
      using Wide = std::conditional_t<requires { p->imag(); }, Number, double>;
      for (int64_t i = 0; i < count; ++i) values[i] = static_cast<Wide>(p[i]);
    });
    return values;
  }
  template <class Values>
  void write(const Values& values) const {
    visit([&]<class T>(T* p) {
      for (int64_t i = 0; i < count; ++i) {
        if constexpr (requires { p->imag(); }) {
          p[i] = static_cast<T>(Number(values[i]));
        } else {
          p[i] = static_cast<T>(std::real(values[i]));
        }
      }
    });
  }
  void destroy() const { write(Numbers(count, {NAN, NAN})); }

  void* data;
  int type;
  int64_t count;
};

struct Context {
  int device = double_device();
  void* stream = nullptr;

  int queue(const char* name, void* workspace, size_t bytes, std::function<void()> work) const {
    REQUIRE(device == double_device() && bytes >= kWorkspace && double_holds(workspace, bytes));
    REQUIRE(reinterpret_cast<uintptr_t>(workspace) % 256 == 0);
    ++calls[name];
    return double_enqueue(stream, [=] { std::memset(workspace, 0xff, bytes), work(); });
  }
};

// cuDNN

using Ints = std::vector<int>;

/// An image's or a filter's descriptor.
struct Layout {
  int64_t count() const {
    int64_t total = 1;
    for (const int size : sizes) total *= size;
    return total;
  }
  Ints steps_in(bool channels_last) const {
    Ints order(sizes.size());
    for (size_t d = 0; d < order.size(); ++d) order[d] = d;
    if (channels_last) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    Ints packed(sizes.size(), 1);
    for (size_t d = order.size(); d-- > 1;)
      packed[order[d - 1]] = packed[order[d]] * sizes[order[d]];
    return packed;
  }
  void describe(int cudnn_type, int rank, const int* given) {
    REQUIRE((rank == 4 || rank == 5) && *std::min_element(given, given + rank) > 0);
    type = std::map<int, int>{{0, kFloat}, {1, kDouble}, {2, kHalf}, {9, kBFloat}}.at(cudnn_type);
    sizes.assign(given, given + rank);
  }

  int type;
  Ints sizes;
  Ints steps;
  bool channels_last;
};

struct Convolution {
  Ints padding, stride, dilation;
  int compute;
  int groups = 1;
  int math = 0;
};

/// The status of the query for a workspace. Like the real one, it lacks some algorithms.
int check_convolution(const Layout& x, const Layout& w, const Convolution& c, const Layout& y,
                      bool allows_dilation) {
  REQUIRE(x.type == w.type && x.type == y.type && c.compute == (x.type == kDouble));
  REQUIRE(x.steps == x.steps_in(w.channels_last) && y.steps == y.steps_in(w.channels_last));
  REQUIRE(x.sizes.size() == c.stride.size() + 2 && w.sizes.size() == x.sizes.size());
  REQUIRE(x.sizes[0] == y.sizes[0] && x.sizes[1] == w.sizes[1] * c.groups);
  REQUIRE(y.sizes[1] == w.sizes[0] && w.sizes[0] % c.groups == 0);
  for (size_t d = 0; d < c.stride.size(); ++d) {
    const int reach = (w.sizes[d + 2] - 1) * c.dilation[d] + 1;
    REQUIRE(c.padding[d] >= 0 && c.stride[d] > 0 && c.dilation[d] > 0);
    REQUIRE(y.sizes[d + 2] == 1 + (x.sizes[d + 2] + 2 * c.padding[d] - reach) / c.stride[d]);
    if (c.dilation[d] > 1 && !allows_dilation) return 3000;
  }
  return 0;
}

/// Computes the one of (x, w, y) that is `sought`.
int convolve(const char* name, const Context& context, std::array<Layout, 3> is,
             std::array<const void*, 3> data, const Convolution& c, size_t sought,
             const void* alpha, const void* beta, void* workspace, size_t bytes) {
  const auto factor = [&](const void* p) {
    return c.compute == 1 ? *static_cast<const double*>(p) : *static_cast<const float*>(p);
  };
  REQUIRE(factor(alpha) == 1 && factor(beta) == 0);
  std::vector<Run> runs;
  for (size_t k = 0; k < 3; ++k) {
    REQUIRE(reinterpret_cast<uintptr_t>(data[k]) % 16 == 0);
    runs.emplace_back(data[k], is[k].type, is[k].count());
  }
  if (is[0].type == kFloat && c.math != 3) ++calls["tf32"];
  return context.queue(name, workspace, bytes, [=] {
    const auto& [x, w, y] = is;
    Numbers values[] = {runs[0].read(), runs[1].read(), runs[2].read()};
    std::ranges::fill(values[sought], 0);
    for (int64_t out = 0; out < y.count(); ++out) {
      const auto of_y = [&](size_t d) { return out / y.steps[d] % y.sizes[d]; };
      for (int64_t tap = 0; tap < w.steps[0]; ++tap) {
        const auto of_w = [&](size_t d) { return tap / w.steps[d] % w.sizes[d]; };
        const int64_t channel = of_y(1) / (w.sizes[0] / c.groups) * w.sizes[1] + of_w(1);
        int64_t at[] = {of_y(0) * x.steps[0] + channel * x.steps[1], of_y(1) * w.steps[0] + tap,
                        out};
        bool inside = true;
        for (size_t d = 2; d < x.sizes.size(); ++d) {
          const int64_t i =
              of_y(d) * c.stride[d - 2] - c.padding[d - 2] + of_w(d) * c.dilation[d - 2];
          inside = inside && i >= 0 && i < x.sizes[d];
          at[0] += i * x.steps[d];
        }
        const auto other = [&](size_t k) { return values[k % 3][at[k % 3]].real(); };
        if (inside) values[sought][at[sought]] += other(sought + 1) * other(sought + 2);
      }
    }
    runs[sought].write(values[sought]);
  });
}

// cuFFT

struct Plan : Context {
  bool allocates = true;
  int64_t n = 0;
  int64_t lines = 0;
  int from = 0;
  int to = 0;
  void* workspace = nullptr;
};

std::map<int, Plan> plans;

// cuSOLVER

#define WORKSPACES void *on_device, size_t device_bytes, void *on_host, size_t host_bytes, int *info
#define SOLVE(...) \
  solve(__func__, context, a, on_device, device_bytes, on_host, host_bytes, info, __VA_ARGS__)

Run matrix(const void* data, int type, int64_t rows, int64_t columns, int64_t leading) {
  REQUIRE(rows > 0 && columns > 0 && leading == rows && type != kHalf && type != kBFloat);
  return {data, type, rows * columns};
}

int real_type(int type) { return type == kComplex || type == kFloat ? kFloat : kDouble; }

int solve(const char* name, const Context* context, const Run& a, WORKSPACES,
          std::function<int(Number*)> routine) {
  REQUIRE(!double_is_capturing(context->stream) && double_holds(info, sizeof(int)));
  REQUIRE(host_bytes == 0 || !double_holds(on_host, 1));
  return context->queue(name, on_device, device_bytes, [=] {
    std::fill_n(static_cast<char*>(on_host), host_bytes, -1);
    Numbers values = a.read();
    REQUIRE((*info = routine(values.data())) >= 0);
    a.write(values);
  });
}

int measure(size_t* on_device, size_t* on_host) {
  return *on_device = kWorkspace, *on_host = kHostWorkspace, 0;
}

int form_q(const Context* context, int type, int m, int n, int k, void* data, int leading,
           const void* tau, void* work, int count, int* info) {
  REQUIRE(m >= n && n >= k && count == kWorkspace && Run(work, type, count).count > 0);
  return solve("cusolverDnOrgqr", context, matrix(data, type, m, n, leading), work, count, nullptr,
               0, info, [=, factors = Run(tau, type, k)](Number* a) {
                 return scipy_LAPACKE_zungqr(kByColumns, m, n, k, a, m, factors.read().data());
               });
}

}  // namespace

extern "C" {

int double_calls(const char* name) { return calls[name]; }
int double_plans() { return plans.size(); }

int cudnnCreate(Context** context) { return *context = new Context, 0; }
int cudnnGetProperty(int property, int* value) { return *value = property ? property : 9, 0; }
int cudnnSetStream(Context* context, void* stream) { return context->stream = stream, 0; }
int cudnnCreateTensorDescriptor(Layout** made) { return *made = new Layout, 0; }
int cudnnCreateFilterDescriptor(Layout** made) { return *made = new Layout, 0; }
int cudnnCreateConvolutionDescriptor(Convolution** made) { return *made = new Convolution, 0; }
int cudnnDestroyTensorDescriptor(Layout* layout) { return delete layout, 0; }
int cudnnDestroyFilterDescriptor(Layout* layout) { return delete layout, 0; }
int cudnnDestroyConvolutionDescriptor(Convolution* c) { return delete c, 0; }

int cudnnSetTensorNdDescriptor(Layout* layout, int type, int rank, const int* sizes,
                               const int* steps) {
  layout->describe(type, rank, sizes);
  return layout->steps.assign(steps, steps + rank), 0;
}
int cudnnSetFilterNdDescriptor(Layout* layout, int type, int format, int rank, const int* sizes) {
  REQUIRE(format == 0 || format == 1);
  layout->describe(type, rank, sizes);
  return layout->steps = layout->steps_in(layout->channels_last = format == 1), 0;
}
int cudnnSetConvolutionNdDescriptor(Convolution* c, int axes, const int* padding, const int* stride,
                                    const int* dilation, int mode, int compute) {
  REQUIRE(mode == 1);
  *c = {{padding, padding + axes}, {stride, stride + axes}, {dilation, dilation + axes}, compute};
  return 0;
}
int cudnnSetConvolutionGroupCount(Convolution* c, int groups) { return c->groups = groups, 0; }
int cudnnSetConvolutionMathType(Convolution* c, int math) { return c->math = math, 0; }

int cudnnGetConvolutionForwardWorkspaceSize(Context*, Layout* x, Layout* w, Convolution* c,
                                            Layout* y, int algorithm, size_t* bytes) {
  REQUIRE(algorithm == 0 || algorithm == 1);
  return *bytes = kWorkspace, check_convolution(*x, *w, *c, *y, algorithm == 0);
}
int cudnnGetConvolutionBackwardDataWorkspaceSize(Context*, Layout* w, Layout* y, Convolution* c,
                                                 Layout* x, int algorithm, size_t* bytes) {
  REQUIRE(algorithm == 1);
  return *bytes = kWorkspace, check_convolution(*x, *w, *c, *y, false);
}
int cudnnGetConvolutionBackwardFilterWorkspaceSize(Context*, Layout* x, Layout* y, Convolution* c,
                                                   Layout* w, int algorithm, size_t* bytes) {
  REQUIRE(algorithm == 1);
  return *bytes = kWorkspace, check_convolution(*x, *w, *c, *y, true);
}

#define CONVOLVE(Name, a, b, out, sought)                                                          \
  int cudnnConvolution##Name(Context* context, const void* alpha, Layout* a##_is, const void* a,   \
                             Layout* b##_is, const void* b, Convolution* c, int algorithm,         \
                             void* workspace, size_t bytes, const void* beta, Layout* out##_is,    \
                             void* out) {                                                          \
    size_t needed = 0;                                                                             \
    REQUIRE(cudnnGetConvolution##Name##WorkspaceSize(context, a##_is, b##_is, c, out##_is,         \
                                                     algorithm, &needed) == 0);                    \
    return convolve(__func__, *context, {*x_is, *w_is, *y_is}, {x, w, y}, *c, sought, alpha, beta, \
                    workspace, bytes);                                                             \
  }
CONVOLVE(Forward, x, w, y, 2)
CONVOLVE(BackwardData, w, y, x, 0)
CONVOLVE(BackwardFilter, x, y, w, 1)

int cufftCreate(int* plan) { return plans[*plan = ++calls[__func__]] = {}, 0; }
int cufftDestroy(int plan) { return REQUIRE(plans.erase(plan) == 1), 0; }
int cufftSetAutoAllocation(int plan, int allocates) {
  return plans.at(plan).allocates = allocates, 0;
}
int cufftSetStream(int plan, void* stream) { return plans.at(plan).stream = stream, 0; }
int cufftSetWorkArea(int plan, void* area) { return plans.at(plan).workspace = area, 0; }

int cufftXtMakePlanMany(int handle, int rank, long long* n, long long* in_room, long long,
                        long long, int from, long long* out_room, long long, long long, int to,
                        long long lines, size_t* bytes, int compute) {
  Plan& plan = plans.at(handle);
  REQUIRE(!plan.allocates && plan.n == 0 && rank == 1 && !in_room && !out_room && lines > 0);
  REQUIRE(compute == std::max(from, to) && compute >= kComplex && real_type(from) == real_type(to));
  std::tie(plan.n, plan.lines, plan.from, plan.to) = std::tuple(*n, lines, from, to);
  return *bytes = kWorkspace, 0;
}

int cufftXtExec(int handle, void* input, void* output, int direction) {
  const Plan plan = plans.at(handle);
  const int64_t n = plan.n;
  const int64_t given = plan.to < kComplex ? n / 2 + 1 : n;
  const int64_t made = plan.from < kComplex ? n / 2 + 1 : n;
  const int sign = plan.from == plan.to ? direction : plan.to < kComplex ? 1 : -1;
  const Run from(input, plan.from, plan.lines * given);
  const Run to(output, plan.to, plan.lines * made);
  // Real arrays are aligned as complex ones.
  for (void* data : {input, output}) Run(data, std::max(plan.from, plan.to), 0);
  REQUIRE(std::abs(direction) == 1 && input != output);
  return plan.queue(__func__, plan.workspace, kWorkspace, [=] {
    REQUIRE(plans.contains(handle));
    const Numbers x = from.read();
    Numbers y(to.count);
    for (int64_t i = 0; i < to.count; ++i) {
      const Number* line = &x[i / made * given];
      REQUIRE(plan.to >= kComplex || (line[0].imag() == 0 && (n % 2 || line[n / 2].imag() == 0)));
      for (int64_t j = 0; j < n; ++j) {
        y[i] += (j < given ? line[j] : std::conj(line[n - j])) *
                std::polar(1.0, sign * 2 * M_PI * (i % made * j % n) / n);
      }
    }
    if (plan.to < kComplex) from.destroy();
    to.write(y);
  });
}

int cusolverDnCreate(Context** context) { return cudnnCreate(context); }
int cusolverDnCreateParams(void** options) { return *options = &calls, 0; }
int cusolverDnSetStream(Context* context, void* stream) { return context->stream = stream, 0; }

int cusolverDnXpotrf_bufferSize(Context*, void*, int, int64_t, int, void*, int64_t, int, size_t* a,
                                size_t* b) {
  return measure(a, b);
}
int cusolverDnXpotrf(Context* context, void*, int triangle, int64_t n, int type, void* data,
                     int64_t leading, int compute, WORKSPACES) {
  REQUIRE(triangle == 0 && compute == type);
  const Run a = matrix(data, type, n, n, leading);
  return SOLVE([=](Number* x) { return scipy_LAPACKE_zpotrf(kByColumns, 'L', n, x, n); });
}

int cusolverDnXgetrf_bufferSize(Context*, void*, int64_t, int64_t, int, void*, int64_t, int,
                                size_t* a, size_t* b) {
  return measure(a, b);
}
int cusolverDnXgetrf(Context* context, void*, int64_t m, int64_t n, int type, void* data,
                     int64_t leading, int64_t* pivots, int compute, WORKSPACES) {
  REQUIRE(compute == type && double_holds(pivots, std::min(m, n) * sizeof(int64_t)));
  const Run a = matrix(data, type, m, n, leading);
  return SOLVE([=](Number* x) {
    Ints rows(std::min(m, n));
    const int status = scipy_LAPACKE_zgetrf(kByColumns, m, n, x, m, rows.data());
    return std::ranges::copy(rows, pivots), status;
  });
}

int cusolverDnXgeqrf_bufferSize(Context*, void*, int64_t, int64_t, int, void*, int64_t, int, void*,
                                int, size_t* a, size_t* b) {
  return measure(a, b);
}
int cusolverDnXgeqrf(Context* context, void*, int64_t m, int64_t n, int type, void* data,
                     int64_t leading, int tau_type, void* tau, int compute, WORKSPACES) {
  REQUIRE(compute == type && tau_type == type);
  const Run a = matrix(data, type, m, n, leading);
  const Run factors(tau, type, std::min(m, n));
  return SOLVE([=](Number* x) {
    Numbers found(factors.count);
    const int status = scipy_LAPACKE_zgeqrf(kByColumns, m, n, x, m, found.data());
    return factors.write(found), status;
  });
}

#define FORM_Q(Name, type)                                                                     \
  int cusolverDn##Name##_bufferSize(Context*, int, int, int, void*, int, void*, int* count) {  \
    return *count = kWorkspace, 0;                                                             \
  }                                                                                            \
  int cusolverDn##Name(Context* context, int m, int n, int k, void* a, int leading, void* tau, \
                       void* work, int count, int* info) {                                     \
    return form_q(context, type, m, n, k, a, leading, tau, work, count, info);                 \
  }
FORM_Q(Sorgqr, kFloat)
FORM_Q(Dorgqr, kDouble)
FORM_Q(Cungqr, kComplex)
FORM_Q(Zungqr, kWideComplex)

int cusolverDnXsyevd_bufferSize(Context*, void*, int, int, int64_t, int, void*, int64_t, int, void*,
                                int, size_t* a, size_t* b) {
  return measure(a, b);
}
int cusolverDnXsyevd(Context* context, void*, int job, int triangle, int64_t n, int type,
                     void* data, int64_t leading, int values_type, void* values, int compute,
                     WORKSPACES) {
  REQUIRE(job >> 1 == 0 && triangle == 0 && compute == type && values_type == real_type(type));
  const Run a = matrix(data, type, n, n, leading);
  const Run spectrum(values, values_type, n);
  return SOLVE([=](Number* x) {
    std::vector<double> found(n);
    const int status = scipy_LAPACKE_zheevd(kByColumns, "NV"[job], 'L', n, x, n, found.data());
    return spectrum.write(found), status;
  });
}

int cusolverDnXgesvd_bufferSize(Context*, void*, signed char, signed char, int64_t, int64_t, int,
                                void*, int64_t, int, void*, int, void*, int64_t, int, void*,
                                int64_t, int, size_t* a, size_t* b) {
  return measure(a, b);
}
int cusolverDnXgesvd(Context* context, void*, signed char job, signed char vh_job, int64_t m,
                     int64_t n, int type, void* data, int64_t leading, int s_type, void* s,
                     int u_type, void* u, int64_t u_leading, int vh_type, void* vh,
                     int64_t vh_leading, int compute, WORKSPACES) {
  REQUIRE(m >= n && job == vh_job && u_leading == m && vh_leading == n);
  REQUIRE(compute == type && u_type == type && vh_type == type && s_type == real_type(type));
  const Run a = matrix(data, type, m, n, leading);
  const Run spectrum(s, s_type, n);
  const Run left(u, type, std::map<char, int64_t>{{'N', 0}, {'S', m * n}, {'A', m * m}}.at(job));
  const Run right(vh, type, job == 'N' ? 0 : n * n);
  return SOLVE([=](Number* x) {
    std::vector<double> found(n), spare(n);
    Numbers columns(m * m), rows(n * n);
    const int status = scipy_LAPACKE_zgesvd(kByColumns, job, job, m, n, x, m, found.data(),
                                            columns.data(), m, rows.data(), n, spare.data());
    return spectrum.write(found), left.write(columns), right.write(rows), status;
  });
}
}
