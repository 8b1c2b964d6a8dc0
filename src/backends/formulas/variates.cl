// Samplers that use a varying amount of randomness, for the CPU and GPUs alike. It follows
// special.cl. Each element's Philox words seed a `state` of its own, so that no draw depends on
// another element or on the threads.

// Up to this many trials or arrivals are drawn one by one.
#define FEW 24

// Strictly between 0 and 1, from SplitMix64 (Steele, Lea and Flood, 2014).
FUNCTION double uniform_variate(ulong* state) {
  ulong z = *state += 0x9e3779b97f4a7c15UL;
  z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9UL;
  z = (z ^ (z >> 27U)) * 0x94d049bb133111ebUL;
  return (double)(((z ^ (z >> 31U)) >> 11U) | 1U) * 0x1p-53;
}

// Marsaglia and Tsang's method (2000).
FUNCTION double gamma_variate(ulong* state, double shape) {
  if (!(shape >= 0) || isinf(shape)) return UNDEFINED;
  const double boost = shape < 1 ? pow(uniform_variate(state), 1 / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  while (true) {
    const double radius = sqrt(-2 * log(uniform_variate(state)));
    const double z = radius * cos(2 * PI * uniform_variate(state));
    const double t = z / (3 * sqrt(d));
    if (t <= -1) continue;
    const double excess = t * (3 + t * (3 + t));
    if (log(uniform_variate(state)) < z * z / 2 + d * (3 * log1p(t) - excess)) {
      return boost * d * (1 + excess);
    }
  }
}

// The median of the trials' uniform numbers is a beta variate, and settles half of them.
FUNCTION double binomial_variate(ulong* state, double trials, double chance) {
  if (!(fabs(trials) < ENDLESS)) return UNDEFINED;
  double successes = 0;
  trials = floor(trials);
  while (trials > FEW) {
    const double rank = floor(trials / 2) + 1;
    const double below = gamma_variate(state, rank);
    const double median = below / (below + gamma_variate(state, trials + 1 - rank));
    if (median < chance) {
      successes += rank;
      trials -= rank;
      chance = (chance - median) / (1 - median);
    } else {
      trials = rank - 1;
      chance /= median;
    }
  }
  for (int i = 0; i < trials; ++i) successes += uniform_variate(state) < chance ? 1 : 0;
  return successes;
}

// The time of a given arrival is a gamma variate, which skips most of the arrivals.
FUNCTION double poisson_variate(ulong* state, double rate) {
  if (!(fabs(rate) < ENDLESS)) return UNDEFINED;
  double arrivals = 0;
  while (rate > FEW) {
    const double skipped = floor(rate * 0.875);
    const double time = gamma_variate(state, skipped);
    if (time >= rate) return arrivals + binomial_variate(state, skipped - 1, rate / time);
    arrivals += skipped;
    rate -= time;
  }
  const double limit = exp(-rate);
  double product = uniform_variate(state);
  while (product > limit) {
    product *= uniform_variate(state);
    arrivals += 1;
  }
  return arrivals;
}
