#include "backends/gpu/launch.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/gpu/texts.h"
#include "core/check.h"
#include "core/int_math.h"
#include "runtime/device/runtime.h"

namespace sampan::gpu {
namespace {

/// Every driver takes a grid of this many blocks.
constexpr int64_t kMostBlocks = int64_t{1} << 22;
/// The rank that a Space of a shared kernel has room for, unless it needs more.
constexpr size_t kUsualRank = 6;

/// A GPU's compiler is quick, and its registers are few. On the host's processor it is the reverse.
int64_t least_specialized(const Driver& driver) {
  static const std::optional<uint64_t> kChosen = accel::read_number("SAMPAN_SPECIALIZE_FROM");
  return static_cast<int64_t>(kChosen.value_or(driver.properties().is_host ? 1U << 18U : 0));
}

/// What an array adds to a specialised kernel's identity.
struct ArrayCode {
  Element element;
  /// Along packs; otherwise -1, and an argument.
  int64_t step;

  static ArrayCode from(int64_t code) { return {static_cast<Element>(code / 3), code % 3 - 1}; }
  int64_t code() const { return static_cast<int64_t>(element) * 3 + step + 1; }
};

template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value),
             sizeof(T));  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace

int64_t team_for(int64_t length) {
  const auto wanted = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(length, 2 * kPack)));
  return std::min(wanted, kThreads);
}

Driver& current_driver() {
  return static_cast<Driver&>(accel::Workspace::current().stream().runtime.accelerator());
}

Launch::Launch(const char* files, const char* name, DType compute, IntRef shape, Span<Named> arrays)
    : files_(files), name_(name), compute_(compute), shape_(shape), steps_(arrays.size(), 1) {
  int64_t work = 1;
  for (const int64_t size : shape) work *= size;
  specialized_ = work >= least_specialized(current_driver());
  for (const Named& named : arrays) {
    Array array = named.array.broadcast(shape);
    array.steps.resize(shape.size(), 0);
    arrays_.push_back({named.name, std::move(array)});
  }
  integer("first_block", 0);
}

Launch& Launch::generated(const std::string& source) {
  generated_ = &source;
  return *this;
}

Launch& Launch::add(const char* name, Kind kind, IntRef words, int64_t constant) {
  if (kind == Kind::Option && specialized_) {
    fields_.push_back({name, kind, words_.size(), 0, words[0]});
    return *this;
  }
  fields_.push_back({name, kind, words_.size(), words.size(), constant});
  if (kind == Kind::Pointer || kind == Kind::Array) pointers_.push_back(words_.size());
  words_.append(words);
  return *this;
}

Launch& Launch::real(const char* name, double value) {
  return add(name, Kind::Real, std::bit_cast<int64_t>(value));
}

Launch& Launch::may_report(ErrorKind kind, const std::string& message, bool is_real) {
  std::string_view operation = accel::Workspace::current().operation();
  if (operation.starts_with('_')) operation.remove_prefix(1);
  Driver& driver = current_driver();
  add("fault_record", Kind::Pointer, reinterpret_cast<int64_t>(driver.fault_record()));
  return integer("fault_code",
                 driver.fault_code({kind, text("{}: {}", operation, message), is_real}));
}

Ints Launch::memory_order(size_t slot) const {
  Ints dims(shape_.size());
  std::iota(dims.begin(), dims.end(), 0);
  const Ints& steps = arrays_[slot].array.steps;
  const auto reach = [&](int64_t d) { return steps[d] == 0 ? INT64_MAX : std::abs(steps[d]); };
  std::sort(dims.begin(), dims.end(),
            [&](int64_t a, int64_t b) { return std::pair(reach(b), a) < std::pair(reach(a), b); });
  return dims;
}

void Launch::follow(int64_t dim, bool packs) {
  packs = packs && specialized_ && shape_[dim] % kPack == 0;
  for (size_t k = 0; k < arrays_.size(); ++k) {
    const Array& array = arrays_[k].array;
    steps_[k] = array.steps[dim];
    if (steps_[k] == 0) continue;
    packs = packs && steps_[k] == 1 &&
            reinterpret_cast<int64_t>(array.data) % (kPack * itemsize(array.dtype())) == 0;
    for (size_t d = 0; d < shape_.size(); ++d) {
      packs = packs && (std::cmp_equal(d, dim) || array.steps[d] % kPack == 0);
    }
  }
  if (packs) pack_ = kPack;
}

