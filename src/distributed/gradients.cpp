// Averages gradients in buckets, each of which starts as soon as backward has filled it.
#include <algorithm>

#include "autograd/node.h"
#include "ops/collective.h"
#include "ops/rules.h"
#include "schema/collective.h"

namespace sampan::distributed {
namespace {

/// The first bucket is small, so that the network has work early.
constexpr int64_t kFirstBucketBytes = int64_t{1} << 20;

struct Bucket {
  Tensors parameters = {};
  int64_t bytes = 0;

  // In a backward pass.
  size_t ready = 0;
  /// A gradient grew after the bucket had started, as nested backward passes can make it.
  bool is_stale = false;
  /// The gradients, and then for each the share of the ranks that have one.
  Tensor averaged = {};
};

std::vector<Bucket> fill_buckets(Span<Tensor> parameters, int64_t most_bytes) {
  std::vector<Bucket> buckets;
  std::vector<Bucket> open;
  for (size_t i = parameters.size(); i-- > 0;) {
    const Tensor& parameter = parameters[i];
    auto bucket = std::ranges::find_if(open, [&](const Bucket& other) {
      const Tensor& first = other.parameters[0];
      return first.dtype() == parameter.dtype() && first.device() == parameter.device();
    });
    if (bucket == open.end()) bucket = open.emplace(open.end());
    bucket->parameters.push_back(parameter);
    bucket->bytes += parameter.count() * itemsize(parameter.dtype());
    if (bucket->bytes < std::min(most_bytes, buckets.empty() ? kFirstBucketBytes : INT64_MAX)) {
      continue;
    }
    buckets.push_back(std::move(*bucket));
    open.erase(bucket);
  }
  buckets.insert(buckets.end(), open.begin(), open.end());
  return buckets;
}

}  // namespace

class GradientAverager::State : public std::enable_shared_from_this<State> {
 public:
  State(Span<Tensor> parameters, Group group, const AveragingOptions& options)
      : group_(std::move(group)),
        as_views_(options.as_views),
        buckets_(fill_buckets(parameters, options.bucket_bytes)),
        seen_(parameters.size()) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    for (const auto& remove : removers_) remove();
  }

  void watch() {
    size_t index = 0;
    for (size_t b = 0; b < buckets_.size(); ++b) {
      for (const Tensor& parameter : buckets_[b].parameters) {
        const auto run = [weak = weak_from_this(), b, own = index++](const Tensor& /*none*/) {
          if (const auto state = weak.lock()) state->note_gradient(b, own);
          return Tensor();
        };
        auto hook = std::make_shared<autograd::Node::Hook>(0, run, Ref<autograd::Accumulator>());
        hook->follows_add = true;
        removers_.push_back(autograd::accumulator_of(parameter).add_hook(std::move(hook)));
      }
    }
  }

  void expect(bool averages) {
    is_expected_ = averages;
    if (!averages || !autograd::is_in_backward() || !pass_.expired()) return;
    // The pass may reach no parameter here, though it does on other ranks.
    const auto is_trained = [](const Bucket& bucket) {
      return std::ranges::any_of(bucket.parameters,
                                 [](const Tensor& parameter) { return parameter.requires_grad(); });
    };
    if (std::ranges::any_of(buckets_, is_trained)) begin_pass();
  }

 private:
  void note_gradient(size_t b, size_t parameter) {
    if (!is_expected_) return;
    if (pass_.expired()) begin_pass();
    if (!seen_[parameter]) ++buckets_[b].ready;
    seen_[parameter] = true;
    if (b < started_) buckets_[b].is_stale = true;
    // In one order on every rank, whichever order the gradients come in.
    while (started_ < buckets_.size() &&
           buckets_[started_].ready == buckets_[started_].parameters.size()) {
      start(buckets_[started_++]);
    }
  }

  void begin_pass() {
    started_ = 0;
    seen_.assign(seen_.size(), false);
    for (Bucket& bucket : buckets_) bucket = {std::move(bucket.parameters)};
    const auto token = std::make_shared<bool>();
    pass_ = token;
    autograd::after_backward([token, state = shared_from_this()] { state->end_pass(); });
  }

  void start(Bucket& bucket) const {
    Tensors parts;
    const Tensor used = new_ones(bucket.parameters[0], {std::ssize(bucket.parameters)});
    for (const Tensor& parameter : bucket.parameters) {
      Tensor grad = get_grad(parameter);
      if (!grad.defined()) {
        zero_(select(used, 0, std::ssize(parts)));
        grad = expand(new_zeros(parameter, {}), parameter.shape());
      }
      parts.push_back(std::move(grad));
    }
    parts.push_back(used);
    bucket.averaged = _comm_all_reduce(parts, "avg", group_.name());
  }

  void end_pass() {
    is_expected_ = false;
    while (started_ < buckets_.size()) start(buckets_[started_++]);
    for (Bucket& bucket : buckets_) {
      if (bucket.is_stale) start(bucket);
    }
    for (Bucket& bucket : buckets_) {
      hand_out(bucket.parameters, functional::wait_tensor(std::exchange(bucket.averaged, {})));
    }
  }

  void hand_out(Span<Tensor> parameters, const Tensor& averaged) const {
    int64_t start = 0;
    int64_t share = averaged.count() - std::ssize(parameters);
    for (const Tensor& parameter : parameters) {
      const Tensor part = view(narrow(averaged, 0, start, parameter.count()), parameter.shape());
      const Tensor grad = get_grad(parameter);
      // One that no rank has used keeps no gradient, as in a single process.
      if (grad.defined() || ne(select(averaged, 0, share), 0).item().to<bool>()) {
        if (part.requires_grad()) {
          set_grad(parameter, part);
        } else if (as_views_ && parameter.is_contiguous()) {
          set_grad(parameter, part.unversioned());
        } else {
          set_grad(parameter, copy_(grad.defined() ? grad : empty_like(parameter), part));
        }
      }
      start += parameter.count();
      ++share;
    }
  }

  const Group group_;
  const bool as_views_;
  std::vector<Bucket> buckets_;
  std::vector<std::function<void()>> removers_;
  /// It expires when the backward pass ends, even by an error.
  std::weak_ptr<bool> pass_;
  std::vector<bool> seen_;
  size_t started_ = 0;
  bool is_expected_ = false;
};

GradientAverager::GradientAverager(Span<Tensor> parameters, const Group& group,
                                   const AveragingOptions& options) {
  SAMPAN_CHECK(options.bucket_bytes >= 0, ValueError,
               "GradientAverager: a bucket cannot have {} bytes", options.bucket_bytes);
  for (const Tensor& parameter : parameters) {
    SAMPAN_CHECK(parameter.defined() && parameter.requires_grad() && is_leaf(parameter),
                 RuntimeError, "GradientAverager: parameter {} is not a leaf that requires grad",
                 &parameter - parameters.data());
  }
  state_ = std::make_shared<State>(parameters, group, options);
  state_->watch();
}

void GradientAverager::expect_backward(bool averages) { state_->expect(averages); }

}  // namespace sampan::distributed
