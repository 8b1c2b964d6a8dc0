#include "schema/padding.h"

#include "ops/rules.h"
#include "sampan/ops/index.h"

namespace sampan::op {
namespace {

SymInt positive_part(SymInt amount) { return amount > 0 ? amount : 0; }

/// A symbolic amount that may be 0, as when padding to a multiple, adds a margin that may be empty.
bool adds_margin(SymInt amount) { return !amount.same_as(0) && amount >= 0; }

/// The `amount` elements to put before or after `source` along `dim`.
Tensor margin(const Pad& op, const Tensor& source, int64_t dim, SymInt amount, bool before) {
  const SymInt size = source.size(dim);
  Shape shape = source.shape();
  shape[dim] = amount;
  if (op.mode == "constant") return expand(new_full(source, {}, op.value.value_or(0)), shape);
  const SymInt limit = op.mode == "reflect" ? size - 1 : size;
  SAMPAN_CHECK(op.mode == "replicate" ? size > 0 : amount <= limit, RuntimeError,
               "dimension {} of shape {} is too short for {} padding by {}", dim, op.input.shape(),
               op.mode, op.pad);
  if (op.mode == "replicate") return expand(narrow(source, dim, before ? 0 : size - 1, 1), shape);
  if (op.mode == "circular") return narrow(source, dim, before ? size - amount : 0, amount);
  return flip(narrow(source, dim, before ? 1 : limit - amount, amount), {dim});
}

Tensor pad_along(const Pad& op, const Tensor& input, int64_t dim, SymInt before, SymInt after) {
  const bool mirrors = op.mode == "reflect" || op.mode == "replicate";
  const SymInt start = positive_part(-before);
  const SymInt kept = input.size(dim) - start - positive_part(-after);
  SAMPAN_CHECK(kept >= 0, RuntimeError, "pad {} crops more than dimension {} of shape {} holds",
               op.pad, dim, op.input.shape());
  const Tensor middle = narrow(input, dim, start, kept);
  // Reflection and replication see what is cropped from the other end; wrapping does not.
  const Tensor& source = mirrors ? input : middle;
  Tensors parts;
  if (adds_margin(before)) parts.push_back(margin(op, source, dim, before, true));
  parts.push_back(middle);
  if (adds_margin(after)) parts.push_back(margin(op, source, dim, after, false));
  return parts.size() == 1 ? middle : cat(parts, dim);
}

}  // namespace

Tensor Pad::composite() const {
  const auto pairs = static_cast<int64_t>(pad.size() / 2);
  SAMPAN_CHECK(pad.size() % 2 == 0 && pairs <= input.dim(), RuntimeError,
               "pad must hold two amounts for each of at most {} dimensions, but it is {}",
               input.dim(), pad);
  if (mode != "constant") {
    SAMPAN_CHECK(
        mode == "reflect" || mode == "replicate" || mode == "circular", NotImplementedError,
        "mode must be 'constant', 'reflect', 'replicate' or 'circular', but it is '{}'", mode);
    SAMPAN_CHECK(!value || value->to<double>() == 0, RuntimeError, "mode '{}' takes no value",
                 mode);
    const int64_t leading = input.dim() - pairs;
    SAMPAN_CHECK(pairs >= 1 && pairs <= 3 && (leading == 1 || leading == 2), NotImplementedError,
                 "mode '{}' pads one to three dimensions after ([batch,] channels), but pad is {} "
                 "and the shape is {}",
                 mode, pad, input.shape());
  }
  Tensor result = input;
  for (int64_t i = 0; i < pairs; ++i) {
    result = pad_along(*this, result, input.dim() - 1 - i, pad[2 * i], pad[2 * i + 1]);
  }
  const MemoryFormat format =
      mode == "circular" ? MemoryFormat::Contiguous : suggested_format(input);
  const bool is_new = std::any_of(pad.begin(), pad.end(), adds_margin);
  return is_new ? contiguous(result, format) : clone(result, format);
}

}  // namespace sampan::op
