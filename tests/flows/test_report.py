import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from scipy.ndimage import gaussian_filter1d

import tw_storage as tw
from benchmarks.beats import BEATS, generate
from tw_flows import report as plots
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.models import load_model
from tw_flows.report.verdict import judge
from tw_flows.stages.align import align
from tw_flows.stages.report import report
from tw_flows.stages.train import train
from tw_model import Settings

MARKUP = "<img src=x onerror=alert(1)> $x^$ 心"
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def run(folder, signal, steps=30, model=None, **columns):
    dims = ("series", "time") if signal.ndim == 2 else ("series", "channel", "time")
    columns = {name: ("series", values) for name, values in columns.items()}
    tw.ingest(source := xr.Dataset({"signal": (dims, signal), **columns}), folder / "series.zarr")
    if model is None:
        train(
            folder / "series.zarr",
            model := folder / "model",
            TrainConfig(model=Settings(steps=steps)),
        )
    align(folder / "series.zarr", model, folder / "aligned.zarr", AlignConfig())
    summary = report(folder / "aligned.zarr", folder / "report.html")
    page = (folder / "report.html").read_text()
    return SimpleNamespace(
        folder=folder, source=source, summary=summary, verdict=summary.verdict, page=page
    )


@pytest.fixture(scope="module")
def beats(tmp_path_factory):
    signal = generate(BEATS["normal"], 1000, seed=0)
    signal[3] = 1
    signal[4] = np.nan
    signal[5] *= -1
    ids = [f"{MARKUP}{row}" for row in range(1000)]
    return run(tmp_path_factory.mktemp("beats"), signal, 150, series_id=ids, label=[MARKUP] * 1000)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    random = np.random.default_rng(0)
    signal = random.normal(size=(120, 60, 16)).cumsum(-1)
    signal[:, :, 3:6][random.random((120, 60, 3)) < 0.5] = np.nan
    return run(
        tmp_path_factory.mktemp("crowded"),
        signal,
        2,
        label=np.arange(120).astype(str)[::2].repeat(2),
    )


def test_real_timing_is_found_on_held_out_series(beats):
    assert (beats.verdict.finding, beats.verdict.held_out, beats.verdict.n_series) == (
        "timing",
        True,
        99,  # One of the hundred has no shape.
    )
    assert beats.verdict.evidence.model.gain > 0.5
    assert f"<h2>{beats.verdict}</h2>" in beats.page


def test_series_from_other_inputs_are_all_held_out(beats, tmp_path):
    new = run(tmp_path, generate(BEATS["normal"], 40, seed=1), model=beats.folder / "model")
    assert (new.verdict.finding, new.verdict.held_out, new.verdict.n_series) == ("timing", True, 40)


@pytest.mark.parametrize(("n_series", "smoothing"), [(60, 0.1), (60, 3), (1000, 3)])
def test_noise_has_nothing_to_align(tmp_path, n_series, smoothing):
    noise = gaussian_filter1d(np.random.default_rng(0).normal(size=(n_series, 64)), smoothing)
    found = run(tmp_path, noise, 150)
    assert str(found.summary).startswith("There is nothing to align")
    assert ("Too few series are known to be new" in found.page) == (n_series < 1000)


def test_a_model_that_leaves_timing_alone_has_missed_it():
    def leave(series, lengths):
        warp = np.tile(np.linspace(0, 1, 128), (len(series), 1))
        return SimpleNamespace(aligned=series, warp=warp)

    model = SimpleNamespace(align=leave, scale_=np.ones(1))
    series = generate(BEATS["normal"], 50, seed=0)[:, None]
    assert judge(model, series, np.zeros(50), held_out=True).finding == "missed"


def test_warps_that_squeeze_a_peak_away_are_a_collapse():
    time = np.linspace(0, 1, 128)

    def squeeze(series, lengths):
        # Two template samples pass over the tenth of each series that holds its peak.
        starts = time[series[:, 0].argmax(-1)].clip(0.1, 0.9) - 0.06
        warp = np.array([np.interp(time, [0, 0.49, 0.505, 1], [0, s, s + 0.12, 1]) for s in starts])
        aligned = np.array([[np.interp(w, time, x)] for w, (x,) in zip(warp, series, strict=True)])
        return SimpleNamespace(aligned=aligned, warp=warp)

    peaks = np.exp(-(((time - np.linspace(0.3, 0.7, 50)[:, None]) / 0.03) ** 2))[:, None]
    model = SimpleNamespace(align=squeeze, scale_=np.ones(1))
    assert judge(model, peaks, np.zeros(50), held_out=True).finding == "collapse"


