"""What the operation table's short signals cannot show: each algorithm, accuracy and cost."""

import resource
import time

import numpy as np
import pytest
import scipy.fft

import sampan as torch

# Beyond the short ones: each radix, primes, both sides of the longest packed line, and long lines.
LENGTHS = [100, 243, 441, 625, 1001, 1009, 1024, 2039, 2053, 4096, 4374, 8194, 8198, 10007, 44100]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal((*shape, 2)) @ [1, 1j]


def assert_accurate(found, wanted):
    error = np.linalg.norm(found.numpy() - wanted) / np.linalg.norm(wanted)
    assert (
        error
        <= (8 if found.dtype.to_real() == torch.float64 else 0.5) * torch.finfo(found.dtype).eps
    )


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("lengths", [range(1, 70), LENGTHS], ids=["short", "long"])
def test_every_kind_of_length(lengths, dtype):
    for n in lengths:
        z = noise(5 if n < 5000 else 1, n).astype(dtype)
        for name, x in [("fft", z), ("ifft", z), ("rfft", z.real.copy()), ("irfft", z)]:
            wanted = getattr(scipy.fft, name)(x.astype(np.result_type(x, np.longdouble)), n)
            transform = getattr(torch.fft, name)
            assert_accurate(transform(torch.from_numpy(x), n), wanted)
            assert_accurate(transform(torch.from_numpy(x.T.copy()), n, 0), wanted.T)


def test_small_whole_numbers_are_exact():
    assert torch.fft.fft(torch.arange(4)).tolist() == [6, -2 + 2j, -2, -2 - 2j]
    assert torch.fft.irfft(torch.tensor([6, -2 + 2j, -2])).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("n", [12, 53, 77, 9000])
def test_a_line_depends_on_neither_its_neighbours_nor_the_threads(n):
    x = torch.from_numpy(noise(3 + 20000 // n, n).real)
    x[1] = np.nan
    previous = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        together = torch.fft.rfft(x)
        torch.set_num_threads(1)
        assert torch.equal(together[2:], torch.fft.rfft(x[2:]))
        assert torch.equal(together[0], torch.fft.rfft(x[0]))
    finally:
        torch.set_num_threads(previous)


def test_a_prime_length_is_not_quadratic():
    z = noise(200003)
    start = time.process_time()
    spectrum = torch.fft.fft(torch.from_numpy(z))
    assert time.process_time() - start < 5  # 4e10 complex products would take a minute
    assert_accurate(spectrum, scipy.fft.fft(z))


def test_plans_do_not_pile_up():
    def resident():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

    x, before = torch.ones(1), resident()
    for n in range(1001, 2001, 2):  # 90 MB of plans
        torch.fft.fft(x, n)
    assert resident() - before < 50 << 20


def test_minus_one_keeps_a_length():
    x = torch.from_numpy(noise(3, 4))
    assert torch.equal(torch.fft.fftn(x, (-1, 6)), torch.fft.fftn(x, (3, 6)))
    assert torch.equal(torch.fft.irfftn(x, (2, -1)), torch.fft.irfftn(x, (2, 6)))


@pytest.mark.parametrize("complex_window", [False, True])
def test_istft_undoes_stft(complex_window):
    x = torch.from_numpy(noise(2, 1000).real)
    window = torch.hann_window(100, dtype=torch.float64)
    if complex_window:
        window = torch.polar(window, torch.arange(100, dtype=torch.float64))
    spectra = torch.stft(x, 128, 30, 100, window, return_complex=True)
    found = torch.istft(spectra, 128, 30, 100, window, length=1000, return_complex=complex_window)
    assert (found - x).abs().max() < 1e-13


def test_align_to_window_starts_each_window_at_a_hop():
    x = torch.arange(1.0, 11.0)
    sums = torch.stft(x, 8, 2, 4, center=False, return_complex=True, align_to_window=True)[0]
    assert sums.tolist() == [10, 18, 26, 34]
