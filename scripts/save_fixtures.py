"""Save a small run of each kind of model in tests/saved/format-N/, where N is the current format of result.json.

The tests open every run there. Run this when the format number rises, and keep the folders of released formats.
"""

import sys
from pathlib import Path

import numpy as np

from eqdisc.fitted.storage import FORMAT

ROOT = Path(__file__).parent.parent
sys.path += [str(ROOT / "tests"), str(ROOT / "scripts/benchmarks")]

from kinds import KINDS, behaviour, fitted  # noqa: E402

if __name__ == "__main__":
    for name in KINDS:
        folder, result = ROOT / "tests/saved" / f"format-{FORMAT}" / name, fitted(name)
        result.save(folder)
        np.savetxt(folder / "simulated.txt", behaviour(result), "%.6g")
