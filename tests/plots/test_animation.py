"""The animation as a file, and in a real browser."""

import io
import os
import re
import shutil

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol

COSTS = np.random.default_rng(0).normal(size=(9, 2)) + [0.6, -0.4]
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1100,800"),
]


@pytest.fixture(scope="module")
def run():
    return ol.play(ol.PrimalDual(ol.ball(2), ol.euclidean, eta=0.8), COSTS)


@pytest.fixture(scope="module")
def page(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("animation") / "my run é.html"
    run.animate(path)
    return path


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options=options, service=webdriver.ChromeService(driver)) as browser:
        yield browser


def caption(browser):
    return browser.find_element("id", "round").text


def pixels(element):
    return plt.imread(io.BytesIO(element.screenshot_as_png))


def dot(browser, name):
    data = browser.find_element("css selector", f"path.{name}").get_attribute("d")
    return np.array(re.fullmatch(r"M(\d+) (\d+)h0", data).groups(), dtype=float)


def test_dragging_the_slider_changes_the_frame(browser, page, run):
    from selenium.webdriver import ActionChains

    browser.get(page.as_uri())
    slider, picture = browser.find_element("id", "slider"), browser.find_element("id", "picture")
    assert caption(browser) == "Round t = 1 of 9"
    first = pixels(picture)
    half = slider.size["width"] // 2 - 5

    def drag(start, distance):
        mouse = ActionChains(browser, duration=20).move_to_element_with_offset(slider, start, 0)
        mouse.click_and_hold().move_by_offset(distance, 0).release().perform()

    drag(-half, half)
    assert caption(browser) == "Round t = 5 of 9"
    assert f"regret {run.regret_curve[4]:.4g}" in browser.find_element("id", "figures").text
    assert (np.abs(pixels(picture) - first) > 0.2).any(axis=2).sum() > 1000
    drag(0, -half)
    assert (np.abs(pixels(picture) - first) > 0.2).any(axis=2).sum() < 10
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_each_frame_shows_its_action_and_dual_step(browser, page, run):
    from selenium.webdriver import Keys

    browser.get(page.as_uri())
    drawn = []
    for _ in COSTS:
        drawn += [dot(browser, "played"), dot(browser, "y")]
        browser.find_element("id", "slider").send_keys(Keys.ARROW_RIGHT)
    expected = np.stack([run.actions, run.actions - 0.8 * COSTS], axis=1).reshape(-1, 2)
    # The page is the plane at one scale, with its vertical axis pointing down.
    drawn, expected = np.array(drawn) - drawn[0], expected * [1, -1]
    scale = np.linalg.norm(drawn) / np.linalg.norm(expected)
    assert scale > 100
    assert_allclose(drawn, scale * expected, atol=1.5)


def test_the_buttons_step_and_play_to_the_end(browser, page):
    from selenium.webdriver.support.wait import WebDriverWait

    browser.get(page.as_uri())
    for button in ["back"] + ["forward"] * 7 + ["back"]:
        browser.find_element("id", button).click()
    assert caption(browser) == "Round t = 7 of 9"
    browser.find_element("id", "play").click()
    WebDriverWait(browser, 30).until(lambda _: caption(browser) == "Round t = 9 of 9")
    assert browser.find_element("id", "play").text == "Play"


def test_two_animations_in_one_notebook_move_apart(browser, run, tmp_path):
    name = '</script><img src=x onerror="alert(1)">$\\oops$'
    x = {name: cp.Variable(5)}
    K = ol.ActionSet(x, [cp.abs(x[name]) <= 1])
    wide = ol.play(ol.RFTL(K, ol.euclidean, eta=0.1), [{name: np.arange(5)}] * 3)
    notebook = tmp_path / "notebook.html"
    cells = run.animate(frames=2)._repr_html_() + wide.animate()._repr_html_()
    notebook.write_text(f'<meta charset="utf-8">{cells}', encoding="utf-8")
    browser.get(notebook.as_uri())
    browser.switch_to.frame(1)
    before = browser.find_element("css selector", "path.stems").get_attribute("d")
    browser.find_element("id", "slider").send_keys("\ue010")  # the End key
    assert caption(browser) == "Round t = 3 of 3"
    assert browser.find_element("css selector", "path.stems").get_attribute("d") != before
    assert browser.find_elements("tag name", "img") == []
    browser.switch_to.default_content()
    browser.switch_to.frame(0)
    assert caption(browser) == "Round t = 1 of 9"


def test_the_file_is_the_page_and_refers_to_nothing_else(page):
    text = page.read_text(encoding="utf-8")
    assert text.startswith("<!doctype html>")
    assert set(re.findall(r'(?:src|href)="(\w+):', text)) == {"data"}
    assert "://" not in text


def test_a_long_run_makes_a_small_file():
    targets = np.random.default_rng(0).normal(size=(600, 2))
    run = ol.play(ol.FTL(ol.box([-1, -1], 1)), map(ol.SquaredDistance, targets))
    animation = run.animate()
    assert len(animation.rounds) == len(set(animation.rounds)) == 120
    assert animation.rounds[:3] == [1, 2, 3]
    assert animation.rounds[-1] == 600
    assert len(animation.html) < 1_000_000


@pytest.mark.parametrize("K", [ol.box(-1, 1), ol.simplex(3), ol.simplex(40), ol.box([1, 1], 1)])
def test_one_round_of_any_set(K):
    animation = ol.play(ol.RFTL(K, ol.euclidean), [np.zeros(K.x.shape)]).animate()
    assert animation.rounds == [1]
    assert "nan" not in animation.html.split("<script>")[1]


def test_one_frame_is_the_last_round(run):
    assert run.animate(frames=1).rounds == [9]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"frames": 0}, "frames"), ({"path": "run.gif"}, r"\.html"), ({"path": 3}, r"\.html")],
)
def test_bad_options(run, options, cause):
    with pytest.raises(ol.OlcvxError, match=cause):
        run.animate(**options)


def test_a_missing_folder_is_named(run, tmp_path):
    with pytest.raises(ol.InputError, match="Cannot write .*absent"):
        run.animate(tmp_path / "absent" / "run.html", frames=1)
