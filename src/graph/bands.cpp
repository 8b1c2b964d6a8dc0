// Fuses loops with the reductions, norms and matrix products around them. Their kernels stay as
// they are, but run on a chunk of rows at a time, so that what passes between them stays in cache.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/geometry.h"
#include "graph/clusters.h"
#include "graph/passes.h"
#include "graph/rows.h"
#include "schema/reduction.h"

namespace sampan::graph {
namespace {

/// Of the widest operand. Chunks depend on sizes alone, so that sums do not depend on the threads.
constexpr int64_t kChunkBytes = 128 << 10;
constexpr int64_t kFewestChunks = 8;
/// Smaller operands stay in cache anyway.
constexpr int64_t kSmallestBytes = 256 << 10;
constexpr uint32_t kMostNodes = 256;

struct Domain {
  /// Every member's rows can be cut into this many equal parts.
  int64_t units;
  int64_t most_chunks;
  int64_t widest;
  uint32_t nodes = 1;

  bool absorb(const Domain& other) {
    const Domain joined{std::gcd(units, other.units), std::min(most_chunks, other.most_chunks),
                        std::max(widest, other.widest), nodes + other.nodes};
    if (joined.units < kFewestChunks || joined.nodes > kMostNodes) return false;
    *this = joined;
    return true;
  }

  std::vector<int64_t> cuts() const {
    const int64_t most = std::min(units, most_chunks);
    auto chunks = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::clamp(widest / kChunkBytes, kFewestChunks, most)));
    if (units < 4 * chunks && units == most) chunks = units;
    // Long chunks start on a cache line, and are whole register tiles of a product.
    const int64_t length = units / chunks;
    const int64_t unit = length >= 768 ? 48 : length >= 48 ? 6 : 1;
    std::vector<int64_t> result;
    result.reserve(chunks + 1);
    for (int64_t i = 0; i < chunks; ++i) {
      result.push_back((length * i + units % chunks * i / chunks + unit / 2) / unit * unit);
    }
    result.push_back(units);
    return result;
  }
};

