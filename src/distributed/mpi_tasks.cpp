// Collectives and messages as series of nonblocking MPI calls. Each begins by checking that the
// ranks mean the same call, since MPI would hang or mix up the bytes if they did not.
#include <algorithm>
#include <array>
#include <map>

#include "core/check.h"
#include "distributed/engine.h"
#include "distributed/exchange.h"

namespace sampan::distributed {
namespace {

using Text = std::array<char, 240>;

/// The same in every process, which std::hash need not be.
int64_t digest_of(std::string_view text) {
  uint64_t digest = 0xcbf29ce484222325U;
  for (const char letter : text) digest = (digest ^ static_cast<uint8_t>(letter)) * 0x100000001b3U;
  return static_cast<int64_t>(digest);
}

Text to_text(const std::string& signature) {
  Text all{};
  const bool fits = signature.size() < all.size();
  const std::string shown =
      fits ? signature : text("{}... {:x}", signature.substr(0, 200), digest_of(signature));
  shown.copy(all.data(), all.size() - 1);
  return all;
}

template <class T>
void divide(T* values, int64_t count, T divisor) {
  constexpr int64_t kBlock = 16;  // a fixed length, which the compiler vectorises
  for (; count >= kBlock; count -= kBlock, values += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) values[i] /= divisor;
  }
  for (int64_t i = 0; i < count; ++i) values[i] /= divisor;
}

/// Counts in units that MPI has a type for: a complex number is two.
class Transfer : public Task {
 protected:
  /// `moved` is the exchange itself, or an empty one for a rehearsal.
  Transfer(const std::shared_ptr<Members>& members, const Exchange& exchange, const Exchange& moved)
      : Task(members, exchange.signature, exchange.kind < Kind::Send),
        kind_(exchange.kind),
        dtype_(exchange.wire_dtype(true)),
        unit_(itemsize(real_dtype(dtype_))),
        is_on_cpu_(moved.device() == kCpu),
        buffers_(moved, members->rank, dtype_) {
    if (moved.is_functional) owed = moved.outputs[0].storage();
    members->size() == 1 ? buffers_.loop_back() : buffers_.move_to_host();
  }

  /// So that a collective that nobody waits for still ends.
  void deliver_early() const {
    if (is_on_cpu_) buffers_.deliver();
  }
  void finish() override {
    if (!is_on_cpu_) buffers_.deliver();
  }

  static const Mpi& mpi() { return Engine::instance().mpi(); }
  int64_t units(int64_t elements) const { return is_complex(dtype_) ? 2 * elements : elements; }

  const Kind kind_;
  const DType dtype_;
  const int64_t unit_;
  const bool is_on_cpu_;
  Buffers buffers_;
};

class Collective final : public Transfer {
 public:
  Collective(const std::shared_ptr<Members>& members, const Exchange& exchange, bool moves)
      : Transfer(members, exchange, moves ? exchange : Exchange{Kind::Barrier, {}}),
        root_(exchange.peer),
        op_(exchange.op),
        moves_(moves),
        claim_(signature) {
    const int64_t sent = units(buffers_.sent_count);
    const int64_t received = units(buffers_.received_count);
    total_ = kind_ <= Kind::Reduce || kind_ == Kind::AllToAll ? std::max(sent, received)
             : kind_ <= Kind::Gather                          ? sent
                                                              : received;
    SAMPAN_CHECK(kind_ <= Kind::Reduce || total_ <= INT32_MAX, RuntimeError,
                 "{} numbers are more than MPI takes from one rank at once; split the tensor",
                 total_);
    if (kind_ != Kind::AllToAll) return;
    sending_ = Parts(exchange.inputs, units(1));
    receiving_ = Parts(exchange.outputs, units(1));
  }

  bool step() override {
    if (group->size() > 1) return (this->*next_)();
    deliver_early();
    return true;
  }

 private:
  struct Parts {
    Parts() = default;
    Parts(Span<Tensor> tensors, int64_t units) {
      for (const Tensor& tensor : tensors) {
        starts.push_back(counts.empty() ? 0 : starts.back() + counts.back());
        counts.push_back(static_cast<int>(tensor.count() * units));
        shapes.push_back(to_text(describe(tensor)));
      }
    }

    std::vector<int> counts;
    std::vector<int> starts;
    std::vector<Text> shapes;
  };

