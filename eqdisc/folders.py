"""A run's folder. One process writes it at a time, each file is whole or absent, and result.json marks it finished."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import torch
lazy from filelock import FileLock, Timeout

from eqdisc.errors import InputError

RECORD = "job.json"  # of a job in a sweep
SUMMARY, ARRAYS = "result.json", "weights.npz"
REPORT, METRICS, CHECKPOINT = "report.html", "metrics.json", "checkpoint.ckpt"
CONFIG, VALIDATION = "config.yaml", "validation.html"


def is_one_process(trainer: Mapping[str, Any]) -> bool:
    """Whether Lightning's Trainer runs in a single process under these options."""
    devices = trainer.get("devices", 1)
    if devices in ("auto", -1, "-1") and trainer.get("accelerator", "cpu") != "cpu":
        devices = max(torch.cuda.device_count(), 1)
    count = len(devices) if isinstance(devices, list | tuple) else devices
    return count in (1, "1", "auto") and trainer.get("num_nodes", 1) == 1


def leads(trainer: Mapping[str, Any]) -> bool:
    """Whether this is the process that writes. Lightning, torchrun and srun number the others of a distributed fit."""
    ranks = ("LOCAL_RANK", "NODE_RANK", "RANK", "SLURM_PROCID")
    return is_one_process(trainer) or all(os.environ.get(name, "0") == "0" for name in ranks)


def is_finished(folder: Path) -> bool:
    return (folder / SUMMARY).exists()


def check_unused(folder: Path, *names: str) -> None:
    """Refuse a finished run's folder, and one in which files with these `names` would be overwritten."""
    if is_finished(folder):
        raise InputError(f"{folder} already holds a result. Choose another folder, or remove that one.")
    for name in names:
        if (folder / name).exists() and not (folder / CHECKPOINT).exists():
            raise InputError(f"{folder / name} would be overwritten. Choose another folder, or move that file.")


@contextmanager
def claimed(folder: Path, *names: str) -> Iterator[None]:
    """Make `folder` for the files `names`, and keep other runs out of it. The lock ends with the process."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        check_unused(folder, *names)
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Choose another folder, or let that one end.") from None
    except OSError as error:
        raise unwritable(folder, error) from error
    try:
        check_unused(folder)  # its last owner may have finished since
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # from a library that writes there
            raise unwritable(folder, error) from error
        raise
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def write_whole(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` by name. None of them appears until all are on the disk, and then they appear in order."""
    partials = {name: folder / f".{name}.partial" for name in files}
    try:
        for name, partial in partials.items():
            with partial.open("wb") as file:
                file.write(files[name])
                file.flush()
                os.fsync(file.fileno())
        for name, partial in partials.items():
            partial.replace(folder / name)
    except OSError as error:
        raise unwritable(folder / name, error) from error
    finally:
        for partial in filter(Path.exists, partials.values()):
            partial.unlink()


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} could not be written: {error.strerror}. Check the folder and its free space.")
