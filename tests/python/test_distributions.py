import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import sampan as torch
from sampan import distributions as D


@pytest.fixture(autouse=True)
def _double_precision():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def T(values):
    return torch.tensor(values, dtype=torch.float64)


def close(actual, expected, rtol=1e-8):
    np.testing.assert_allclose(actual.detach().numpy(), expected, rtol, atol=1e-10)


# For each name, ours and SciPy's from two parameters, the second of which is a probability.
SCALAR = {
    "Normal": (D.Normal, stats.norm),
    "Laplace": (D.Laplace, stats.laplace),
    "Cauchy": (D.Cauchy, stats.cauchy),
    "Gumbel": (D.Gumbel, stats.gumbel_r),
    "Uniform": (lambda a, p: D.Uniform(p, a), lambda a, p: stats.uniform(p, a - p)),
    "Exponential": (lambda a, p: D.Exponential(a), lambda a, p: stats.expon(0, 1 / a)),
    "HalfNormal": (lambda a, p: D.HalfNormal(a), lambda a, p: stats.halfnorm(0, a)),
    "HalfCauchy": (lambda a, p: D.HalfCauchy(a), lambda a, p: stats.halfcauchy(0, a)),
    "Weibull": (lambda a, p: D.Weibull(p, a), lambda a, p: stats.weibull_min(a, 0, p)),
    "LogNormal": (D.LogNormal, lambda a, p: stats.lognorm(p, 0, np.exp(a))),
    "Gamma": (D.Gamma, lambda a, p: stats.gamma(a, 0, 1 / p)),
    "Chi2": (lambda a, p: D.Chi2(p), lambda a, p: stats.chi2(p)),
    "Beta": (D.Beta, stats.beta),
    "StudentT": (lambda a, p: D.StudentT(a, 1.0, p), lambda a, p: stats.t(a, 1, p)),
    "Bernoulli": (lambda a, p: D.Bernoulli(p), lambda a, p: stats.bernoulli(p)),
    "Geometric": (lambda a, p: D.Geometric(p), lambda a, p: stats.geom(p, -1)),
    "Binomial": (lambda a, p: D.Binomial(300, p), lambda a, p: stats.binom(300, p)),
    "NegativeBinomial": (D.NegativeBinomial, lambda a, p: stats.nbinom(a, 1 - p)),
    "Poisson": (lambda a, p: D.Poisson(a), lambda a, p: stats.poisson(a)),
    "Poisson.large": (lambda a, p: D.Poisson(40 * a), lambda a, p: stats.poisson(40 * a)),
    "Categorical": (
        lambda a, p: D.Categorical(T([a, 1, a * p])),
        lambda a, p: stats.rv_discrete(values=(range(3), special.softmax(np.log([a, 1, a * p]))))(),
    ),
}


def log_density(reference, x):
    return (
        reference.logpmf(x)
        if hasattr(reference, "logpmf") and isinstance(reference.dist, stats.rv_discrete)
        else reference.logpdf(x)
    )


@pytest.mark.parametrize("name", SCALAR)
def test_formulas_and_draws(name):
    ours, reference = (make(3.0, 0.4) for make in SCALAR[name])
    ours, discrete = pickle.loads(pickle.dumps(ours)), isinstance(reference.dist, stats.rv_discrete)
    levels = np.linspace(0.02, 0.98, 13)
    points = reference.ppf(levels)
    close(ours.log_prob(T(points)), log_density(reference, points))
    if name not in ("Cauchy", "HalfCauchy", "Categorical"):
        close(torch.stack([ours.mean, ours.variance]), reference.stats())
    if not name.startswith(("Poisson", "Negative")):
        close(ours.entropy(), reference.entropy())
    if not discrete and name not in ("Beta", "StudentT"):
        close(ours.cdf(T(points)), levels)
        if name not in ("Gamma", "Chi2"):
            close(ours.icdf(T(levels)), points)
    wide = ours.expand((2, 1))
    draws = wide.sample((10_000,))
    assert draws.shape == wide.log_prob(draws).shape == (10_000, 2, 1)
    below = (draws.numpy().reshape(-1, 1) <= points).mean(0)
    # The Dvoretzky-Kiefer-Wolfowitz bound for a chance of one in 5000.
    assert np.abs(below - reference.cdf(points)).max() < 0.0152


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in SCALAR
        if name
        not in (
            "Gumbel",
            "HalfCauchy",
            "Weibull",
            "StudentT",
            "Binomial",
            "NegativeBinomial",
            "Chi2",
            "Beta",
        )
    ],
)
def test_divergences(name):
    (p, q), (a, b) = ([make(3.0, 0.6), make(3.5, 0.4)] for make in SCALAR[name])

    def term(x):
        return np.exp(log_density(a, x)) * (log_density(a, x) - log_density(b, x))

    low, high = a.support()
    if isinstance(a.dist, stats.rv_discrete):
        expected = term(np.arange(min(high, 400) + 1)).sum()
    else:
        expected = integrate.tanhsinh(
            term,
            [low, *a.ppf([0.5]), 3.5][: 3 if name == "Laplace" else 2],
            [*a.ppf([0.5]), *[3.5] * (name == "Laplace"), high],
        ).integral.sum()
    close(D.kl_divergence(p, q), expected, 1e-6)


