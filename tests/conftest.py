import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of measured data, scenarios and reference values, which is not part of the project."""
    if not os.environ.get("EQDISC_DATA"):
        pytest.skip("EQDISC_DATA does not name the folder of evaluation data")
    return Path(os.environ["EQDISC_DATA"])
