"""A best-first search over linear structures: modes, dead times, a direct term, and starts at rest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqdisc import thresholds
from eqdisc.data.inputs import Array
from eqdisc.search.modes import DOSED, HELD, RAMPED, TRIGGER, Modes, Response, Solved

_HIGHEST_ORDER = 6
_EXPANDED = 16  # structures whose neighbours are fitted
_LAGS, _RATES = 24, 9  # on the grids from which a dead time and a real pole start


def effective_size(residual: Array) -> float:
    """How many of some residuals, in their order, count as independent: by their integrated autocorrelation.

    Correlated ones are the flaws of a model, and a longer record adds little to what those say.
    """
    n = len(residual)
    rho = np.fft.irfft(np.abs(np.fft.rfft(residual, 2 * n)) ** 2)[1 : n // 4 + 2] / (residual @ residual + 1e-300)
    if max(rho[0], rho[:6].mean() * 6**0.5) < 3 / np.sqrt(n):
        return float(n)
    size = n / (1 + 2 * rho[: np.r_[rho < 0, True].argmax()].sum())
    return float(min(max(min(size, thresholds.FLAWED_SIZE * np.sqrt(n)), thresholds.LEAST_EFFECTIVE_SIZE), n))


class _Search:
    def __init__(self, response: Response, floor: float, highest: int):
        self.highest = highest
        self.response, self.fits, self.tried = response, dict[tuple, Solved](), dict[tuple, float]()
        self._checked: dict[Modes, bool] = {}
        self.floor = len(response.y) * floor**2
        self.rates = np.geomspace(0.5 / response.span, 1.5 / response.step, _RATES)

    def squares(self, solved: Solved) -> float:
        return float(np.nan_to_num(solved.residual @ solved.residual, nan=np.inf)) + self.floor

    def _undriven(self, solved: Solved) -> bool:
        if solved.modes not in self._checked:
            self._checked[solved.modes] = self.response.is_undriven(solved)
        return self._checked[solved.modes]

    def ranked(self) -> list[tuple[float, Solved]]:
        """By BIC, at the effective size of the best fit's residuals."""
        rows = len(self.response.y)
        size = effective_size(min(self.fits.values(), key=self.squares).residual)

        def score(solved: Solved) -> float:
            spare = rows - solved.constants - solved.starts - 1
            if spare < 2 or self._undriven(solved):
                return np.inf
            # Starts count as in generalised cross-validation, since there may be many more of them than constants.
            starts = -2 * size * np.log1p(-solved.starts / rows) + np.log(size) * solved.starts / len(
                self.response.opens
            )
            hidden = thresholds.HIDDEN_STATE_COST * (2 * solved.modes.order - len(solved.modes.poles))
            hidden += thresholds.UNSETTLED_COST * sum(
                -pole.real * self.response.span < 1 for pole in solved.modes.poles
            )
            few = 2 * solved.constants * (solved.constants + 1) / spare
            return size * np.log(self.squares(solved)) + np.log(size) * solved.constants + starts + few + hidden

        return sorted(((score(solved), solved) for solved in self.fits.values()), key=lambda entry: entry[0])

    def fit(self, starts: Sequence[Modes]) -> None:
        """Polish the best of some starts of one form, unless that form has been fitted as well from elsewhere."""
        if not starts or starts[0].order > self.highest:
            return
        best, known = min(map(self.response.solved, starts), key=self.squares), self.fits.get(starts[0].form)
        if known is None or self.squares(best) < 1.5 * self.squares(known):
            found = self.response.polished(best.modes)
            self.fits[found.modes.form] = min(found, known or found, key=self.squares)

    def expand(self, solved: Solved) -> None:
        modes, response, poles = solved.modes, self.response, solved.modes.poles
        self.tried[modes.form] = self.squares(solved)
        self.fit([replace(modes, poles=(*poles, complex(-1.07 * rate))) for rate in self.rates])
        pairs = [complex(-damping * w, w) for w in self._frequencies(solved.residual) for damping in (0.01, 0.1, 0.6)]
        self.fit([replace(modes, poles=(*poles, pair)) for pair in pairs])
        if 0 not in poles:
            self.fit([replace(modes, poles=(*poles, 0j))])
        for j, pole in enumerate(poles):
            others, size = poles[:j] + poles[j + 1 :], complex(-abs(pole))
            self.fit([replace(modes, poles=others)] * bool(others))
            if pole.imag:  # as one real pole, and as two
                self.fit([replace(modes, poles=(*others, size * k)) for k in (0.3, 1, 3)])
                self.fit([replace(modes, poles=(*others, size * k, size / k)) for k in (1.3, 2, 4)])
            elif pole:
                self.fit(
                    [
                        replace(modes, poles=(*others, pole * k * complex(1, -w)))
                        for k in (0.5, 1, 2)
                        for w in (0.5, 1.5)
                    ]
                )
        for j, kind in enumerate(response.kinds if poles else ()):
            if kind != DOSED:
                self.fit(self.lagged(modes, j))
            if kind != TRIGGER and modes.lags[j] is not None:
                self.fit([replace(modes, lags=(*modes.lags[:j], None, *modes.lags[j + 1 :]))])
        if {HELD, RAMPED} & set(response.kinds):
            self.fit([replace(modes, direct=not modes.direct)])
        if poles and response.kinds and TRIGGER not in response.kinds:
            self.fit([replace(modes, rest=not modes.rest)])

    def lagged(self, modes: Modes, j: int) -> list[Modes]:
        """With signal j's dead time on a grid. A longer one goes with faster poles."""
        response = self.response
        lags = np.geomspace(0.5 * response.step, max(response.span / 4, response.step), _LAGS)
        lags = np.linspace(0.02, 0.9, _LAGS) * response.span if response.kinds[j] == TRIGGER else lags
        return [
            replace(
                modes,
                poles=tuple(complex(k * p.real, p.imag) for p in modes.poles),
                lags=(*modes.lags[:j], lag, *modes.lags[j + 1 :]),
            )
            for lag in lags.tolist()
            for k in (1, 2)
        ]

    def _frequencies(self, residual: Array) -> list[float]:
        """The highest peaks of the residuals' spectrum, and a coarse grid."""
        response = self.response
        even = np.interp(
            np.arange(0, response.span, response.step),
            *(a[response.run == np.bincount(response.run).argmax()] for a in (response.elapsed, residual)),
        )
        height = np.abs(np.fft.rfft(even[:8192], length := 4 * min(len(even), 8192)))
        peaks = 1 + np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:]))
        found = 2 * np.pi * peaks[np.argsort(-height[peaks])[:3]] / (length * response.step)
        return [*found.tolist(), *self.rates[2::2]]


