"""Run the tests with every dependency at the lower bound that pyproject.toml gives it, in an environment of their own.

python scripts/lowest.py FOLDER [pytest's arguments]

Use Python 3.11, for which the oldest versions have wheels. On Linux, PyTorch is a download of several GB.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def lowest(project):
    """Each requirement that has a lower bound, pinned to it."""
    requirements = [*project["dependencies"], *project["optional-dependencies"]["slurm"]]
    return ["{}=={}".format(*match.groups()) for text in requirements if (match := re.match(r"(.+?)>=([^,;]+)", text))]


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    if not (folder / "pyvenv.cfg").exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    python = Path(sysconfig.get_path("scripts", "venv", {"base": folder})) / "python"
    pins = lowest(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"])
    for arguments in (["pip", "install", *pins, "--editable", ".[test]"], ["pytest", "-n", "auto", *sys.argv[2:]]):
        if status := subprocess.call([python, "-m", *arguments], cwd=ROOT):
            sys.exit(status)
