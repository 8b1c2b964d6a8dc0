#include "runtime/derived_cache.h"

#include <algorithm>
#include <vector>

#include "core/fork_safe_mutex.h"

namespace sampan {
namespace {

// Slices of one large weight each get a form; the bound stops a sliding window from piling up.
constexpr size_t kFormsPerStorage = 16;

using Key = SmallVector<int64_t, 24>;

struct Forms : RefCounted {
  struct Entry {
    Key key;
    Tensor value;
  };

  uint64_t writes = 0;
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

  lock.unlock();
  Tensor value = build();
  lock.lock();
  // A write during the build has emptied the list, and the key then counts as new.
  if (Tensor* home = find_slot(storage, key)) *home = value;
  return value;
}

}  // namespace sampan
