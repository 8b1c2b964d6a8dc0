from functools import partial

import numpy as np
from scipy.signal import windows

import sampan as torch
from harness import (
    COMPLEX,
    DEVICE,
    DTYPE,
    WIDE_FLOATS,
    Call,
    Data,
    OpCase,
    Raises,
    Scaled,
    Values,
    same,
    to_complex,
    to_real,
)

New = partial(Call, dtype=DTYPE, device=DEVICE)
Spectra = partial(Call, return_complex=True)
Window = partial(Data, low=0.5, high=1, dtype=to_real)
PADDING = {"replicate": "edge", "circular": "wrap"}


def centered(window, width, n_fft):
    before = (n_fft - width) // 2
    return np.pad(np.ones(width) if window is None else window, (before, n_fft - width - before))


def stft(
    x,
    n_fft,
    hop_length=None,
    win_length=None,
    window=None,
    center=True,
    pad_mode="reflect",
    normalized=False,
    onesided=None,
    return_complex=True,
):
    if center:
        x = np.pad(
            x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2,) * 2], PADDING.get(pad_mode, pad_mode)
        )
    starts = range(0, x.shape[-1] - n_fft + 1, hop_length or n_fft // 4)
    frames = np.stack([x[..., s : s + n_fft] for s in starts], -1)
    frames = frames * centered(window, win_length or n_fft, n_fft)[:, None]
    whole = onesided is False or np.iscomplexobj(frames)
    spectra = (np.fft.fft if whole else np.fft.rfft)(
        frames, None, -2, "ortho" if normalized else None
    )
    return spectra if return_complex else np.stack([spectra.real, spectra.imag], -1)


def istft(
    z,
    n_fft,
    hop_length=None,
    win_length=None,
    window=None,
    center=True,
    normalized=False,
    length=None,
    return_complex=False,
):
    hop, window = hop_length or n_fft // 4, centered(window, win_length or n_fft, n_fft)
    frames = (np.fft.ifft if return_complex else np.fft.irfft)(
        z, n_fft, -2, "ortho" if normalized else None
    )
    total = np.zeros((*z.shape[:-2], n_fft + hop * (z.shape[-1] - 1)), frames.dtype)
    envelope = np.zeros(total.shape[-1])
    for t in range(z.shape[-1]):
        total[..., t * hop : t * hop + n_fft] += frames[..., t] * window
        envelope[t * hop : t * hop + n_fft] += window**2
    start = n_fft // 2 * center
    length = length or len(envelope) - 2 * start
    signal = (total / envelope)[..., start : start + length]
    return np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(0, length - signal.shape[-1])])


def window_case(name, reference, *more):
    return OpCase(
        f"{name}_window",
        reference=lambda n, periodic=True, *rest: reference(n, *rest[:1], sym=not periodic),
        samples=lambda n: [New(n), New(n + 1, False), New(1), *more],
        tolerance=Scaled(4, half=1),
        errors=[
            Raises(RuntimeError, "-1", Call(-1)),
            Raises(RuntimeError, "int64", New(3), torch.int64),
        ],
    )


CASES = [
    OpCase(
        "stft",
        reference=stft,
        samples=lambda n: [
            Spectra(Data(n + 9), 8),
            Spectra(Data(n, 11), 5, 2, None, Window(5), normalized=True),
            Spectra(Data(2, n + 9), 8, 3, 5, Window(5), center=False, onesided=False),
            Spectra(Data(n + 4), 4, 2, 3, pad_mode="circular"),
            Call(Data(n + 4), 4, pad_mode="constant", return_complex=False).gives(to_real),
        ],
        dtypes=WIDE_FLOATS + COMPLEX,
        result=to_complex,
        sizes=(5,),
        errors=[
            Raises(RuntimeError, "return_complex", Call(Data(9), 4)),
            Raises(RuntimeError, r"\[2, 2, 9\]", Spectra(Data(2, 2, 9), 4)),
            Raises(RuntimeError, "positive.*2 and 0", Spectra(Data(9), 2)),
            Raises(RuntimeError, "win_length.*5", Spectra(Data(9), 4, 1, 5)),
            Raises(RuntimeError, r"window.*\[3\]", Spectra(Data(9), 4, window=Data(3))),
            Raises(RuntimeError, "shorter", Spectra(Data(3), 4, center=False)),
            Raises(RuntimeError, "onesided", Call(Data(9), 4, onesided=True), torch.complex64),
        ],
    ),
    OpCase(
        "istft",
        reference=istft,
        samples=lambda n: [
            Call(Data(5, n + 2), 8),
            Call(Data(n, 3, 4), 5, 2, None, Window(5), center=False, normalized=True),
            Call(Data(n, 8, 3), 8, 2, 5, Window(5), length=6),
            Call(Data(n, 4, 3), 4, 2, length=9, return_complex=True).gives(same),
        ],
        dtypes=COMPLEX,
        result=to_real,
        sizes=(5,),
        errors=[
            Raises(RuntimeError, "complex.*float32", Call(Data(3, 2), 4), torch.float32),
            Raises(RuntimeError, "3 frequencies", Call(Data(2, 2), 4)),
            Raises(RuntimeError, "skips", Call(Data(3, 2), 4, 3, 2)),
            Raises(RuntimeError, "onesided", Call(Data(3, 2), 4, return_complex=True)),
            Raises(
                RuntimeError,
                "overlapping windows",
                Call(Data(3, 2), 4, 4, 4, Values([0, 1, 1, 1], dtype=to_real)),
            ),
        ],
    ),
    window_case("hann", windows.hann),
    window_case(
        "hamming",
        lambda n, alpha=0.54, *, sym: windows.general_hamming(n, alpha, sym),
        New(6, True, 0.7, 0.3),
    ),
    window_case("blackman", windows.blackman),
    window_case("bartlett", windows.bartlett),
]