@pytest.mark.parametrize("shape", [0.05, 0.9, 7.0, 3e3, 5e6])
def test_gamma_draws_move_with_their_quantiles(shape):
    a = torch.full((50,), shape, requires_grad=True)
    x = D.Gamma(a, 1.0).rsample()
    x.sum().backward()
    level, step = stats.gamma.cdf(x.detach().numpy(), shape), shape * 1e-6
    slope = (stats.gamma.ppf(level, shape + step) - stats.gamma.ppf(level, shape - step)) / 2 / step
    close(a.grad, slope, 1e-5)


def test_dirichlet_and_multinomial():
    a = T([0.5, 2.0, 3.0]).requires_grad_()
    ours, reference = D.Dirichlet(a), stats.dirichlet([0.5, 2, 3])
    x = ours.rsample((20_000,))
    close(ours.log_prob(x[:5]), reference.logpdf(x[:5].detach().numpy().T))
    close(ours.entropy(), reference.entropy())
    close(x.var(0), reference.var(), 0.08)
    close(torch.autograd.grad(x[:, 0].mean(), a)[0], np.array([5, -0.5, -0.5]) / 5.5**2, 0.05)
    other = D.Dirichlet(T([1.0, 1.5, 4.0]))
    close(D.kl_divergence(ours, other), (ours.log_prob(x) - other.log_prob(x)).mean().item(), 0.05)
    counts = D.Multinomial(7, ours.mean)
    k = counts.sample((5000,))
    close(counts.log_prob(k), stats.multinomial(7, reference.mean()).logpmf(k.numpy()))
    close(k.mean(0), 7 * reference.mean(), 0.06)


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix", "scale_tril"])
def test_multivariate_normal(form):
    covariance = np.array([[2.0, 0.6], [0.6, 1.0]])
    convert = {"precision_matrix": np.linalg.inv, "scale_tril": np.linalg.cholesky}.get(
        form, np.copy
    )
    ours = D.MultivariateNormal(T([[1.0, -1.0]] * 3), **{form: T(convert(covariance))})
    reference, x = stats.multivariate_normal([1, -1], covariance), ours.sample((10_000,))
    close(ours.log_prob(x[:4]), reference.logpdf(x[:4].numpy()))
    close(ours.entropy(), [reference.entropy()] * 3)
    close(ours.precision_matrix[0], np.linalg.inv(covariance))
    np.testing.assert_allclose(np.cov(x.numpy().reshape(-1, 2).T), covariance, atol=0.05)
    standard = D.MultivariateNormal(torch.zeros(2), torch.eye(2))
    close(D.kl_divergence(ours, standard), [(3 - np.log(1.64)) / 2] * 3)


def test_derived_distributions():
    base = D.Normal(T([-2.0, 1.0]), 0.5)
    squash = [D.TanhTransform(cache_size=1), D.AffineTransform(1, T([2.0, -3.0]), event_dim=1)]
    squashed = D.TransformedDistribution(base, squash)
    y = squashed.rsample((4,))
    u = (y.numpy() - 1) / [2, -3]
    expected = stats.norm([-2, 1], 0.5).logpdf(np.arctanh(u)) - np.log((1 - u**2) * [2, 3])
    close(squashed.log_prob(y), expected.sum(1))
    mixture = D.MixtureSameFamily(D.Categorical(T([1.0, 3.0])), base)
    x = mixture.sample((20_000,))
    close(
        mixture.log_prob(x), np.log(stats.norm([-2, 1], 0.5).pdf(x.numpy()[:, None]) @ [0.25, 0.75])
    )
    close(x.var(), mixture.variance.item(), 0.04)


