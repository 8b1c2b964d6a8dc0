#pragma once

#include <string>
#include <string_view>

#include "sampan/op.h"

struct _object;  // NOLINT(bugprone-reserved-identifier): PyObject, without all of Python.h

namespace sampan::python {

/// One overload of one Python name.
struct Entry {
  /// "sampan", "functional", "private" or "Tensor"; "ops" if it was defined at run time.
  std::string_view space;
  const char* name;
  const Op* op;
  /// "Tensor", "Tensor[]", "" for none, or the fields of a named tuple.
  std::string_view results;
  bool in_place;
  bool is_factory;
  bool takes_out;
  /// Starts with a line that gives the signature.
  std::string_view doc;
};

/// Generated from the schema.
Span<Entry> schema_entries();

/// A vectorcall's arguments.
struct RawArguments {
  Span<_object*> positional;
  /// The tuple of keyword names, whose values follow the positional ones; or null.
  _object* names;
};

struct Arguments {
  Tensors inputs;
  SmallVector<Attr, 8> attrs;
  _object* out = nullptr;
  bool requires_grad = false;
  bool pin_memory = false;
};

/// Whether the arguments fit the overload; if not, says why in `problem` unless that is null.
/// Only where `loose` may a tensor of one element stand for a number.
bool parse_arguments(const Entry& entry, RawArguments raw, bool loose, Arguments& parsed,
                     std::string* problem);

}  // namespace sampan::python
