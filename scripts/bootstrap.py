"""Set up .venv with the tested versions, then train or run the tests. It needs only Python and pip.

python scripts/bootstrap.py train [key=value ...]
python scripts/bootstrap.py test [pytest's arguments]
"""

import argparse
import hashlib
import os
import shutil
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


def install(python, package):
    """Install `package` unless that was done for the same requirements."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")) + bytes(ROOT)
    done = ENVIRONMENT / f"installed-{hashlib.sha256(wanted + package.encode()).hexdigest()[:16]}"
    if done.exists():
        return 0
    print(
        f"Installing into {ENVIRONMENT}. PyTorch is a large download: several GB where its build includes CUDA.",
        flush=True,
    )
    if subprocess.run([python, "-c", "import pip"], capture_output=True).returncode:
        subprocess.call([python, "-m", "ensurepip"])
    arguments = ["-m", "pip", "install", "--constraint", "constraints.txt", "--editable", package]
    if not (status := subprocess.call([python, *arguments], cwd=ROOT)):
        done.touch()
    return status


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    package, command = TASKS[chosen.task]

    scripts = sysconfig.get_path("scripts", "venv", {"base": ENVIRONMENT})
    if not shutil.which("python", path=scripts):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    python = shutil.which("python", path=scripts)
    sys.exit(install(python, package) or subprocess.call([python, *command, *chosen.arguments], cwd=ROOT))


if __name__ == "__main__":
    main()
