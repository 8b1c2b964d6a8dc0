// Chooses what backward recomputes instead of keeping.
#include <algorithm>
#include <bit>

#include "graph/passes.h"
#include "graph/work.h"
#include "schema/arithmetic.h"
#include "schema/creation.h"
#include "schema/norm.h"

namespace sampan::graph {
namespace {

/// Below this, a recipe is no lighter than the bytes.
constexpr int64_t kSmallest = 16384;

struct Limits {
  /// For each element of the result; none if negative.
  double time;
  size_t nodes;
  /// How many recipes may lean on each other.
  uint32_t depth;

  bool only_cheap() const { return time >= 0; }
};
constexpr Limits kUnderBudget{-1, 64, 48};

/// Unless a budget asks for more, recomputing adds at most this share to the graph's products.
constexpr double kAllowance = 0.05;

// Rough times in nanoseconds on one core, of which only the ratios matter.
constexpr double kMultiplyAdd = 0.022;
constexpr double kArithmeticElement = 0.12;
constexpr double kNormElement = 0.25;
constexpr double kTranscendentalElement = 0.55;

double time_per_element(const Node& node) {
  if (node.is<op::RawRowNorm>()) return kNormElement;
  const bool arithmetic = node.is_copy() || node.is<op::Add>() || node.is<op::Sub>() ||
                          node.is<op::Mul>() || node.is<op::Where>();
  return arithmetic ? kArithmeticElement : kTranscendentalElement;
}

class Chooser {
 public:
  explicit Chooser(Graph& graph)
      : graph_(graph),
        usage_(usage_of(graph)),
        above_(graph.buffers.size()),
        recipe_of_(graph.buffers.size(), kNone) {
    for (const Node& node : graph.nodes) {
      allowance_ += kAllowance * kMultiplyAdd * multiply_adds(node);
      for (const View& view : node.outputs) {
        if (!view.is_tensor() || graph.buffers[view.buffer].fate != Fate::Taped) continue;
        if (&graph.nodes[usage_[view.buffer].producer] != &node) continue;
        taped_.push_back(view.buffer);
        kept_bytes_ += graph.buffers[view.buffer].bytes;
      }
    }
  }

  std::vector<Recipe> choose(int64_t budget) {
    for (const double most : {kArithmeticElement, kNormElement, 2 * kTranscendentalElement}) {
      for (const uint32_t buffer : taped_) {
        if (recipe_of_[buffer] == kNone) try_dropping(buffer, {most, 6, 2});
      }
    }
    if (budget != kNoBudget) {
      for (const uint32_t buffer : largest_first()) {
        if (kept_bytes_ <= budget) break;
        if (recipe_of_[buffer] == kNone) try_dropping(buffer, kUnderBudget);
      }
    }
    for (const Recipe& recipe : recipes_) graph_.buffers[recipe.buffer].fate = Fate::Dead;
    return std::move(recipes_);
  }

 private:
  /// Among equals, every second one goes first, so that those kept are spread along the graph.
  std::vector<uint32_t> largest_first() const {
    std::vector<uint32_t> order = taped_;
    const auto larger = [&](uint32_t a, uint32_t b) {
      return graph_.buffers[a].bytes > graph_.buffers[b].bytes;
    };
    std::stable_sort(order.begin(), order.end(), larger);
    std::vector<int> round(graph_.buffers.size());
    for (size_t i = 0; i < order.size(); ++i) round[order[i]] = std::countr_zero(i + 1);
    std::stable_sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
      return larger(a, b) || (!larger(b, a) && round[a] < round[b]);
    });
    return order;
  }

  static bool is_cheap(const Node& node, uint32_t buffer) {
    return node.is_pointwise() || (node.is<op::RawRowNorm>() && node.outputs[0].buffer == buffer);
  }

