"""The default fit on the measured records of `records/` in EQDISC_DATA, told only which columns are inputs or doses.

The error is the rms of a free-running forecast of the validation part, beside that of an expert's model.
"""

import argparse
import json
import time
from typing import Any

import numpy as np

import eqdisc
from odebench import data_folder

FOLDER = data_folder() / "records"


def validated(record: dict[str, Any], model: Any = None) -> tuple[eqdisc.Result, float, dict[str, float]]:
    """The result, its CPU seconds, and the validation error, the stated error and the share of readings in the band."""
    options = {"inputs": record["inputs"], "doses": record["doses"]}
    data = eqdisc.read(FOLDER / record["fit"], window=(None, record["split"]), **options)
    began = time.process_time()
    result = eqdisc.fit(data, model, progress=False)
    seconds, other = (
        time.process_time() - began,
        eqdisc.read(FOLDER / (record["validation"] or record["fit"]), **options),
    )
    forecast = result.forecast(other, warmup=record["warmup"] or len(data.t[0]))
    stated = dict(zip(result.channels, result.noise, strict=True)) | dict(result.held_out)
    errors = {"error": forecast.error, "stated": stated}
    figures = {
        kind: float(np.sqrt(np.mean([own[name] ** 2 for name in record["scored"]]))) for kind, own in errors.items()
    }
    return result, seconds, figures | {"band": float(np.mean([forecast.coverage[name] for name in record["scored"]]))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default all that have a validation part")
    parser.add_argument("--show", action="store_true", help="print each result")
    arguments = parser.parse_args()
    eqdisc.fit(eqdisc.read(FOLDER / "gas_furnace.csv", inputs=["gas"], window=(0, 500)))  # loads the compiled code
    print(
        "| record | error | over the expert's | stated | in the band | constants | verdict | CPU s |\n"
        + "|---" * 8
        + "|"
    )
    for record in json.loads((FOLDER / "records.json").read_text()):
        if (record["validation"] or record["split"]) and record["name"] in (arguments.names or [record["name"]]):
            result, seconds, found = validated(record)
            cells = [
                f"{found['error']:.3g}",
                f"{found['error'] / record['reference']:.2f}",
                f"{found['stated']:.2g}",
                f"{found['band']:.0%}",
            ]
            print(
                "|",
                " | ".join([record["name"], *cells, str(len(result.constants)), result.verdict, f"{seconds:.1f}"]),
                "|",
                flush=True,
            )
            if arguments.show:
                print(result)


if __name__ == "__main__":
    main()
