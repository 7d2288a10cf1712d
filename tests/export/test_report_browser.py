"""The report in a real browser: Chromium or Chrome from the PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from PySide6.QtGui import QImage

import gkviewer
from gkviewer.gui.headless.report_pictures import save_report
from gkviewer.render.theme import theme_named
from gkviewer.workspace.workspace import Workspace
from tests.support import layers_text, trace_of

pytestmark = pytest.mark.thorough
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ODD_NAMES = Path(__file__).parents[1] / "data" / "traps" / "odd_names" / "model.onnx"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if BROWSER is None:
        pytest.skip("no Chromium is installed")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=BROWSER) as launched:
        yield launched


def report_of(trace, folder):
    comparison = gkviewer.compare(trace, device="numpy")
    save_report(Workspace(trace, "model", comparison, (0, len(trace.steps))), folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def layers(qapp, tmp_path_factory):
    trace = trace_of(layers_text(3))
    return trace, report_of(trace, tmp_path_factory.mktemp("report"))


@contextmanager
def visiting(browser, path, fragment="", **settings):
    """Fails on any error in the console, and on any request but for the page and its own pictures."""
    errors, requests = [], []
    with browser.new_context(**settings) as context:
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri() + fragment)
        yield page
    assert errors == []
    assert [url for url in requests if not url.startswith("blob:")] == [path.as_uri()]


def step_shown(page):
    """Once its picture has been decoded."""
    image = page.locator("article:visible img[src]")
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 600
    number = page.locator("article:visible").get_attribute("id")
    assert page.locator("#step-list [aria-current=true]").get_attribute("href") == f"#{number}"
    return int(number.removeprefix("step-"))


def test_keys_buttons_and_the_list_step(browser, layers):
    trace, path = layers
    second_pass = [record for record in trace.passes if record.steps][1].steps.start
    with visiting(browser, path) as page:
        assert step_shown(page) == 1
        presses = ("ArrowRight", 2), ("ArrowLeft", 1), ("Shift+ArrowRight", second_pass), ("Shift+ArrowLeft", 1)
        for key, expected in (*presses, ("ArrowLeft", 0), ("ArrowLeft", 0)):
            page.keyboard.press(key)
            assert step_shown(page) == expected
        page.click("#next")
        assert step_shown(page) == 1
        page.locator("#step-list a").last.click()
        page.keyboard.press("ArrowRight")
        assert step_shown(page) == len(trace.steps) and page.is_disabled("#next")
        page.locator("#passes a").nth(1).click()
        assert step_shown(page) == second_pass


def test_an_address_opens_its_step(browser, layers):
    with visiting(browser, layers[1], "#step-3") as page:
        assert step_shown(page) == 3


@pytest.mark.parametrize(("scheme", "width"), [("light", 1300), ("dark", 1300), ("dark", 380)])
def test_page_and_pictures_follow_the_colour_scheme_and_fit(browser, layers, scheme, width):
    with visiting(browser, layers[1], color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
        step_shown(page)
        theme = theme_named(scheme)
        assert QImage.fromData(page.screenshot()).pixelColor(1, 1) == theme["window"]
        picture = QImage.fromData(page.locator("article:visible img").screenshot())
        assert picture.pixelColor(picture.width() // 2, 3) == theme["canvas"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_odd_names_are_text(browser, qapp, tmp_path):
    trace = gkviewer.optimize(gkviewer.load(ODD_NAMES))
    with visiting(browser, report_of(trace, tmp_path), "#step-0", viewport={"width": 380, "height": 800}) as page:
        for number in range(len(trace.steps) + 1):
            assert step_shown(page) == number
            page.keyboard.press("ArrowRight")
        assert 'in "quoted" <b>&amp;' in page.inner_text("main")
        assert page.locator("h1").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
