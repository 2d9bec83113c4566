"""A progress bar with the best equations so far. It shows only when the work is long and someone can see it."""

import threading
from typing import Any

from lightning import Callback, Trainer
from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from eqdisc.fields.library import with_plain_names
from eqdisc.fields.symbolic import SymbolicField
from eqdisc.fitted.notation import TEXT, written

_SHOWN = 8  # equations


class ProgressBar(Callback):
    """Draws on stderr, in a terminal or a notebook, once training has taken `delay` seconds. It leaves no trace."""

    def __init__(self, delay: float = 1.5):
        self._delay = delay
        self._timer: threading.Timer | None = None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        console = Console(stderr=True)
        if not (trainer.is_global_zero and (console.is_terminal or console.is_jupyter)):
            return
        columns = TextColumn("Fitting: {task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        self._bar = Progress(*columns, console=console)
        self._task, self._best = self._bar.add_task(module.stage, total=1), Text(no_wrap=True, overflow="ellipsis")
        self._live = Live(
            Group(self._bar, self._best), console=console, transient=True, refresh_per_second=4,
            redirect_stdout=False, redirect_stderr=False,
        )  # fmt: skip
        # A timer, since one step may take longer than the delay.
        self._timer = threading.Timer(self._delay, self._live.start, [True])
        self._timer.daemon = True
        self._timer.start()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if self._timer:
            self._bar.update(self._task, description=module.stage, completed=module.share)
            if module.state.has_begun and isinstance(field := module.state.estimate.field, SymbolicField):
                self._best.plain = "\n".join(map(str, written(with_plain_names(field), TEXT)[:_SHOWN]))

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._live.stop()
            self._timer = None

    on_exception = on_train_end
