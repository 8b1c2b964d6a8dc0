// Python's operators on tensors.
#include <array>

#include "python.h"
#include "schema/arithmetic.h"
#include "schema/logic.h"
#include "schema/matrix.h"
#include "schema/unary.h"

namespace sampan::python {
namespace {

Tensor as_operand(PyObject* object) {
  if (is_tensor(object)) return unwrap(object);
  if (const std::optional<Scalar> number = as_number(object)) return Tensor::number(*number);
  const bool is_array = PyObject_CheckBuffer(object) != 0 && nb::hasattr(object, "__array__");
  return is_array ? tensor_from_data(object, std::nullopt) : Tensor();
}

PyObject* apply(const Op& op, bool in_place, PyObject* left, PyObject* right) {
  return guarded([&] {
    const Tensor inputs[] = {as_operand(left), as_operand(right)};
    if (!inputs[0].defined() || !inputs[1].defined()) return nb::borrow(Py_NotImplemented);
    Attrs attrs;
    for (const Param& param : op.params.drop_first(2)) attrs.emplace_back(param.default_value());
    return wrap(compute(inputs, [&]() -> Tensor {
      if (in_place) return call_into(inputs[0], op, inputs, attrs);
      return std::move(call({op, inputs, attrs})[0]);
    }));
  });
}

template <class Args, bool kInPlace>
PyObject* binary(PyObject* left, PyObject* right) {
  return apply(Args::op, kInPlace, left, right);
}

template <bool kInPlace>
PyObject* power(PyObject* left, PyObject* right, PyObject* modulus) {
  return modulus == Py_None ? apply(op::Pow::op, kInPlace, left, right)
                            : Py_NewRef(Py_NotImplemented);
}

template <class Args>
PyObject* unary(PyObject* self) {
  const Tensor& input = unwrap(self);
  return guarded(
      [&] { return wrap(compute(input, [&] { return call({Args::op, input, {}})[0]; })); });
}

PyObject* compare(PyObject* left, PyObject* right, int relation) {
  // In the order of Py_LT to Py_GE.
  static constexpr std::array kOps = {&op::Lt::op, &op::Le::op, &op::Eq::op,
                                      &op::Ne::op, &op::Gt::op, &op::Ge::op};
  return apply(*kOps[relation], false, left, right);
}

template <class F>
PyType_Slot slot(int id, F* function) {
  return {id, reinterpret_cast<void*>(function)};
}

}  // namespace

Span<PyType_Slot> operator_slots() {
  static const PyType_Slot slots[] = {
      slot(Py_nb_add, binary<op::Add, false>),
      slot(Py_nb_subtract, binary<op::Sub, false>),
      slot(Py_nb_multiply, binary<op::Mul, false>),
      slot(Py_nb_true_divide, binary<op::TrueDivide, false>),
      slot(Py_nb_floor_divide, binary<op::FloorDivide, false>),
      slot(Py_nb_remainder, binary<op::Remainder, false>),
      slot(Py_nb_matrix_multiply, binary<op::Matmul, false>),
      slot(Py_nb_and, binary<op::BitwiseAnd, false>),
      slot(Py_nb_or, binary<op::BitwiseOr, false>),
      slot(Py_nb_xor, binary<op::BitwiseXor, false>),
      slot(Py_nb_lshift, binary<op::BitwiseLeftShift, false>),
      slot(Py_nb_rshift, binary<op::BitwiseRightShift, false>),
      slot(Py_nb_power, power<false>),
      slot(Py_nb_inplace_add, binary<op::Add, true>),
      slot(Py_nb_inplace_subtract, binary<op::Sub, true>),
      slot(Py_nb_inplace_multiply, binary<op::Mul, true>),
      slot(Py_nb_inplace_true_divide, binary<op::TrueDivide, true>),
      slot(Py_nb_inplace_floor_divide, binary<op::FloorDivide, true>),
      slot(Py_nb_inplace_remainder, binary<op::Remainder, true>),
      slot(Py_nb_inplace_and, binary<op::BitwiseAnd, true>),
      slot(Py_nb_inplace_or, binary<op::BitwiseOr, true>),
      slot(Py_nb_inplace_xor, binary<op::BitwiseXor, true>),
      slot(Py_nb_inplace_lshift, binary<op::BitwiseLeftShift, true>),
      slot(Py_nb_inplace_rshift, binary<op::BitwiseRightShift, true>),
      slot(Py_nb_inplace_power, power<true>),
      slot(Py_nb_negative, unary<op::Neg>),
      slot(Py_nb_absolute, unary<op::Abs>),
      slot(Py_nb_invert, unary<op::BitwiseNot>),
      slot(Py_tp_richcompare, compare),
  };
  return slots;
}

}  // namespace sampan::python
