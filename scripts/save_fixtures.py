"""Save a small run of each model in tests/saved/format-N/, where N is the current format of result.json.

The tests open every run there. Run this when the format number rises, and keep the folders of released formats.
"""

from pathlib import Path

import numpy as np

import eqdisc
from eqdisc.fitted.storage import FORMAT
from eqdisc.solve.systems import observe

MODELS = {
    "sindy": eqdisc.Sindy(degree=2, functions=[]),
    "linear": eqdisc.Linear(),
    "formula": eqdisc.Formula({"x": "-k*x"}),
    "relu_mlp": eqdisc.ReluMLP(width=2),
}

if __name__ == "__main__":
    data = observe({"x": "-0.5*x"}, [[1], [3]], np.linspace(0, 4, 15), noise=0.005)
    for name, model in MODELS.items():
        eqdisc.fit(data, model).save(Path(__file__).parent.parent / "tests/saved" / f"format-{FORMAT}" / name)
