#include "graph/deferred.h"

#include <typeinfo>

#include "core/fork_safe_mutex.h"
#include "schema/copy.h"

namespace sampan::graph {
namespace {

struct Recipes {
  ForkSafeMutex mutex;
  std::list<BoundRecipe> all;
};

Recipes& recipes() {
  // Never destroyed, because tensors in static variables may outlive anything.
  static Recipes* const instance = new Recipes;
  return *instance;
}

Ref<Storage> copy_of(Storage& storage, Device device) {
  const Layout bytes({static_cast<int64_t>(storage.nbytes())}, DType::UInt8);
  const Tensor operands[] = {Tensor::allocate(bytes, device),
                             Tensor::over(Ref<Storage>::share(&storage), bytes, device)};
  const Op& write = op::RawWrite::op;
  write.kernels[static_cast<size_t>(device.type)].run({write, operands, {}}, {});
  return operands[0].storage();
}

}  // namespace

struct DeferredStorage::Forwarder final : Debtor {
  void settle(Storage& storage) override {
    static_cast<DeferredStorage&>(storage).memory_->data();
    Debtor* self = this;
    storage.debtor.compare_exchange_strong(self, nullptr);
  }
};

DeferredStorage::~DeferredStorage() {
  if (recipe_) take_recipe();
}

void DeferredStorage::adopt(Ref<Storage> memory) {
  // A chain of these could grow without end as buffers are reused.
  Storage& given = *memory;
  memory_ = typeid(given) == typeid(DeferredStorage) ? static_cast<DeferredStorage&>(given).memory_
                                                     : std::move(memory);
  set_data(memory_->unsettled_data());
  static Debtor* const forwarder = new Forwarder;
  debtor.store(memory_->is_owed() ? forwarder : nullptr, std::memory_order_release);
}

void DeferredStorage::owe(BoundRecipe recipe, Debtor& cook) {
  for (const Ref<Storage>& leaf : recipe.leaves) ++leaf->readers;
  const std::lock_guard lock(recipes().mutex);
  recipe_ = recipes().all.insert(recipes().all.end(), std::move(recipe));
  debtor.store(&cook, std::memory_order_release);
}

std::optional<BoundRecipe> DeferredStorage::take_recipe() {
  const std::lock_guard lock(recipes().mutex);
  if (!recipe_) return std::nullopt;
  BoundRecipe recipe = std::move(**recipe_);
  recipes().all.erase(*recipe_);
  recipe_.reset();
  for (const Ref<Storage>& leaf : recipe.leaves) --leaf->readers;
  return recipe;
}

void detach_recipes(Storage& leaf) {
  const auto for_each_use = [&](FunctionRef<void(Ref<Storage>&, Device)> visit) {
    const std::lock_guard lock(recipes().mutex);
    for (BoundRecipe& bound : recipes().all) {
      for (size_t i = 0; i < bound.leaves.size(); ++i) {
        if (bound.leaves[i].get() != &leaf) continue;
        visit(bound.leaves[i], bound.plan->graph.buffers[bound.recipe->leaves[i]].device);
      }
    }
  };
  std::optional<Device> device;
  for_each_use([&](Ref<Storage>&, Device found) { device = found; });
  if (!device) return;
  leaf.data();  // before any kernel, which must not find it owed
  const Ref<Storage> copy = copy_of(leaf, *device);
  for_each_use([&](Ref<Storage>& use, Device) {
    --leaf.readers;
    ++copy->readers;
    use = copy;
  });
}

}  // namespace sampan::graph
