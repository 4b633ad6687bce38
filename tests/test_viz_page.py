"""The HTML page, in headless Chromium."""

import shutil

import pytest

import tinygrad_oni as oni
from tinygrad_oni import nn, viz

NAME = '<b>"x"&{y}|é</b></script>'


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, tmp_path):
    model, x = nn.Sequential(nn.ONILinear(4, 4), nn.ReLU(), nn.Linear(4, 2)), oni.randn(5, 4, requires_grad=True)
    with viz.trace():
        loss = model(x).square().sum()
    viz.graph(loss, model, names={NAME: x}, color="gradient", depth=1).save(tmp_path / "g.html")
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    page.goto((tmp_path / "g.html").as_uri())
    yield page
    page.close()
    assert not problems


def titles(page):
    return page.locator(".box .title").all_text_contents()


def box(page, title):
    return page.locator(".box").filter(has=page.get_by_text(title, exact=True))


def test_a_click_opens_and_closes_a_module(page):
    before = titles(page)
    assert before == [NAME, "0: ONILinear", "1: ReLU", "2: Linear", "square", "sum"]
    box(page, "2: Linear").click()
    assert {"2.weight", "2.bias", "matmul"} < set(titles(page))
    page.locator(".open .title").click()
    assert titles(page) == before


def test_a_click_shows_details(page):
    box(page, "square").click()
    details = page.inner_text("#details")
    assert all(
        text in details for text in ["5 \N{MULTIPLICATION SIGN} 2", "grad norm", "loss = model(x)", "from matmul"]
    )


def test_dragging_pans_and_the_wheel_zooms(page):
    target = box(page, "2: Linear")
    start = target.bounding_box()
    page.mouse.move(start["x"] + 9, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(start["x"] + 109, start["y"] + 39, steps=2)
    page.mouse.up()
    assert [target.bounding_box()[axis] - start[axis] for axis in "xy"] == pytest.approx([100, 30], abs=1)
    page.mouse.wheel(0, -600)
    page.wait_for_function("camera.zoom > 2")
    assert target.bounding_box()["width"] > 2 * start["width"]
    page.click("#fit")
    assert target.bounding_box() == pytest.approx(start)


def test_search_finds_and_reveals_what_is_folded(page):
    page.fill("#search", "GAIN")
    assert (page.inner_text("#matches"), page.locator(".match .title").all_text_contents()) == (
        "1 found",
        ["0: ONILinear"],
    )
    page.press("#search", "Enter")
    assert page.locator(".selected .title").all_text_contents() == ["0.gain"]


def test_stepping_follows_the_backward_pass(page):
    seen = []
    for _ in range(4):
        page.keyboard.press("ArrowRight")
        seen.append(page.inner_text("#details h2"))
    assert seen == ["sum", "square", "matmul", "relu"]
    page.click("#previous")
    assert (page.inner_text("#details h2"), page.locator(".flowing").count()) == ("matmul", 3)
    assert "relu" in page.locator(".waiting .title").all_text_contents()