def linear_structures(
    response: Response, floor: float, count: int, highest: int = _HIGHEST_ORDER
) -> list[tuple[float, Solved]]:
    """Up to `count` of the best structures with their scores, each with other kinds of poles.

    Args:
        floor: The rms error under which one is no better than another.
        highest: The highest order.
    """
    search, triggered = _Search(response, floor, highest), TRIGGER in response.kinds
    nothing = Modes(lags=(None,) * len(response.kinds), rest=bool(response.kinds))
    if triggered:
        search.fit(
            [
                modes
                for rate in search.rates[::2]
                for modes in search.lagged(replace(nothing, poles=(complex(-rate),)), len(nothing.lags) - 1)
            ]
        )
    else:
        search.expand(response.solved(nothing))
    for _ in range(_EXPANDED // (1 + triggered)):
        ranked = search.ranked()
        # The best of each order is expanded whatever its score, since the search must pass through the low ones.
        leaders = {solved.modes.order: solved for _, solved in reversed(ranked)}
        close = [solved for score, solved in ranked if score < ranked[0][0] + thresholds.SEARCH_MARGIN / 2]
        wanted = [*(leaders[order] for order in sorted(leaders) if 0 < order <= ranked[0][1].modes.order), *close]
        waiting = [s for s in wanted if search.squares(s) < 0.8 * search.tried.get(s.modes.form, np.inf)]
        if not waiting:
            break
        search.expand(waiting[0])
    best: dict[tuple, tuple[float, Solved]] = {}
    for score, solved in search.ranked():
        if solved.modes.poles and score < np.inf:
            best.setdefault(solved.modes.form[:-3], (score, solved))
    return list(best.values())[:count]


def rectified_structures(response: Response, floor: float) -> list[tuple[float, Solved]]:
    """The best structures of which the readings are the absolute value. Their signs and the fit are found in turn."""
    sizes, nothing = response.y, Modes(lags=(None,) * len(response.kinds), rest=True)

    def misfit(predicted: Array) -> float:
        return float(np.sum((np.abs(predicted) - sizes) ** 2))

    def fitted(modes: Modes, signs: Array) -> Array:
        for _ in range(4):
            response.y = signs * sizes
            modes = (solved := response.polished(modes)).modes
            signs = np.where(response.y < solved.residual, -1, 1)
        return response.y - solved.residual

    starts = [
        (replace(nothing, poles=(pole,)), pole)
        for rate in np.geomspace(10 / response.span, 1 / response.step, 8)
        for pole in (complex(-rate), rate * complex(-0.5, 1))
    ]
    predicted = min((fitted(modes, np.sign(response.lowpassed(pole))) for modes, pole in starts), key=misfit)
    for _ in range(2):
        response.y = np.where(predicted < 0, -sizes, sizes)
        found = linear_structures(response, floor, 2)
        predicted = min(
            (fitted(solved.modes, np.sign(response.y)) for _, solved in found), key=misfit, default=predicted
        )
    return found