int64_t Launch::space(const char* name, IntRef dims, bool packs) {
  // Innermost first. A dimension joins the one inside it if it continues it in every array.
  Ints kept;
  for (size_t i = dims.size(); i-- > 0;) {
    const int64_t d = dims[i];
    if (shape_[d] == 1) continue;
    const bool joins = !kept.empty() && std::ranges::all_of(arrays_, [&](const Named& named) {
      return named.array.steps[d] == named.array.steps[kept.back()] * shape_[kept.back()];
    });
    if (!joins) {
      kept.push_back(d);
      continue;
    }
    shape_[kept.back()] *= std::exchange(shape_[d], 1);
    for (Named& named : arrays_) named.array.steps[d] = 0;
  }
  if (packs && !kept.empty()) follow(kept[0], true);

  const size_t rank = std::max<size_t>(kept.size(), 1);
  const size_t room = specialized_ ? rank : std::max(rank, kUsualRank);
  SmallVector<int64_t, 64> words(2 + room * (1 + arrays_.size()), 0);
  words[0] = words[2] = 1;
  words[1] = static_cast<int64_t>(rank);
  for (size_t i = 0; i < kept.size(); ++i) {
    const int64_t unit = packs && i == 0 ? pack_ : 1;
    words[0] *= words[2 + i] = shape_[kept[i]] / unit;
    for (size_t k = 0; k < arrays_.size(); ++k) {
      words[2 + room * (k + 1) + i] = arrays_[k].array.steps[kept[i]] * unit;
    }
  }
  add(name, Kind::Space, words,
      static_cast<int64_t>(room) * 2 + (specialized_ && words[0] <= UINT32_MAX));
  return words[0];
}

void Launch::run_elementwise(bool packs) { run(space("all", memory_order(), packs)); }

int64_t Launch::lines(int64_t dim, bool packs) {
  if (dim < 0) dim += std::ssize(shape_);
  Ints others = memory_order();
  others.erase(std::find(others.begin(), others.end(), dim) - others.begin());
  follow(dim, packs);
  integer("length", shape_[dim]);
  return space("lines", others);
}

void Launch::run_along(int64_t dim, int64_t per_line) {
  const int64_t count = lines(dim);
  // Neighbouring threads go to neighbouring elements of the first array.
  option("along_line", std::abs(steps_[0]) == 1);
  integer("per_line", per_line);
  run(count * per_line);
}

void Launch::run_teams(int64_t dim) {
  const int64_t count = lines(dim, true);
  const int64_t width = team_for(shape_[dim < 0 ? dim + shape_.size() : dim]);
  option("width", width).run(count * width);
}

void Launch::add_arrays() {
  for (size_t k = 0; k < arrays_.size(); ++k) {
    const Array& array = arrays_[k].array;
    const int64_t bits = array.element == Element::RealNumber
                             ? std::bit_cast<int64_t>(array.value.to_complex().real)
                             : array.value.to<int64_t>();
    const int64_t words[] = {reinterpret_cast<int64_t>(array.data), bits, steps_[k],
                             static_cast<int64_t>(array.element)};
    const ArrayCode code{array.element, pack_ > 1 ? steps_[k] : -1};
    add(arrays_[k].name, Kind::Array, IntRef(words).first(specialized_ ? 3 : 4),
        specialized_ ? code.code() : 0);
  }
}

std::string Launch::identity() const {
  std::string key;
  key.reserve(32 + 24 * fields_.size());
  append_bytes(key, name_);
  append_bytes(key, generated_);
  append_bytes(key, (pack_ * 256 + static_cast<int64_t>(compute_)) * 2 + specialized_);
  for (const Field& field : fields_) {
    append_bytes(key, field.name);
    append_bytes(key, field.count);
    append_bytes(key, field.constant);
  }
  return key;
}

