// Groups nodes that can run interleaved, for loops and for bands.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace sampan::graph {

/// How a node goes over a buffer. Two nodes of a cluster may share a buffer that one of them writes
/// only if their patterns are equal, and not this one.
inline constexpr uint32_t kNoPattern = kNone;

template <class Domain>
struct Cluster {
  /// Absent for a node that runs alone.
  std::optional<Domain> domain;
  /// In order.
  SmallVector<uint32_t, 4> members;
  /// Nodes that run alone, just after it.
  SmallVector<uint32_t, 2> followers;
};

/// A cluster stays open to new members until a node that cannot join it depends on it, and it runs
/// where its last member stood. Open clusters never depend on each other, so none forms a cycle.
template <class Domain>
class Clusters {
 public:
  explicit Clusters(size_t buffers) : uses_(buffers) {}

  /// For each node in turn. `patterns` follows for_each_tensor, and may be empty without a domain.
  /// A node that `can_wait` follows a cluster that it cannot join, rather than close it.
  void add(const Node& node, std::optional<Domain> domain, Span<uint32_t> patterns,
           bool can_wait = false) {
    const auto self = static_cast<uint32_t>(entries_.size());
    if (node.communicates()) {
      while (fence_ < self) close(fence_++);
    }
    entries_.push_back({self, domain.has_value(), std::move(domain)});
    SmallVector<uint32_t, 8> related;
    SmallVector<uint32_t, 8> opposed;
    SmallVector<uint32_t, 8> siblings;
    size_t next = 0;
    for_each_tensor(node, [&](const View& view, bool written) {
      const uint32_t pattern = patterns.empty() ? kNoPattern : patterns[next++];
      for (const Use& use : uses_[view.buffer]) {
        const uint32_t other = find(use.cluster);
        if (!entries_[other].open) continue;
        const bool alike = pattern == use.pattern && pattern != kNoPattern;
        if (written || use.written) {
          (alike ? related : opposed).push_back(other);
        } else if (alike && view.bytes() >= kWorthSharing) {
          siblings.push_back(other);
        }
      }
    });
    const auto is_first = [&](uint32_t other) { return other == opposed[0]; };
    if (can_wait && !opposed.empty() && std::ranges::all_of(opposed, is_first) &&
        std::ranges::all_of(related, is_first)) {
      entries_[self] = {opposed[0], false, std::nullopt};
      for_each_tensor(node, [&](const View& view, bool written) {
        remember(uses_[view.buffer], {opposed[0], kNoPattern, written});
      });
      return;
    }
    for (const uint32_t other : opposed) close(other);
    for (const uint32_t other : related) {
      if (!join(self, other)) close(find(other));
    }
    for (const uint32_t other : siblings) join(self, other);
    next = 0;
    if (!entries_[self].open) return;
    for_each_tensor(node, [&](const View& view, bool written) {
      remember(uses_[view.buffer], {self, patterns[next++], written});
    });
  }

  /// In the order to run them.
  std::vector<Cluster<Domain>> finish() {
    std::vector<uint32_t> position(entries_.size());
    std::vector<Cluster<Domain>> clusters;
    // A cluster's place is that of its last member or follower.
    std::vector<uint32_t> last(entries_.size());
    for (uint32_t i = 0; i < entries_.size(); ++i) last[find(i)] = i;
    for (uint32_t i = 0; i < entries_.size(); ++i) {
      if (last[find(i)] != i) continue;
      position[find(i)] = static_cast<uint32_t>(clusters.size());
      clusters.push_back({entries_[find(i)].domain, {}, {}});
    }
    for (uint32_t i = 0; i < entries_.size(); ++i) {
      Cluster<Domain>& cluster = clusters[position[find(i)]];
      const bool follows = cluster.domain && !entries_[i].domain;
      follows ? cluster.followers.push_back(i) : cluster.members.push_back(i);
    }
    return clusters;
  }

 private:
  /// Nodes that only read the same bytes are joined if there are this many.
  static constexpr int64_t kWorthSharing = 4096;
  static constexpr size_t kMostUses = 12;

  /// A cluster is named by its last member.
  struct Entry {
    uint32_t parent;
    bool open;
    std::optional<Domain> domain;
  };
  struct Use {
    uint32_t cluster;
    uint32_t pattern;
    bool written;
  };
  using Uses = SmallVector<Use, 2>;

  uint32_t find(uint32_t node) {
    while (entries_[node].parent != node) {
      node = entries_[node].parent = entries_[entries_[node].parent].parent;
    }
    return node;
  }

  void close(uint32_t cluster) { entries_[cluster].open = false; }

  bool join(uint32_t self, uint32_t member) {
    const uint32_t other = find(member);
    if (other == self) return true;
    if (!entries_[other].open || !entries_[self].domain->absorb(*entries_[other].domain)) {
      return false;
    }
    entries_[other].parent = self;
    return true;
  }

  void remember(Uses& uses, Use added) {
    for (size_t i = uses.size(); i-- > 0;) {
      const uint32_t cluster = find(uses[i].cluster);
      const bool repeated = cluster == added.cluster && uses[i].pattern == added.pattern;
      if (repeated) added.written = added.written || uses[i].written;
      if (repeated || !entries_[cluster].open) uses.erase(i);
    }
    if (uses.size() == kMostUses) {
      close(find(uses[0].cluster));
      uses.erase(0);
    }
    uses.push_back(added);
  }

  std::vector<Entry> entries_;
  /// All before this one are closed.
  uint32_t fence_ = 0;
  /// For each buffer, its uses by clusters that may still be open.
  std::vector<Uses> uses_;
};

}  // namespace sampan::graph
