#include "runtime/derived_cache.h"

#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/fork_safe_mutex.h"

namespace sampan {
namespace {

// Slices of one large weight each get a form; the bound stops a sliding window from piling up.
constexpr size_t kFormsPerStorage = 16;
// Without a bound, a large model would take twice its size.
constexpr int64_t kMostBytes = int64_t{384} << 20;

// A weight that was not asked for while another was refused this often gives up its room. Those of
// one large model take turns, and so never push each other out.
constexpr int kPatience = 16;

using Key = SmallVector<int64_t, 24>;

struct Entry {
  Key key;
  Tensor value = {};
  int refusals = 0;
  uint64_t first_refused = 0;
};

/// Entries to free once the lock is released, since their storage may have forms too.
using Dropped = std::vector<Entry>;

struct Forms;

struct Cache {
  ForkSafeMutex mutex;
  std::unordered_set<Forms*> all;
  int64_t bytes = 0;
  uint64_t requests = 0;
};

Cache& cache = *new Cache;

int64_t bytes_of(const Tensor& value) {
  return value.defined() ? static_cast<int64_t>(value.storage()->nbytes()) : 0;
}

/// Only the destructor is called without the lock.
struct Forms : RefCounted {
  Forms() { cache.all.insert(this); }
  ~Forms() override {
    Dropped dropped;
    const std::lock_guard lock(cache.mutex);
    drop(entries.size(), dropped);
    cache.all.erase(this);
  }

  void drop(size_t oldest, Dropped& dropped) {
    for (size_t i = 0; i < oldest; ++i) {
      cache.bytes -= bytes_of(dropped.emplace_back(std::move(entries[i])).value);
    }
    entries.erase(entries.begin(), entries.begin() + static_cast<ptrdiff_t>(oldest));
  }

  uint64_t writes = 0;
  uint64_t last_request = 0;
  std::vector<Entry> entries;
};

/// Null the first time that a key is seen.
Entry* find_entry(Storage& storage, const Key& key, Dropped& dropped) {
  if (!storage.derived) storage.derived = Ref<Forms>::make();
  auto& forms = static_cast<Forms&>(*storage.derived);
  if (forms.writes != storage.writes.get()) forms.drop(forms.entries.size(), dropped);
  forms.writes = storage.writes.get();
  forms.last_request = ++cache.requests;
  const auto found = std::ranges::find(forms.entries, key, &Entry::key);
  if (found != forms.entries.end()) return &*found;
  if (forms.entries.size() == kFormsPerStorage) forms.drop(1, dropped);
  forms.entries.push_back({key});
  return nullptr;
}

void note_refusal(Entry& entry, Dropped& dropped) {
  if (entry.refusals++ == 0) entry.first_refused = cache.requests;
  if (entry.refusals < kPatience) return;
  entry.refusals = 0;
  for (Forms* forms : cache.all) {
    if (forms->last_request < entry.first_refused) forms->drop(forms->entries.size(), dropped);
  }
}

}  // namespace

Tensor cached_form(const Tensor& source, IntRef form, FunctionRef<Tensor()> build) {
  Storage& storage = *source.storage();
  if (storage.is_exposed()) return {};
  Key key = {static_cast<int64_t>(source.dtype()), source.offset().value(), source.dim()};
  for (const IntRef part : {source.extents(), source.steps(), form}) key.append(part);

  Dropped dropped;
  std::unique_lock lock(cache.mutex);
  Entry* entry = find_entry(storage, key, dropped);
  if (entry == nullptr) return {};
  if (entry->value.defined()) return entry->value;
  const int64_t bytes = source.count() * itemsize(source.dtype());
  if (cache.bytes + bytes > kMostBytes) {
    if (bytes <= kMostBytes) note_refusal(*entry, dropped);
    return {};
  }

  lock.unlock();
  Tensor value = build();
  lock.lock();
  // A write during the build has emptied the list, and the key then counts as new.
  entry = find_entry(storage, key, dropped);
  if (entry != nullptr && !entry->value.defined()) cache.bytes += bytes_of(entry->value = value);
  return value;
}

}  // namespace sampan