  bool then(bool (Collective::*next)()) {
    next_ = next;
    return false;
  }

  /// The largest digest is the complement of the largest complement only if all are equal.
  bool propose() {
    digests_ = {digest_of(claim_), ~digest_of(claim_)};
    mpi().check(mpi().iallreduce(mpi().in_place, digests_.data(), 2, mpi().type_of_size(8),
                                 mpi().operation(ReduceOp::Max, DType::Int64), group->communicator,
                                 new_request()));
    return then(&Collective::compare);
  }

  bool compare() {
    const Handle byte = mpi().type_of_size(1);
    if (digests_[0] != ~digests_[1]) {
      texts_.assign(group->size(), to_text(claim_));
      mpi().check(mpi().iallgather(mpi().in_place, 0, byte, texts_.data(), sizeof(Text), byte,
                                   group->communicator, new_request()));
      return then(&Collective::complain);
    }
    if (kind_ == Kind::AllToAll && texts_.empty()) {
      texts_.resize(group->size());
      mpi().check(mpi().ialltoall(sending_.shapes.data(), sizeof(Text), byte, texts_.data(),
                                  sizeof(Text), byte, group->communicator, new_request()));
      return then(&Collective::compare_parts);
    }
    is_moving = true;
    return !moves_ || then(&Collective::move);
  }

  bool compare_parts() {
    const auto [sent, wanted] = std::ranges::mismatch(texts_, receiving_.shapes);
    if (sent != texts_.end()) {
      claim_ = text("all_to_all expecting {} from rank {}, which sends {} to rank {}",
                    std::string_view(wanted->data()), group->ranks[sent - texts_.begin()],
                    std::string_view(sent->data()), group->ranks[group->rank]);
    }
    return propose();
  }

  bool complain() {
    std::map<std::string, std::vector<int>> callers;
    for (int i = 0; i < group->size(); ++i) callers[texts_[i].data()].push_back(group->ranks[i]);
    failure = text("the ranks of group '{}' disagree on its collective {}:", group->name, sequence);
    for (const auto& [call, ranks] : callers)
      failure += text("\n  {}: {}", ranks_text(ranks), call);
    return true;
  }

  /// MPI reduces through temporary buffers, which stay in cache if the pieces are small. Each
  /// rank's share of a piece must still be long enough to fill a network.
  int64_t piece_units() const {
    if (kind_ > Kind::Reduce) return total_;
    if (kind_ == Kind::Broadcast) return (int64_t{1} << 30) / unit_;
    return (int64_t{512} << 10) * std::min(group->size(), 1024) / unit_;
  }

  bool move() {
    if (op_ == ReduceOp::Avg && buffers_.received != nullptr) average();
    moved_ += piece_;
    piece_ = static_cast<int>(std::min(total_ - moved_, piece_units()));
    // In all_to_all, other ranks may have something to exchange though this one has nothing.
    const bool is_first = !std::exchange(has_posted_, true);
    if (piece_ == 0 && !(kind_ == Kind::AllToAll && is_first)) {
      deliver_early();
      return true;
    }
    mpi().check(post(buffers_.sent == nullptr ? nullptr : buffers_.sent + moved_ * unit_,
                     buffers_.received == nullptr ? nullptr : buffers_.received + moved_ * unit_));
    return false;
  }

  void average() {
    std::byte* const piece = buffers_.received + moved_ * unit_;
    if (unit_ == 4) return divide<float>(reinterpret_cast<float*>(piece), piece_, group->size());
    divide<double>(reinterpret_cast<double*>(piece), piece_, group->size());
  }

  int post(const std::byte* from, std::byte* to) {
    const Mpi& m = mpi();
    const Handle all = group->communicator;
    const Handle bits = m.type_of_size(unit_);
    const Handle type = m.type_of(real_dtype(dtype_));
    const Handle op = m.operation(op_, real_dtype(dtype_));
    const int n = piece_;
    Handle* const request = new_request();
    switch (kind_) {
      case Kind::AllReduce:
        return m.iallreduce(m.in_place, to, n, type, op, all, request);
      case Kind::Broadcast:
        return m.ibcast(to != nullptr ? to : const_cast<std::byte*>(from), n, bits, root_, all,
                        request);
      case Kind::Reduce:
        return m.ireduce(to != nullptr ? m.in_place : from, to, n, type, op, root_, all, request);
      case Kind::AllGather:
        return m.iallgather(m.in_place, 0, bits, to, n, bits, all, request);
      case Kind::Gather:
        return m.igather(from, n, bits, to, n, bits, root_, all, request);
      case Kind::Scatter:
        return m.iscatter(from, n, bits, to, n, bits, root_, all, request);
      case Kind::ReduceScatter:
        return m.ireduce_scatter_block(from, to, n, type, op, all, request);
      default:
        // MPI refuses two buffers at one address, even if both are empty.
        return m.ialltoallv(from != nullptr ? from : static_cast<const void*>(this),
                            sending_.counts.data(), sending_.starts.data(), bits, to,
                            receiving_.counts.data(), receiving_.starts.data(), bits, all, request);
    }
  }