  /// The nodes that make `buffer`, back to buffers that outlive the graph.
  bool gather(uint32_t buffer, Limits limits, std::vector<uint32_t>& nodes, Recipe& recipe) const {
    const uint32_t producer = usage_[buffer].producer;
    if (producer == kNone || usage_[buffer].is_rewritten()) return false;
    const Node& node = graph_.nodes[producer];
    if (node.communicates()) return false;
    if (limits.only_cheap() ? !is_cheap(node, buffer) : node.is<op::RawEmpty>()) return false;
    if (std::find(nodes.begin(), nodes.end(), producer) != nodes.end()) return true;
    if (nodes.size() == limits.nodes) return false;
    nodes.push_back(producer);
    for (const View& view : node.inputs) {
      if (!view.is_tensor()) continue;
      if (graph_.buffers[view.buffer].fate == Fate::Dead) {
        if (!gather(view.buffer, limits, nodes, recipe)) return false;
      } else if (usage_[view.buffer].is_rewritten()) {
        return false;
      } else if (std::count(recipe.leaves.begin(), recipe.leaves.end(), view.buffer) == 0) {
        recipe.leaves.push_back(view.buffer);
      }
    }
    return true;
  }

  /// The longest chain of recipes that starts at `buffer`, which is bounded.
  uint32_t depth_below(uint32_t buffer) const {
    return recipe_of_[buffer] == kNone ? 0 : below_[recipe_of_[buffer]];
  }

  /// Records that a chain of `above` recipes leads to `buffer`.
  void lean_on(uint32_t buffer, uint32_t above) {
    if (above <= above_[buffer]) return;
    above_[buffer] = above;
    if (recipe_of_[buffer] == kNone) return;
    for (const uint32_t leaf : recipes_[recipe_of_[buffer]].leaves) lean_on(leaf, above + 1);
  }

  /// Records that the chains through `buffer` have become longer.
  void deepen(uint32_t buffer, uint32_t below) {
    uint32_t& depth = below_[recipe_of_[buffer]];
    if (below <= depth) return;
    depth = below;
    for (const uint32_t user : users_[buffer]) deepen(user, below + 1);
  }

  void try_dropping(uint32_t buffer, Limits limits) {
    const int64_t bytes = graph_.buffers[buffer].bytes;
    Recipe recipe{buffer, {}, {}};
    std::vector<uint32_t> nodes;
    if ((limits.only_cheap() && bytes < kSmallest) || !gather(buffer, limits, nodes, recipe))
      return;
    // A leaf that the tape does not hold anyway might have been freed, but for the recipe.
    int64_t held = 0;
    int64_t read = 0;
    uint32_t below = 1;
    for (const uint32_t leaf : recipe.leaves) {
      read += graph_.buffers[leaf].bytes;
      if (graph_.buffers[leaf].fate == Fate::Live) held += graph_.buffers[leaf].bytes;
      below = std::max(below, depth_below(leaf) + 1);
    }
    if (above_[buffer] + below > limits.depth) return;
    if (limits.only_cheap()) {
      double time = 0;
      for (const uint32_t index : nodes) {
        const Node& node = graph_.nodes[index];
        time += time_per_element(node) * node.outputs[0].count();
      }
      const auto elements = static_cast<double>(graph_.nodes[nodes[0]].outputs[0].count());
      if (held > bytes + bytes / 8 || read > 3 * bytes || time > limits.time * elements) return;
      // One step of arithmetic costs no more than storing its result and loading it again.
      if (time > kArithmeticElement * elements) {
        if (time > allowance_) return;
        allowance_ -= time;
      }
    }

    std::sort(nodes.begin(), nodes.end());
    for (const uint32_t node : nodes) recipe.nodes.push_back(graph_.nodes[node]);
    for (const uint32_t leaf : recipe.leaves) {
      lean_on(leaf, above_[buffer] + 1);
      users_[leaf].push_back(buffer);
    }
    recipe_of_[buffer] = static_cast<uint32_t>(recipes_.size());
    recipes_.push_back(std::move(recipe));
    below_.push_back(0);
    deepen(buffer, below);
    kept_bytes_ -= bytes;
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::vector<uint32_t> taped_;
  int64_t kept_bytes_ = 0;
  double allowance_ = 0;
  std::vector<Recipe> recipes_;
  /// By recipe.
  std::vector<uint32_t> below_;
  /// By buffer.
  std::vector<uint32_t> above_;
  std::vector<uint32_t> recipe_of_;
  std::vector<SmallVector<uint32_t, 2>> users_{graph_.buffers.size()};
};

}  // namespace

std::vector<Recipe> choose_recipes(Graph& graph, int64_t budget) {
  const auto is_taped = [](const Buffer& buffer) { return buffer.fate == Fate::Taped; };
  if (std::none_of(graph.buffers.begin(), graph.buffers.end(), is_taped)) return {};
  return Chooser(graph).choose(budget);
}

}  // namespace sampan::graph
