"""The page of a large study, as a real browser lays it out."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.report.made_up import MadeUp, guesses, write_study
from tests.support import invoke

BROWSER = next(filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "google-chrome"])), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="no Chromium is on PATH")]
WIDTHS = (1280, 390)
HEIGHT = 800

# The page allows no script, so a page around it does the measuring.
MEASURE = """<script>
onload = () => {
  const measures = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument;
    const all = selector => [...page.querySelectorAll(selector)];
    const box = element => element.getBoundingClientRect();
    const middle = element => box(element).left + box(element).width / 2;
    const ticks = [...page.querySelector(".axis").querySelectorAll("text")];
    const bar = page.querySelector(".bar");
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      height: page.documentElement.scrollHeight,
      answer: page.querySelector(".verdict").innerText,
      first_row: box(all("tr")[1]).bottom,
      images: all("img").map(image => image.naturalWidth > 0),
      fetched: frame.contentWindow.performance.getEntriesByType("resource").map(entry => entry.name),
      injected: all("script, marquee").length,
      classes: all("td:first-child").map(cell => cell.textContent).filter(text => text.startsWith("<marquee>")),
      ticks: ticks.map(tick => [Number(tick.textContent), middle(tick), box(tick).width]),
      dot: [parseFloat(bar.querySelector(".value").textContent), middle(bar.querySelector("circle"))],
    };
  });
  document.body.textContent = JSON.stringify(measures);
};
</script>"""


def write_large_study(out):
    """Write 100 cells of a task with 150 classes."""
    rng = np.random.default_rng(0)
    labels = np.arange(1500) % 150
    cells = []
    for model, views in np.ndindex(10, 10):
        share = 0.7 + 0.015 * model + 0.004 * views
        values = {"model": f"align-attention-{model}", "views": f"fasttext+glove+view{views}"}
        costs = {"model_bytes": int(10 ** rng.uniform(5, 8)), "predict_ms": 2**model * rng.uniform(0.02, 0.04)}
        cells.append(MadeUp(values, guesses(rng, labels, share), dev=share, **costs))
    names = [f"<marquee>balance_not_updated_after_transfer_{number}" for number in range(150)]
    write_study(out, cells, labels, names=names)
    invoke("report", out)


@pytest.fixture(scope="module")
def measures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    write_large_study(folder / "out")
    page = html.escape((folder / "out/report.html").read_text())
    frames = "".join(f'<iframe width="{width}" height="{HEIGHT}" srcdoc="{page}"></iframe>' for width in WIDTHS)
    (folder / "around.html").write_text(f'<!doctype html><meta charset="utf-8">{MEASURE}<body>{frames}')
    # The browser may resolve no name, and its sandbox does not start under root.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--no-proxy-server"]
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={folder / 'profile'}", *offline]
    command = [BROWSER, *options, "--dump-dom", (folder / "around.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    return dict(zip(WIDTHS, json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.S)[1])), strict=True))


@pytest.mark.parametrize("width", WIDTHS)
def test_the_answer_and_the_leaderboard_are_on_the_first_screen_and_nothing_sticks_out(measures, width):
    page = measures[width]
    assert page["answer"].startswith("The recommended cell is align-attention-9 fasttext+glove+view9")
    assert len(re.findall(r"\.( |$)", page["answer"])) == 4
    assert page["first_row"] < HEIGHT
    assert page["overflow"] == 0
    assert measures[1280]["height"] < 12 * HEIGHT


def test_every_figure_shows_nothing_is_fetched_and_every_class_is_there_as_text(measures):
    page = measures[1280]
    assert set(page["images"]) == {True}
    assert (page["fetched"], page["injected"]) == ([], 0)
    assert len(set(page["classes"])) == 150


@pytest.mark.parametrize("width", WIDTHS)
def test_a_difference_is_drawn_where_the_axis_says_and_no_labels_overlap(measures, width):
    values, places, widths = np.transpose(measures[width]["ticks"])
    difference, place = measures[width]["dot"]
    assert 0 in values
    assert np.interp(place, places, values) == pytest.approx(difference, abs=0.002)
    assert np.diff(places).min() > widths.max()
