"""Fourier transforms, against NumPy's in f64."""

import numpy as np
import onnx
import pytest
from building import Net, assert_same, f32, ints
from graph_text import check_with_peer

import lowbit

f64 = np.float64
LENGTHS = [*range(1, 34), 60, 97, 194, 400, 512, 1001, 2**10 * 15, 20011]


def as_parts(z):
    return np.stack([z.real, z.imag], -1)


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0] + 0j


@pytest.mark.parametrize("length", LENGTHS)
def test_every_form_at_any_length(length):
    net = Net(20)
    real, both = net.values(2, length, 1, dtype=f64), net.values(2, length, 2, dtype=f64)
    half = both[:, : length // 2 + 1]
    outputs = [net.DFT(net.input(x), inverse=inverse) for x in (real, both) for inverse in (0, 1)]
    expected = [as_parts(f(as_complex(x))) for x in (real, both) for f in (np.fft.fft, np.fft.ifft)]
    outputs.append(net.DFT(net.input(real), onesided=1))
    expected.append(as_parts(np.fft.rfft(real[..., 0])))
    outputs.append(net.DFT(net.input(half), np.int64(length), onesided=1, inverse=1))
    expected.append(np.fft.irfft(as_complex(half), length)[..., None])
    net.check(*outputs, expected=expected, tolerance=1e-14)


@pytest.mark.parametrize("axis", [0, 1, -2])
@pytest.mark.parametrize("length", [3, 4, 14])
@pytest.mark.parametrize("parts", [1, 2])
def test_an_inner_axis_is_cut_or_padded(axis, length, parts):
    net = Net(20)
    x = net.values(5, 6, 7, parts)
    y = net.DFT(net.input(x), net.input(np.int64(length)), net.input(np.int64(axis)))
    expected = np.fft.fft(as_complex(x.astype(f64)), length, axis % 4)
    net.check(y, expected=[as_parts(expected).astype(f32)], tolerance=1e-7)


@pytest.mark.parametrize(("length", "hop"), [(20, 5), (400, 160), (512, 700), (21, 4)])
@pytest.mark.parametrize(("parts", "onesided"), [((), 1), ((1,), 1), ((1,), 0), ((2,), 0)])
def test_short_time_transform(length, hop, parts, onesided):
    net = Net()
    x, window = net.values(2, 3000, *parts), net.values(length)
    y = net.STFT(net.input(x), np.int64(hop), window, onesided=onesided)
    signal = as_complex(x.astype(f64).reshape(2, 3000, -1))
    frames = np.lib.stride_tricks.sliding_window_view(signal, length, 1)[:, ::hop]
    expected = np.fft.fft(frames * window)[..., : length // 2 + 1 if onesided else None]
    net.check(y, expected=[as_parts(expected).astype(f32)], tolerance=1e-7)


@pytest.mark.parametrize("length", [20, 21])
def test_a_negative_first_bin_has_the_phase_pi_by_pytorchs_exported_formula(length):
    net = Net()
    x = np.full((1, length, 1), -1, np.float32)
    real, imaginary = net.run(net.STFT(net.input(x), np.int64(1), "", np.int64(length)))[0, 0, 0]
    assert real == -length
    assert 0 < imaginary < 1e-37


def test_a_nan_stays_in_its_frames():
    net = Net()
    x = net.values(1, 80, 1)
    x[0, 25] = np.nan
    y = net.run(net.STFT(net.input(x), np.int64(20), "", np.int64(20)))
    assert np.isnan(y).any((2, 3)).tolist() == [[False, True, False, False]]


@pytest.mark.parametrize("window", ["Blackman", "Hamming", "Hann"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows(window, periodic):
    net = Net()
    y = getattr(net, f"{window}Window")(net.input(np.int64(400)), periodic=periodic)
    check_with_peer(net.model(y), net.feeds, tolerance=1e-6)


def test_mel_filters_of_a_speech_model():
    net = Net()
    y = net.MelWeightMatrix(*map(np.int64, (80, 400, 16000)), f32(20), f32(8000))
    check_with_peer(net.model(y), {}, tolerance=1e-7)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: n.DFT(x, "", np.int64(-1)), "holds the parts of a number"),
        (lambda n, x: n.DFT(x, np.int64(0)), "length of the transform is 0"),
        (lambda n, x: n.DFT(x, np.int64(2**45)), "out of memory"),
        (lambda n, x: n.DFT(x, inverse=1, onesided=1), "needs complex input"),
        (lambda n, x: n.DFT(n.Reshape(x, ints(1, 2, 4))), "last axis must have size 1"),
        (lambda n, x: n.STFT(x, np.int64(0)), "frame step is 0"),
        (lambda n, x: n.STFT(x, np.int64(1), "", np.int64(9)), "the signal has 8"),
        (lambda n, x: n.STFT(x, np.int64(1), f32([1, 1]), np.int64(4)), "window has shape"),
        (
            lambda n, x: n.MelWeightMatrix(*ints(8, 16, 100), f32(0), f32(99)),
            "outside the spectrum",
        ),
    ],
)
def test_invalid_nodes(build, message):
    net = Net()
    with pytest.raises(lowbit.Error, match=message):
        net.run(build(net, net.input(net.values(1, 8, 1))))


def test_the_quantizer_keeps_the_axis_of_an_old_transform(tmp_path):
    net = Net(17)
    y = net.DFT(net.MatMul(net.image(2, 5, 3, 512), net.values(512, 2)))
    onnx.save(net.model(y), tmp_path / "a.onnx")
    lowbit.quantize_model(tmp_path / "a.onnx", tmp_path / "b.onnx", mode="weight8")
    assert onnx.load(tmp_path / "b.onnx").opset_import[0].version >= 20
    (actual,) = lowbit.InferenceSession(tmp_path / "b.onnx", threads=1).run(None, net.feeds)
    assert_same(actual, net.run(y), 0.02)
