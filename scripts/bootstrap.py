"""Set up .venv with the tested versions, then train or run the tests. It needs only Python and pip.

python scripts/bootstrap.py train [key=value ...]
python scripts/bootstrap.py test [pytest's arguments]
"""

import argparse
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
# What each task installs, and what it then runs.
TASKS = {
    "train": (".", ["scripts/train.py"]),
    "test": (".[test]", ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    package, command = TASKS[chosen.task]

    venv.create(ENVIRONMENT, with_pip=True)
    python = Path(sysconfig.get_path("scripts", "venv", {"base": ENVIRONMENT})) / "python"
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", flush=True)
    install = ["-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", package]
    for arguments in (install, [*command, *chosen.arguments]):
        if status := subprocess.call([python, *arguments], cwd=ROOT):
            sys.exit(status)


if __name__ == "__main__":
    main()