std::string Launch::declaration(const Field& field, size_t& buffers, size_t& arrays) const {
  const std::string own = text("arguments.w{}", field.first);
  switch (field.kind) {
    case Kind::Option:
      return text("const int {} = {};", field.name,
                  specialized_ ? text("{}", field.constant) : "(int)" + own + "[0]");
    case Kind::Integer:
      return text("const long {} = {}[0];", field.name, own);
    case Kind::Integers:
      return text("const long* const {} = {};", field.name, own);
    case Kind::Real:
      return text("const C {} = (C)double_of({}[0]);", field.name, own);
    case Kind::Pointer:
      return text("GLOBAL char* const {} = ADDRESS({}, arguments.p{});", field.name, buffers++,
                  field.first);
    case Kind::Space:
      return text("const Space {0} = {{{1}[0], {2}, {3}, {4}, {1} + 2}};", field.name, own,
                  specialized_ ? text("{}", field.constant / 2) : "(int)" + own + "[1]",
                  field.constant / 2, field.constant % 2);
    case Kind::Array:
      break;
  }
  const ArrayCode code = ArrayCode::from(field.constant);
  return text("const Array {} = {{ADDRESS({}, arguments.p{}), {}[0], {}, 0, {}, {}}};", field.name,
              buffers++, field.first, own, code.step < 0 ? own + "[1]" : text("{}", code.step),
              specialized_ ? text("{}", static_cast<int>(code.element)) : "(int)" + own + "[2]",
              arrays++);
}

std::string compute_definitions(DType compute) {
  const bool floating = is_inexact(compute);
  return text(
      "#undef C\n#undef FLOATING\n#undef SINGLE\n#define C {}\n#define FLOATING {:d}\n"
      "#define SINGLE {:d}\n",
      compute == DType::Float32 ? "float"
      : floating                ? "double"
                                : "long",
      floating, compute == DType::Float32);
}

std::string Launch::source() const {
  std::string members;
  std::string declarations;
  size_t buffers = 0;
  size_t arrays = 0;
  for (const Field& field : fields_) {
    const bool points = field.kind == Kind::Pointer || field.kind == Kind::Array;
    if (points) members += text(" POINTER p{};", field.first);
    if (const size_t rest = field.count - (points ? 1 : 0)) {
      members += text(" long w{}[{}];", field.first, rest);
    }
    declarations += " \\\n  " + declaration(field, buffers, arrays);
  }
  std::string source = text(
      "#define KERNEL_{}\n#define THREADS {}\n#define LANES {}\n#define PACK {}\n"
      "#define SPECIALIZED {:d}\n#define COMPLEX {:d}\n#define ARGUMENTS{}\n#define BUFFERS ",
      name_, kThreads, current_driver().properties().lanes, pack_, specialized_,
      is_complex(compute_), declarations);
  for (size_t i = 0; i < buffers; ++i) source += text(", GLOBAL char* buffer{}", i);
  source += text("\n{}{}{}{}{}typedef struct {{{} }} Arguments;\n", kElementText, kFunctionText,
                 kFoldText, kDrawText, kernel_text("prelude"), members);
  if (generated_ != nullptr) return source + *generated_;
  source += compute_definitions(compute_);
  source += kernel_text("elements");
  for (std::string_view rest = files_; !rest.empty();) {
    const std::string_view file = rest.substr(0, rest.find(' '));
    source += kernel_text(file);
    rest.remove_prefix(std::min(rest.size(), file.size() + 1));
  }
  return source;
}

void Launch::run(int64_t threads) {
  if (threads == 0) return;
  add_arrays();
  Driver& driver = current_driver();
  Handle& cached = driver.kernels[identity()];
  if (cached == nullptr) cached = driver.kernel_for(source());
  const int64_t total = ceil_div(threads, kThreads);
  for (int64_t first = 0; first < total; first += kMostBlocks) {
    words_[0] = first;
    accel::Workspace::current().stream().submit(
        [&driver, kernel = cached, blocks = std::min(kMostBlocks, total - first), words = words_,
         pointers = pointers_](accel::Stream& stream) {
          driver.launch(stream.handle, kernel, blocks, words, pointers);
        });
  }
}

}  // namespace sampan::gpu
