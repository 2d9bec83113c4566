"""The paper's experiments. Each is `f(out, *, seed=0)`: it saves a figure in the folder `out`, and returns numbers."""

from collections.abc import Callable

from eqdisc.experiments.examples import example_3_2, example_3_3, example_4_1, example_4_2, example_4_3, lemma_4_7
from eqdisc.experiments.figures import figure_2, figure_3
from eqdisc.experiments.rates import rates

_ALL = (figure_2, figure_3, example_3_2, example_3_3, example_4_1, example_4_2, example_4_3, lemma_4_7, rates)
EXPERIMENTS: dict[str, Callable[..., dict[str, float]]] = {experiment.__name__: experiment for experiment in _ALL}
