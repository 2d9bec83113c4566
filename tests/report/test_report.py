"""The report, as Chromium shows it."""

import base64
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

import eqdisc
from eqdisc.report.page import page
from eqdisc.solve.systems import observe
from handmade import handmade

HOSTILE = ["<script>document.title='run'</script>", "$x_$"]
HEADINGS = ["Data against simulation", "Phase portrait and coverage", "Error against size", "Error budget"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report offline, and checks what every report must do."""

    def open_report(result, width=1200):
        file, events = tmp_path / "report.html", []
        file.write_text(page(result), encoding="utf-8")
        tab = browser.new_page(offline=True, viewport={"width": width, "height": 900})
        tab.on("request", lambda request: events.append(request.url))
        tab.on("console", lambda message: events.append(message.text))
        tab.goto(file.as_uri())

        assert [event for event in events if not event.startswith("data:")] == [file.as_uri()]
        assert tab.locator("script, iframe, link").count() == 0
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        return tab

    return open_report


def plotted_words(tab):
    """The texts in each picture."""
    sources = tab.evaluate("[...document.images].map(image => image.src)")
    pictures = [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in sources]
    return [" ".join(text.text for text in picture.iterfind(".//{*}text")) for picture in pictures]


def test_the_verdict_and_typeset_equations_come_first_with_one_state(opened, decay):
    result = eqdisc.fit(decay, eqdisc.Sindy(functions=[]), noise_bound=0.02, lipschitz=0.6)

    tab = opened(result)

    assert tab.locator("h2").all_inner_texts() == ["Verdict: supported", *HEADINGS, "Certificate", "Settings"]
    above, below = (tab.locator("mfrac >> nth=0").locator("> mrow").nth(k).bounding_box() for k in (0, 1))
    assert above["y"] + above["height"] <= below["y"] < 600
    assert float(tab.locator(".equations mn").first.text_content()) == pytest.approx(0.5, abs=0.01)
    assert "field error" in plotted_words(tab)[-1]


@pytest.mark.parametrize("width", [1200, 420])
def test_ten_states_fit_the_page_and_are_all_drawn(opened, width):
    names = [f"concentration_{i}" for i in range(10)]
    coupling = " + ".join(f"0.01*sin({name})" for name in names)

    tab = opened(handmade({name: f"-k*{name} + {coupling}" for name in names}, {"k": 0.5}), width)

    assert tab.locator(".equations > div").count() == 20
    assert "".join(plotted_words(tab)[0].split()).count("concentration_") == 10


def test_names_that_look_like_markup_stay_text(opened):
    made = observe({"x": "-x + y", "y": "-2*y"}, [[1, 2], [2, -1]], np.linspace(0, 3, 30), noise=0.01)
    data = eqdisc.Trajectories(made.t, made.x, HOSTILE, labels=["<b>$a_$", "_b"], time_name="<i>$\\t$")

    tab = opened(eqdisc.fit(data, eqdisc.Sindy(degree=1, functions=[]), noise_bound=0.01, lipschitz=2.5))

    assert tab.title().startswith(f"eqdisc: {HOSTILE[0]}") and tab.locator("b, i").count() == 0
    assert {*HOSTILE, "<i>$\\t$"} <= set(tab.locator("mtext").all_text_contents())
    time, phase, *_ = plotted_words(tab)
    assert all(name in time for name in ("$x_$", "<script>", "run <b>$a_$", "run _b", "<i>$\\t$"))
    assert all(name in phase for name in HOSTILE)


def test_uninformative_data_are_shown_without_an_equation(opened):
    tab = opened(handmade({"x": "k*x"}, {"k": 0.4321}, verdict="uninformative"))

    assert tab.locator("math").count() == 0 and "0.432" not in tab.inner_text("body")
    assert len(words := plotted_words(tab)) == 1 and "simulation" not in words[0].replace("Data and simulation", "")


@pytest.mark.parametrize("side", ["50*x^2 + 50", "log(x - 10)"])
def test_a_model_that_diverges_still_gets_its_report(opened, side):
    tab = opened(handmade({"x": side}, verdict="poor_fit"))

    assert "starts afresh" in tab.inner_text("figcaption >> nth=0")
