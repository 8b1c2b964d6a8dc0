// Trains a small network to tell three spiral arms apart, and saves it as safetensors.
// Usage: train [FILE]
#include <sampan/sampan.h>

#include <cmath>
#include <cstdio>
#include <exception>
#include <numbers>

namespace {

using sampan::Tensor;

constexpr int64_t kArms = 3;
constexpr int64_t kWidth = 64;

struct Batch {
  Tensor points;
  Tensor arms;
};

Batch draw_spirals(int64_t count) {
  const Tensor arm = remainder(sampan::arange(count), kArms);
  const Tensor radius = 0.1 + sampan::rand({count});
  const Tensor angle = arm * (2 * std::numbers::pi / kArms) + 5 * radius;
  const Tensor points = sampan::stack({radius * cos(angle), radius * sin(angle)}, 1);
  return {points + 0.02 * sampan::randn({count, 2}), arm};
}

struct Layer {
  Layer(int64_t inputs, int64_t outputs)
      : weight(set_requires_grad(sampan::randn({outputs, inputs}) / std::sqrt(inputs))),
        bias(set_requires_grad(sampan::zeros({outputs}))) {}

  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }

  Tensor weight;
  Tensor bias;
};

void train_and_save(const char* path) {
  sampan::manual_seed(0);
  const Layer hidden(2, kWidth);
  const Layer output(kWidth, kArms);
  const auto network = [&](const Tensor& points) { return output(relu(hidden(points))); };

  sampan::optim::AdamW optimizer({hidden.weight, hidden.bias, output.weight, output.bias},
                                 {.lr = 0.02});
  for (int step = 1; step <= 500; ++step) {
    const Batch batch = draw_spirals(120);
    const Tensor loss = cross_entropy(network(batch.points), batch.arms);
    optimizer.zero_grad();
    sampan::backward(loss);
    optimizer.step();
    if (step % 100 == 0) std::printf("step %d: loss %.4f\n", step, loss.item().to<double>());
  }

  const sampan::GradMode no_grad(false);
  const Batch test = draw_spirals(3000);
  const Tensor correct = eq(argmax(network(test.points), 1), test.arms);
  std::printf("accuracy %.3f\n", mean(to(correct, sampan::DType::Float32)).item().to<double>());

  // These names load into nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 3)).
  sampan::safetensors::save(path, {{"0.weight", hidden.weight},
                                   {"0.bias", hidden.bias},
                                   {"2.weight", output.weight},
                                   {"2.bias", output.bias}});
  std::printf("saved %s\n", path);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train_and_save(argc > 1 ? argv[1] : "spirals.safetensors");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
