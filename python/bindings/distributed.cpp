#include "sampan/distributed.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/check.h"
#include "python.h"

namespace sampan::python {
namespace {

using distributed::GradientAverager;
using distributed::Group;
using distributed::parse_reduce_op;
using distributed::Seconds;
using distributed::Work;
namespace functional = distributed::functional;

using List = const std::vector<Tensor>&;
using One = const Tensor&;
using Self = const Group&;
using Name = std::string_view;

/// Anything here may wait for another process.
template <class Result, class... Args>
auto unlocked(Result (*f)(Args...)) {
  return [f](Args... args) -> Result {
    if constexpr (std::is_void_v<Result>) {
      without_gil([&] { return f(args...), true; });
    } else {
      return *without_gil([&] { return std::optional<Result>(std::in_place, f(args...)); });
    }
  };
}

std::optional<Seconds> seconds(std::optional<double> count) {
  return count ? std::optional(Seconds(*count)) : std::nullopt;
}

void bind_lifetime(nb::class_<Group>& group) {
  group.def_static(
      "init",
      [](double timeout, std::optional<int> rank, std::optional<int> size, bool use_nccl,
         const nb::bytes& mpich) {
        const distributed::Options options{Seconds(timeout), rank, size, use_nccl, mpich.c_str()};
        return unlocked(distributed::init)(options);
      },
      nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
  group.def_static("make",
                   unlocked(+[](const std::vector<int>& ranks, std::optional<double> timeout,
                                std::optional<bool> use_nccl) {
                     return distributed::new_group(ranks, seconds(timeout), use_nccl);
                   }),
                   nb::arg(), nb::arg().none(), nb::arg().none());
  group.def_static("named", Group::named)
      .def("name", &Group::name)
      .def("rank", &Group::rank)
      .def("ranks", &Group::ranks)
      .def("twin", unlocked(+[](Self g) { return g.twin(); }))
      .def("destroy", unlocked(+[](Self g) { g.destroy(); }));
}

void bind_collectives(nb::class_<Group>& group) {
  const auto def = [&](const char* name, auto f) { group.def(name, unlocked(+f)); };
  def("barrier", [](Self g) { return g.barrier(); });
  def("all_reduce", [](Self g, List t, Name op) { return g.all_reduce(t, parse_reduce_op(op)); });
  def("broadcast", [](Self g, List t, int root) { return g.broadcast(t, root); });
  def("reduce",
      [](Self g, One t, int root, Name op) { return g.reduce(t, root, parse_reduce_op(op)); });
  def("all_gather", [](Self g, List parts, One t) { return g.all_gather(parts, t); });
  def("gather", [](Self g, List parts, One t, int root) { return g.gather(parts, t, root); });
  def("scatter", [](Self g, One t, List parts, int root) { return g.scatter(t, parts, root); });
  def("reduce_scatter", [](Self g, One t, List parts, Name op) {
    return g.reduce_scatter(t, parts, parse_reduce_op(op));
  });
  def("all_to_all", [](Self g, List to, List from) { return g.all_to_all(to, from); });
  def("send", [](Self g, One t, int to, int tag) { return g.send(t, to, tag); });
  group.def("recv", unlocked(+[](Self g, One t, std::optional<int> from, int tag) {
              return g.recv(t, from, tag);
            }),
            nb::arg(), nb::arg().none(), nb::arg());

  def("all_reduce_",
      [](Self g, List t, Name op) { functional::all_reduce_(t, parse_reduce_op(op), g); });
  def("broadcast_", [](Self g, List t, int root) { functional::broadcast_(t, root, g); });
  def("reduced",
      [](Self g, One t, Name op) { return functional::all_reduce(t, parse_reduce_op(op), g); });
  def("gathered", [](Self g, One t) { return functional::all_gather(t, g); });
  def("reduced_share",
      [](Self g, One t, Name op) { return functional::reduce_scatter(t, parse_reduce_op(op), g); });
  group.def("batch_norm", [](Self g, One input, nb::handle others, double momentum, double eps) {
    const Tensors t = unwrap_all(others, "a statistic or a parameter");
    SAMPAN_CHECK(t.size() == 4, TypeError, "expected 4 tensors, but got {}", t.size());
    return without_gil(
        [&] { return functional::batch_norm(input, t[0], t[1], t[2], t[3], momentum, eps, g); });
  });
}

}  // namespace

void bind_distributed(nb::module_& m) {
  nb::class_<Work>(m, "_Work")
      .def("wait", unlocked(+[](const Work& work, std::optional<double> timeout) {
             work.wait(seconds(timeout));
           }),
           nb::arg().none())
      .def("is_done", unlocked(+[](const Work& work) { return work.is_done(); }))
      .def("source", &Work::source);
  nb::class_<Group> group(m, "_Group");
  bind_lifetime(group);
  bind_collectives(group);
  m.def("_wait_tensor", unlocked(functional::wait_tensor));
  nb::class_<GradientAverager>(m, "_GradientAverager", nb::is_weak_referenceable())
      .def("__init__",
           [](GradientAverager* self, List parameters, Self g, int64_t bytes, bool as_views) {
             new (self) GradientAverager(parameters, g, {bytes, as_views});
           })
      .def("expect_backward", &GradientAverager::expect_backward);
}

}  // namespace sampan::python
