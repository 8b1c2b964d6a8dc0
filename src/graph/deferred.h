// Storage whose bytes come later: from the recording that made it, or from a recipe.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/recorder.h"
#include "graph/plan.h"

namespace sampan::graph {

/// A recipe with the values that it needs.
struct BoundRecipe {
  std::shared_ptr<const Plan> plan;
  const Recipe* recipe;
  std::shared_ptr<const std::vector<Scalar>> numbers;
  /// Each counts this among its readers.
  SmallVector<Ref<Storage>, 4> leaves;
};

class DeferredStorage final : public Storage {
 public:
  explicit DeferredStorage(size_t bytes) : Storage(nullptr, bytes) {}
  ~DeferredStorage() override;

  /// Whether this is new from a recorder's allocate(), or has had its recipe taken.
  static bool lacks_memory(const Storage& storage) {
    return storage.unsettled_data() == nullptr && storage.nbytes() != 0;
  }

  /// Takes the bytes of storage that nothing else reads. That ends the debt, unless a collective is
  /// still writing them.
  void adopt(Ref<Storage> memory);
  /// Leaves the bytes to be recomputed if they are ever wanted.
  void owe(BoundRecipe recipe, Debtor& cook);
  /// Nothing if another thread was first. The caller must see that the bytes get computed.
  std::optional<BoundRecipe> take_recipe();

 private:
  struct Forwarder;

  Ref<Storage> memory_;
  /// Never had one, if absent; else under the lock of the list that it points into.
  std::optional<std::list<BoundRecipe>::iterator> recipe_;
};

/// Gives the recipes that read this storage a copy of it.
void detach_recipes(Storage& leaf);

}  // namespace sampan::graph