/// Whether each chunk of the view lies in the same fraction of the buffer.
bool is_aligned(const View& view, const Buffer& buffer) {
  if (view.axis < 0) return false;
  Shape row = view.layout.shape;
  row[view.axis] = 1;
  const int64_t step = view.steps()[view.axis];
  return step * view.extents()[view.axis] * itemsize(view.dtype()) == buffer.bytes &&
         view.layout.offset + reach(row, view.layout.strides) <= step;
}

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph), usage_(usage_of(graph)) {}

  void run() {
    Clusters<Domain> clusters(graph_.buffers.size());
    for (const Node& node : graph_.nodes) {
      SmallVector<uint32_t, 8> patterns;
      const std::optional<Domain> domain = domain_of(node, patterns);
      bool small = true;
      for_each_tensor(node,
                      [&](const View& view, bool) { small &= view.bytes() < kSmallestBytes; });
      clusters.add(node, domain, domain ? Span<uint32_t>(patterns) : Span<uint32_t>(), small);
    }
    local_of_.resize(graph_.buffers.size(), kNone);
    for (const auto& [domain, members, followers] : clusters.finish()) {
      if (members.size() > 1 && domain->widest >= kSmallestBytes) {
        add_band(*domain, members);
      } else {
        for (const uint32_t member : members) nodes_.push_back(std::move(graph_.nodes[member]));
      }
      for (const uint32_t follower : followers) nodes_.push_back(std::move(graph_.nodes[follower]));
    }
    graph_.nodes = std::move(nodes_);
  }

 private:
  std::optional<Domain> domain_of(const Node& node, SmallVector<uint32_t, 8>& patterns) const {
    const std::optional<RowForm> form = node.device == kCpu ? row_form(node) : std::nullopt;
    if (!form || form->most_chunks < kFewestChunks) return std::nullopt;
    Domain domain{form->rows, form->most_chunks, 0};
    bool fits = true;
    for_each_tensor(form->node, [&](const View& view, bool written) {
      const Buffer& buffer = graph_.buffers[view.buffer];
      const bool aligned = is_aligned(view, buffer);
      patterns.push_back(aligned ? 0 : kNoPattern);
      if (aligned) domain.widest = std::max(domain.widest, view.bytes());
      fits = fits && (!written || view.axis >= 0 || view.partial);
    });
    return fits ? std::optional(domain) : std::nullopt;
  }

  /// Gives a partial result room for every chunk's, and adds the node that sums them.
  void spread(View& view, int64_t chunks, std::vector<Node>& sums) {
    const int64_t count = view.count();
    const View all = graph_.temporary({{chunks, count}, view.dtype()}, kCpu);
    const View total{.buffer = view.buffer, .layout = {{count}, view.dtype()}};
    sums.push_back({&op::Sum::op, kCpu, {all}, {total}, {IntRef{0}, false, Attr()}});
    view.buffer = all.buffer;
    local_of_.push_back(kNone);
    usage_.push_back({.reads = 1});
  }

  struct Use {
    uint32_t reads = 0;
    uint32_t first_node = 0;
    uint32_t last_node = 0;
    /// Its first view is written, and so it is made here.
    bool made = false;
    bool aligned = true;
  };

  void add_band(const Domain& domain, Span<uint32_t> members) {
    Node whole{.band = std::make_shared<Band>()};
    Band& band = *whole.band;
    band.cuts = domain.cuts();
    std::vector<Node> sums;
    std::vector<Use> uses;
    for (const uint32_t member : members) {
      const auto position = static_cast<uint32_t>(band.nodes.size());
      Node& node = band.nodes.emplace_back(std::move(row_form(graph_.nodes[member])->node));
      for_each_tensor(node, [&](View& view, bool written) {
        if (view.partial) spread(view, static_cast<int64_t>(band.cuts.size()) - 1, sums);
        uint32_t& local = local_of_[view.buffer];
        if (local == kNone) {
          local = static_cast<uint32_t>(band.locals.size());
          band.locals.push_back({view.buffer});
          uses.push_back(
              {.first_node = position, .made = written && usage_[view.buffer].producer == member});
        }
        Use& use = uses[local];
        use.reads += written ? 0 : 1;
        use.last_node = position;
        use.aligned = use.aligned && is_aligned(view, graph_.buffers[view.buffer]);
        band.locals[local].written = band.locals[local].written || written;
        view.buffer = local;
      });
    }
    place_locals(whole, uses);
    nodes_.push_back(std::move(whole));
    std::move(sums.begin(), sums.end(), std::back_inserter(nodes_));
  }

  /// What nothing outside reads goes in scratch, which is reused as soon as it is free.
  void place_locals(Node& whole, Span<Use> uses) {
    Band& band = *whole.band;
    int64_t longest = 0;
    for (size_t i = 1; i < band.cuts.size(); ++i) {
      longest = std::max(longest, band.cuts[i] - band.cuts[i - 1]);
    }
    std::vector<uint32_t> busy_until;
    for (size_t i = 0; i < uses.size(); ++i) {
      Band::Local& local = band.locals[i];
      const Use& use = uses[i];
      const Buffer& buffer = graph_.buffers[local.buffer];
      local_of_[local.buffer] = kNone;
      const Usage& overall = usage_[local.buffer];
      if (!use.made || !use.aligned || buffer.fate != Fate::Dead || use.reads < overall.reads ||
          overall.is_rewritten()) {
        const View bytes{.buffer = local.buffer, .layout = {{buffer.bytes}, DType::UInt8}};
        if (!use.made && use.reads > 0) whole.inputs.push_back(bytes);
        if (local.written) whole.outputs.push_back(bytes);
        continue;
      }
      // The one that was freed last is the warmest.
      for (uint32_t slot = 0; slot < busy_until.size(); ++slot) {
        const bool warmer = local.scratch == kNone || busy_until[slot] > busy_until[local.scratch];
        if (busy_until[slot] < use.first_node && warmer) local.scratch = slot;
      }
      if (local.scratch == kNone) {
        local.scratch = static_cast<uint32_t>(busy_until.size());
        busy_until.push_back(0);
        band.scratch_bytes.push_back(0);
      }
      busy_until[local.scratch] = use.last_node;
      int64_t& bytes = band.scratch_bytes[local.scratch];
      bytes = std::max(bytes, buffer.bytes / band.cuts.back() * longest);
    }
  }

  Graph& graph_;
  std::vector<Usage> usage_;
  std::vector<Node> nodes_;
  /// By buffer, for the band that is being built.
  std::vector<uint32_t> local_of_;
};

}  // namespace

void fuse_bands(Graph& graph) {
  const auto is_large = [](const Buffer& buffer) { return buffer.bytes >= kSmallestBytes; };
  if (std::any_of(graph.buffers.begin(), graph.buffers.end(), is_large)) Builder(graph).run();
}

}  // namespace sampan::graph
