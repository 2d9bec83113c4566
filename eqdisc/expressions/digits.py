"""Numbers with the digits that mean something."""

import math

_FEWEST, _MOST = 2, 7


def rounded(value: float, error: float = math.nan, *, digits: int = 3, most: int = _MOST) -> str:
    """`value` down to the leading digit of its standard `error`, or to `digits` significant ones if it has none.

    Significant digits are counted, never decimals, so only zero is written as zero.
    """
    if value == 0 or not math.isfinite(value):
        return f"{abs(value) if value == 0 else value:g}"
    if 0 < error < math.inf:
        place = _exponent(error)
        cut = round(value, -place)
        digits = _exponent(cut or value) - place + 1
        value = cut if _FEWEST <= digits <= most else value
        digits = min(max(digits, _FEWEST), most)
    elif error >= 0:
        digits = _FEWEST if error else _MOST
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -4 <= int(exponent) < max(digits, 5):
        return f"{float(f'{mantissa}e{exponent}'):.{max(digits - 1 - int(exponent), 0)}f}"
    return f"{mantissa}e{int(exponent)}"


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