def test_impossible_outcomes():
    logits = T([0.0, -np.inf, 0.0]).requires_grad_()
    masked = D.Categorical(logits=logits)
    masked.entropy().backward()
    close(logits.grad, [0, 0, 0])
    close(D.kl_divergence(masked, D.Categorical(torch.ones(3))), np.log(1.5))
    close(D.kl_divergence(D.Categorical(torch.ones(3)), masked), np.inf)
    assert D.OneHotCategorical(logits=logits).sample((100,)).sum(0)[1] == 0


def test_bad_arguments():
    for call, message in (
        (lambda: D.Normal(0.0, -1.0), "scale"),
        (lambda: D.Categorical(logits=T([np.nan, 0])), "logits"),
        (lambda: D.Bernoulli(0.5, 0.0), "either"),
        (lambda: D.Poisson(1.0).log_prob(T(0.5)), "a value"),
        (lambda: D.Normal(torch.zeros(3), 1).log_prob(torch.zeros(2)), "does not fit"),
        (lambda: D.MultivariateNormal(torch.zeros(2), -torch.eye(2)), "positive_definite"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert D.Normal(0.0, -1.0, validate_args=False).scale == -1


UNCOMMON = {
    "Pareto": (lambda: D.Pareto(0.4, 3.0), stats.pareto(3, 0, 0.4)),
    "GeneralizedPareto": (lambda: D.GeneralizedPareto(1, 2, 0.3), stats.genpareto(0.3, 1, 2)),
    "GeneralizedPareto.bounded": (
        lambda: D.GeneralizedPareto(1, 2, -0.3),
        stats.genpareto(-0.3, 1, 2),
    ),
    "GeneralizedPareto.flat": (lambda: D.GeneralizedPareto(1, 2, 0), stats.expon(1, 2)),
    "InverseGamma": (lambda: D.InverseGamma(3.0, 0.4), stats.invgamma(3, 0, 0.4)),
    "FisherSnedecor": (lambda: D.FisherSnedecor(3.0, 7.0), stats.f(3, 7)),
    "Kumaraswamy": (lambda: D.Kumaraswamy(1.0, 3.0), stats.beta(1, 3)),
    "Kumaraswamy.other": (lambda: D.Kumaraswamy(3.0, 1.0), stats.beta(3, 1)),
    "VonMises": (lambda: D.VonMises(0.0, 1.5), stats.vonmises(1.5)),
    "ContinuousBernoulli": (
        lambda: D.ContinuousBernoulli(logits=-3),
        stats.truncexpon(3, 0, 1 / 3),
    ),
    "ContinuousBernoulli.flat": (
        lambda: D.ContinuousBernoulli(logits=-2e-3),
        stats.truncexpon(2e-3, 0, 500),
    ),
    "LogitRelaxedBernoulli": (lambda: D.LogitRelaxedBernoulli(0.5, logits=1), stats.logistic(2, 2)),
}


@pytest.mark.parametrize("name", UNCOMMON)
def test_uncommon_distributions(name):
    ours, reference, levels = UNCOMMON[name][0](), UNCOMMON[name][1], np.linspace(0.02, 0.98, 13)
    points = reference.ppf(levels)
    close(ours.log_prob(T(points)), reference.logpdf(points))
    if not name.startswith(("Von", "Logit")):
        close(torch.stack([ours.mean, ours.variance]), reference.stats(), 1e-6)
    if not name.startswith(("Von", "Logit", "Fisher")):
        close(ours.entropy(), reference.entropy(), 1e-5)
        close(ours.cdf(T(points)), levels)
    draws = ours.expand((2,)).sample((10_000,)).numpy().reshape(-1, 1)
    assert np.abs((draws <= points).mean(0) - levels).max() < 0.0152


def test_distributions_of_vectors_and_matrices():
    factor = T([[1.0], [0.5], [-2.0]])
    low_rank = D.LowRankMultivariateNormal(torch.zeros(3), factor, T([1.0, 2.0, 0.5]))
    covariance = (factor @ factor.T + T([1.0, 2.0, 0.5]).diag()).numpy()
    normal, x = stats.multivariate_normal(cov=covariance), low_rank.sample((20_000,))
    close(low_rank.log_prob(x[:3]), normal.logpdf(x[:3].numpy()))
    close(low_rank.entropy(), normal.entropy())
    np.testing.assert_allclose(np.cov(x.numpy().T), covariance, atol=0.15)
    ours, reference = D.Wishart(4.5, T(covariance)), stats.wishart(4.5, covariance)
    x = ours.sample((20_000,))
    close(ours.log_prob(x[0]), reference.logpdf(x[0].numpy()))
    close(ours.entropy(), reference.entropy())
    close(x.var(0), reference.var(), 0.1)
    close(ours.variance, reference.var())
    # Every correlation is a Beta, stretched to lie from -1 to 1.
    x = D.LKJCholesky(4, 1.5).sample((5000,))
    assert stats.kstest((x @ x.mT)[:, 3, 2].numpy(), stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3
    close(
        D.LKJCholesky(2, 3.0).log_prob(T([[1, 0], [0.6, 0.8]])), stats.beta(3, 3, -1, 2).logpdf(0.6)
    )


def test_relaxed_and_logistic_densities_agree_on_two_categories():
    x = T([0.1, 0.6])
    pair = torch.stack([x, 1 - x], 1)
    expected = stats.logistic(np.log(3) / 0.5, 2).logpdf(special.logit([0.1, 0.6])) - np.log(
        [0.09, 0.24]
    )
    close(D.RelaxedBernoulli(T(0.5), 0.75).log_prob(x), expected)
    relaxed = D.RelaxedOneHotCategorical(T(0.5), T([3.0, 1.0]))
    close(relaxed.log_prob(pair), expected)
    close(relaxed.sample((20_000,)).argmax(1).double().mean(), 0.25, 0.05)
    expected = stats.norm(1, 2).logpdf(special.logit([0.1, 0.6])) - np.log([0.09, 0.24])
    close(D.LogisticNormal(1.0, 2.0).log_prob(pair), expected)


@pytest.mark.parametrize(
    ("constraint", "free"),
    [
        (D.constraints.simplex, lambda y: y[:-1]),
        (D.constraints.corr_cholesky, lambda y: y[tuple(torch.tril_indices(4, 4, -1))]),
        (D.constraints.independent(D.constraints.interval(1.0, 3.0), 1), torch.clone),
        (
            D.constraints.cat([D.constraints.less_than(2.0), D.constraints.positive], -1, [2, 4]),
            torch.clone,
        ),
    ],
)
def test_bijections_and_their_jacobians(constraint, free):
    transform, x = D.biject_to(constraint), torch.randn(6)
    y = transform(x)
    assert constraint.check(y).all()
    assert transform.forward_shape(x.shape) == y.shape
    close(transform.inv(y), x.numpy())
    jacobian = torch.func.jacrev(lambda x: free(transform(x)))(x).numpy()
    close(transform.log_abs_det_jacobian(x, y).sum(), np.linalg.slogdet(jacobian)[1])


def test_more_divergences_match_their_estimates():
    normal = D.Normal(0.5, 2.0)
    for p, q in [
        (D.Gumbel(0.0, 1.0), D.Gumbel(0.5, 2.0)),
        (D.Pareto(2.0, 3.0), D.Pareto(1.0, 2.0)),
        (D.Binomial(5, 0.3), D.Binomial(5, 0.6)),
        (D.ContinuousBernoulli(0.1), D.ContinuousBernoulli(0.9)),
        (D.Gamma(3.0, 2.0), D.Exponential(0.3)),
        (D.Beta(2.0, 3.0), D.Uniform(0.0, 2.0)),
        (D.Laplace(0.0, 0.5), normal),
        (normal, D.Laplace(-2.0, 1.0)),
    ]:
        x = p.sample((40_000,))
        close(D.kl_divergence(p, q), (p.log_prob(x) - q.log_prob(x)).mean().item(), 0.04)
