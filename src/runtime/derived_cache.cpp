#include "runtime/derived_cache.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "core/fork_safe_mutex.h"

namespace sampan {
namespace {

// Slices of one large weight each get a form; the bound stops a sliding window from piling up.
constexpr size_t kFormsPerStorage = 16;
// Without a bound, a large model would take twice its size.
constexpr int64_t kMostBytes = int64_t{384} << 20;

std::atomic<int64_t> kept_bytes = 0;

using Key = SmallVector<int64_t, 24>;

struct Forms : RefCounted {
  struct Entry {
    Key key;
    Tensor value;
  };

  ~Forms() override { kept_bytes -= bytes; }

  void recount() {
    int64_t now = 0;
    for (const Entry& entry : entries) {
      if (entry.value.defined()) now += static_cast<int64_t>(entry.value.storage()->nbytes());
    }
    kept_bytes += now - std::exchange(bytes, now);
  }

  uint64_t writes = 0;
  int64_t bytes = 0;
  std::vector<Entry> entries;
};

ForkSafeMutex forms_mutex;

/// Null the first time that a key is seen. The caller holds the lock.
Tensor* find_slot(Storage& storage, const Key& key) {
  if (!storage.derived) storage.derived = Ref<Forms>::make();
  auto& forms = static_cast<Forms&>(*storage.derived);
  if (forms.writes != storage.writes.get()) forms.entries.clear();
  forms.writes = storage.writes.get();
  const auto found = std::find_if(forms.entries.begin(), forms.entries.end(),
                                  [&](const Forms::Entry& entry) { return entry.key == key; });
  if (found != forms.entries.end()) return &found->value;
  if (forms.entries.size() == kFormsPerStorage) forms.entries.erase(forms.entries.begin());
  forms.entries.push_back({key, {}});
  forms.recount();
  return nullptr;
}

}  // namespace

Tensor cached_form(const Tensor& source, IntRef form, FunctionRef<Tensor()> build) {
  Storage& storage = *source.storage();
  if (storage.is_exposed()) return {};
  Key key = {static_cast<int64_t>(source.dtype()), source.offset().value(), source.dim()};
  for (const IntRef part : {source.extents(), source.steps(), form}) key.append(part);

  std::unique_lock lock(forms_mutex);
  const Tensor* slot = find_slot(storage, key);
  if (slot == nullptr) return {};
  if (slot->defined()) return *slot;
  if (kept_bytes + source.count() * itemsize(source.dtype()) > kMostBytes) return {};

  lock.unlock();
  Tensor value = build();
  lock.lock();
  // A write during the build has emptied the list, and the key then counts as new.
  if (Tensor* home = find_slot(storage, key)) *home = value;
  static_cast<Forms&>(*storage.derived).recount();
  return value;
}

}  // namespace sampan