  const int root_;
  const ReduceOp op_;
  const bool moves_;
  std::string claim_;
  bool (Collective::*next_)() = &Collective::propose;
  std::array<int64_t, 2> digests_{};
  std::vector<Text> texts_;
  Parts sending_;
  Parts receiving_;
  /// In units, of one rank's part.
  int64_t total_ = 0;
  int64_t moved_ = 0;
  int piece_ = 0;
  bool has_posted_ = false;
};

/// A header under the user's tag, doubled, and then the elements under an odd tag of their own, so
/// that they find the recv that took the header.
class Message final : public Transfer {
 public:
  Message(const std::shared_ptr<Members>& members, const Exchange& exchange)
      : Transfer(members, exchange, exchange),
        tag_(2 * exchange.tag),
        tensor_(to_text(describe(kind_ == Kind::Send ? exchange.inputs : exchange.outputs))) {
    peer = exchange.peer;
  }

  bool step() override {
    if (steps_++ == 0) return kind_ == Kind::Send ? send() : receive_header();
    if (kind_ == Kind::Recv && steps_ == 2) return receive();
    deliver_early();
    return true;
  }

 private:
  /// MPI promises tags up to 32,767.
  static constexpr int64_t kOddTags = 16384;

  template <class Byte, class Post>
  void post_pieces(Byte* data, int64_t bytes, Post post) {
    constexpr int64_t kPiece = int64_t{1} << 30;
    for (int64_t done = 0; done < bytes; done += kPiece) {
      mpi().check(post(data + done, static_cast<int>(std::min(kPiece, bytes - done)),
                       mpi().type_of_size(1), peer, header_.tag, group->communicator,
                       new_request()));
    }
    is_moving = true;
  }

  bool send() {
    header_ = {group->rank, static_cast<int>(2 * (group->messages_sent++ % kOddTags) + 1), tensor_};
    mpi().check(mpi().isend(&header_, sizeof header_, mpi().type_of_size(1), peer, tag_,
                            group->communicator, new_request()));
    post_pieces(buffers_.sent, buffers_.sent_count * itemsize(dtype_), mpi().isend);
    return false;
  }

  bool receive_header() {
    mpi().check(mpi().irecv(&header_, sizeof header_, mpi().type_of_size(1),
                            peer < 0 ? mpi().any_source : peer, tag_, group->communicator,
                            new_request()));
    return false;
  }

  bool receive() {
    peer = header_.sender;
    // Thrown, and so the end of the job, since the sender is left waiting.
    SAMPAN_CHECK(header_.tensor == tensor_, RuntimeError,
                 "recv: rank {} expects {}, but rank {} sends {}", group->ranks[group->rank],
                 std::string_view(tensor_.data()), group->ranks[peer],
                 std::string_view(header_.tensor.data()));
    post_pieces(buffers_.received, buffers_.received_count * itemsize(dtype_), mpi().irecv);
    return false;
  }

  struct Header {
    int sender;
    int tag;
    Text tensor;
  };

  const int tag_;
  const Text tensor_;
  Header header_{};
  int steps_ = 0;
};

}  // namespace

std::shared_ptr<Task> make_mpi_task(const std::shared_ptr<Members>& group,
                                    const Exchange& exchange) {
  if (exchange.kind >= Kind::Send) return std::make_shared<Message>(group, exchange);
  return std::make_shared<Collective>(group, exchange, true);
}

std::shared_ptr<Task> make_rehearsal(const std::shared_ptr<Members>& group,
                                     const Exchange& exchange) {
  return std::make_shared<Collective>(group, exchange, false);
}

}  // namespace sampan::distributed
