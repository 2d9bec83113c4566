"""Redraw docs/images/report.png, the top of a report on simulated data. It needs Chromium and the test extra."""

import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import eqdisc
from eqdisc.report.page import page
from eqdisc.solve.systems import observe

equations = {"prey": "1.1*prey - 0.4*prey*predator", "predator": "0.1*prey*predator - 0.4*predator"}
data = observe(equations, [[10, 5], [3, 1.8]], np.linspace(0, 24, 61), noise=0.25, noise_kind="gaussian")

with sync_playwright() as playwright:
    tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    tab.set_viewport_size({"width": 900, "height": 800})
    tab.set_content(page(eqdisc.fit(data)))
    bottom = tab.evaluate("document.images[0].getBoundingClientRect().bottom")
    shot = tab.screenshot(full_page=True, clip={"x": 0, "y": 16, "width": 900, "height": bottom - 8})
target = Path(__file__).parents[1] / "docs" / "images" / "report.png"
Image.open(io.BytesIO(shot)).convert("RGB").quantize(256, dither=Image.Dither.NONE).save(target, optimize=True)
