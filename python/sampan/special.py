"""Special functions: those of the gamma and error functions, Bessel's, and polynomials."""

from sampan._C import _ops, _special
from sampan._C._special import *  # noqa: F403

digamma = psi = _ops.digamma
erf = _ops.erf
erfc = _ops.erfc
erfinv = _ops.erfinv
exp2 = _ops.exp2
expit = _ops.sigmoid
expm1 = _ops.expm1
gammainc = _ops.igamma
gammaincc = _ops.igammac
gammaln = _ops.lgamma
i0 = modified_bessel_i0 = _ops.i0
log1p = _ops.log1p
log_softmax = _ops.log_softmax
logit = _ops.logit
logsumexp = _ops.logsumexp
modified_bessel_i1 = _special.i1
multigammaln = _ops.mvlgamma
polygamma = _ops.polygamma
round = _ops.round
sinc = _ops.sinc
softmax = _ops.softmax
xlogy = _ops.xlogy