def test_warps_that_make_plateaus_of_weak_peaks_and_spikes_of_strong_ones_are_a_distortion():
    time, random = np.linspace(0, 1, 128), np.random.default_rng(0)

    def match_heights(series, lengths):
        # Each peak moves to the middle, and takes more of the template the lower it is.
        centre, half = (
            time[series[:, 0].argmax(-1)].clip(0.2, 0.8),
            0.1 / series[:, 0].max(-1).clip(0.4, 3),
        )
        knots = [
            ([0, 0.5 - h, 0.5 + h, 1], [0, c - 0.1, c + 0.1, 1])
            for c, h in zip(centre, half, strict=True)
        ]
        warp = np.array([np.interp(time, *pair) for pair in knots])
        aligned = np.array([[np.interp(w, time, x)] for w, (x,) in zip(warp, series, strict=True)])
        return SimpleNamespace(aligned=aligned, warp=warp)

    peaks = np.exp(-(((time - random.normal(0.5, 0.05, (50, 1))) / 0.05) ** 2))[:, None]
    model = SimpleNamespace(align=match_heights, scale_=np.ones(1))
    heights = random.lognormal(0, 0.5, (50, 1, 1))
    assert judge(model, peaks * heights, np.zeros(50), held_out=True).finding == "distortion"
    assert judge(model, peaks, np.zeros(50), held_out=True).finding == "timing"


def test_timing_is_found_among_series_of_very_different_heights(beats):
    heights = np.random.default_rng(0).lognormal(0, 0.7, (50, 1, 1))
    series, model = (
        generate(BEATS["normal"], 50, seed=1)[:, None],
        load_model(beats.folder / "model"),
    )
    alike, varied = (
        judge(model, x, np.zeros(50), held_out=True) for x in (series, heights * series)
    )
    assert varied.finding == "timing"
    assert varied.evidence.model.gain == pytest.approx(alike.evidence.model.gain, abs=0.02)


def test_a_stray_value_does_not_decide_the_verdict(beats):
    series = generate(BEATS["normal"], 50, seed=1)[:, None]
    series[7, 0, 60] = -9999
    verdict = judge(load_model(beats.folder / "model"), series, np.zeros(50), held_out=True)
    assert (verdict.finding, verdict.n_stray) == ("timing", 1)


def test_new_inputs_beside_the_trained_ones_are_unseen(beats, tmp_path):
    tw.ingest(beats.source, tmp_path / "series.zarr")
    new = run(tmp_path, generate(BEATS["normal"], 40, seed=1), model=beats.folder / "model")
    assert (new.verdict.held_out, new.verdict.n_series, new.verdict.added.n_warped) == (
        True,
        40,
        40,
    )


def test_a_few_series_get_a_page_but_no_verdict(beats, tmp_path):
    signal = np.concatenate([generate(BEATS["normal"], 1, seed=1), np.ones((1, 128))])
    assert run(tmp_path / "one", signal, model=beats.folder / "model").verdict.finding == "too few"
    assert "Constant" in run(tmp_path / "none", signal[1:], model=beats.folder / "model").page


def test_only_a_report_is_replaced_and_only_the_right_model_is_used(beats, crowded, tmp_path):
    store, other = beats.folder / "aligned.zarr", tmp_path / "notes.html"
    other.write_text("mine")
    with pytest.raises(tw.StoreError, match="is not a report"):
        report(store, other)
    with pytest.raises(tw.StoreError, match="is not the model that aligned"):
        report(store, beats.folder / "report.html", model=crowded.folder / "model")
    assert other.read_text() == "mine"


def test_plots_draw_on_the_axes_that_they_return(beats):
    ds = tw.open_aligned(beats.folder / "aligned.zarr").isel(channel=0, group=0, series=slice(9))
    for plot, arguments in {
        plots.plot_overlay: [ds.aligned],
        plots.plot_heatmap: [ds.aligned],
        plots.plot_average: [ds.average, ds.spread],
        plots.plot_spread: [ds.spread, ds.spread],
        plots.plot_outlier: [ds.aligned[5], ds.average, ds.spread],
        plots.plot_warps: [ds.warp],
        plots.plot_training: [{"step": [1, 2], "loss": [2, 1]}],
    }.items():
        ax = Figure().subplots()
        assert plot(*arguments, ax) is ax
        assert ax.has_data()

    figure = plots.plot_before_after(beats.folder / "aligned.zarr")
    np.testing.assert_array_equal(figure.axes[2].lines[0].get_ydata(), ds.average)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.mark.parametrize("width", [390, 1280])
def test_in_a_browser(browser, beats, crowded, width):
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on(
        "request", lambda request: request.url.startswith("file:") or events.append(request.url)
    )
    page.on("console", lambda message: events.append(message.text))

    def check_layout():
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.width > 100)")
        assert events == []

    page.goto((beats.folder / "report.html").as_uri())
    check_layout()
    assert page.locator("#verdict h2").bounding_box()["y"] < 400
    assert page.inner_text("#groups h3").startswith(MARKUP)
    assert page.inner_text("#odd-shape td span") == f"{MARKUP}5"
    assert page.inner_text("#odd-shape figcaption").startswith(f"{MARKUP}5: channel ")
    assert f"Constant: there is no shape to align\t1\t{MARKUP}3" in page.inner_text("#unaligned")

    page.goto((crowded.folder / "report.html").as_uri())
    page.click("text=The other 56 groups")
    check_layout()
    assert page.locator("#groups article:visible").count() == 60
    assert len(crowded.page) < 5e6
