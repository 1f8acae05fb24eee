import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.layouts import read
from tw_storage import InputError, ReadOptions, ingest
from tw_storage.readers.recordings.rhythm import finding


def bump(phase, centre, width):
    return np.exp(-(((phase % 1 - centre) / width) ** 2))


SHAPES = {
    "pulse": (lambda p: bump(p, 0.25, 0.08) + 0.45 * bump(p, 0.55, 0.12), 0.19),
    "breath": (lambda p: np.sin(2 * np.pi * (p - 0.5)), 0.5),
    "plateau": (lambda p: np.tanh(8 * np.sin(2 * np.pi * (p - 0.5))), 0.5),
    "twin peaks": (
        lambda p: bump(p, 0.3, 0.07) + 0.7 * bump(p, 0.45, 0.1) + bump(p, 0.6, 0.1),
        0.25,
    ),
}
"""Each with the phase of its steepest rise."""


def phases(random, period, cycles, speeding=1.0):
    lengths = period * random.lognormal(0, 0.05, cycles) / np.linspace(1, speeding, cycles)
    edges = np.append(0, lengths.cumsum())
    return np.interp(np.arange(edges[-1]), edges, np.arange(cycles + 1))


def cut(signal, **options):
    found = read(signal, find_cycles=True, **options)
    return np.array(found[".position"]), np.array([len(one[0]) for one in found["signal"]])


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(seed=st.integers(0, 99), period=st.integers(60, 400), speeding=st.floats(0.6, 2))
def test_every_subject_is_cut_at_the_same_point_at_any_rate(shape, seed, period, speeding):
    random, (curve, rise) = np.random.default_rng(seed), SHAPES[shape]
    phase = phases(random, period, 40, speeding)
    signal = random.lognormal(0, 3) * (curve(phase) + random.normal(5, 0.03, len(phase)))
    starts, lengths = cut(signal)
    assert 38 <= len(starts) <= 39
    assert np.median(phase[starts] % 1) == pytest.approx(rise, abs=0.03)
    assert phase[starts + lengths] - phase[starts] == pytest.approx(1, abs=0.08)


def test_rests_and_dropouts_are_skipped_and_told(tmp_path):
    random = np.random.default_rng(0)
    phase = phases(random, 100, 90)
    signal = SHAPES["pulse"][0](phase) * ~((phase > 20) & (phase < 50))
    rows = pd.DataFrame(
        {"time": np.arange(len(phase)) / 100, "noise": random.normal(size=len(phase))}
    )
    rows = rows.assign(x=signal + random.normal(0, 0.02, len(phase)))[(phase < 70) | (phase > 75)]
    assert len(cut(rows)[0]) == 19 + 19 + 14
    summary = str(ingest(rows, tmp_path / "out", ReadOptions(find_cycles=True), dry_run=True))
    assert "found the steepest rise of x 55 times, typically 1" in summary
    assert "Rests and breaks between the cycles: 2" in summary


def ecg(random, beats):
    """Every seventh beat is early, wide and inverted."""
    intervals = np.where(np.arange(beats) % 7 == 3, 130, random.integers(190, 230, beats))
    peaks, time = 100 + intervals.cumsum(), np.arange(-50, 100)
    lead = random.normal(0, 0.01, peaks[-1] + 250)
    for number, peak in enumerate(peaks):
        height, width = (-1.2, 6) if number % 7 == 3 else (1, 3)
        beat = height * np.exp(-((time / width) ** 2)) + 0.25 * np.exp(-(((time - 65) / 14) ** 2))
        lead[peak - 50 : peak + 100] += beat
    return peaks, lead


@pytest.mark.parametrize("head", ["time,ECG", "time,ch1\ns,uV"])
def test_heartbeats_of_any_shape_are_found_at_their_r_peak(parse, head):
    peaks, lead = ecg(np.random.default_rng(0), 40)
    rows = "".join(f"\n{n / 250},{1000 * value:.0f}" for n, value in enumerate(lead))
    found = parse(head + rows, find_cycles=True)
    assert found[".position"] == pytest.approx(peaks, abs=3)
    assert {len(beat[0]) for beat in found["signal"]} == {174}


@pytest.mark.parametrize("kind", ["ecg", "x"])
def test_a_long_recording_is_searched_in_blocks_with_no_seam(monkeypatch, kind):
    random = np.random.default_rng(0)
    signal = ecg(random, 150)[1] if kind == "ecg" else SHAPES["pulse"][0](phases(random, 200, 150))
    rows = pd.DataFrame({"time": np.arange(len(signal)) / 250, kind: signal})
    whole, _ = cut(rows)
    monkeypatch.setattr(finding, "BLOCK_ROWS", 8000)
    monkeypatch.setattr(finding, "MARGIN_ROWS", 1500)
    assert cut(rows)[0] == pytest.approx(whole, abs=2)


def test_a_pulse_is_found_on_a_larger_swell_and_under_hum():
    phase = phases(np.random.default_rng(0), 400, 60)
    time = np.arange(len(phase))
    signal = SHAPES["pulse"][0](phase) + 1.5 * np.sin(time / 400) + 0.1 * np.sin(time * np.pi / 5)
    assert len(cut(signal)[0]) == 59


def test_a_rough_length_chooses_between_two_rhythms():
    time = np.arange(8000)
    signal = np.sin(2 * np.pi * time / 80) + 2 * np.sin(2 * np.pi * time / 430)
    assert np.median(cut(signal)[1]) == pytest.approx(80, abs=2)
    assert np.mean(cut(signal, cycle_length=400)[1]) == pytest.approx(430, rel=0.05)


@pytest.mark.parametrize("length", [1, 5, 3000])
def test_noise_has_no_cycles(length):
    noise = np.random.default_rng(0).normal(size=length)
    for signal in (noise, noise.cumsum(), 0 * noise, np.nan * noise):
        with pytest.raises(InputError, match="nothing in 0 repeats"):
            cut(signal)
