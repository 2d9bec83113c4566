"""Small problems of the kinds that users report, each given only what its user knows."""

import json

import numpy as np
import pandas as pd
import pytest
import sympy

import eqdisc
from systems import assert_recovers, numbers

NAMES = [
    "nerve_cell", "heated_block", "enzyme_assay", "many_short_cultures", "chemostat_lab_units",
    "spring_position_only", "field_survey", "receptor_binding", "closed_reactor",
]  # fmt: skip
KNOWLEDGE = {
    "receptor_binding": {
        "known": {"drug": "-0.3*drug"},
        "conserved": ["free + bound"],
        "signs": {"bound": {"bound": "-"}},
    }
}


@pytest.fixture(scope="module")
def scenario(shared):
    listed = {s["name"]: s for s in json.loads((shared / "scenarios" / "scenarios.json").read_text())}

    def run(name, **options):
        s = listed[name]
        between = s.get("input_between_samples", "linear")
        data = eqdisc.read(shared / "scenarios" / s["file"], inputs=s["inputs"], between=between)
        return s, eqdisc.fit(data, eqdisc.Sindy(order=s["order"], **KNOWLEDGE.get(name, {}), **options))

    return run


@pytest.mark.parametrize("name", NAMES)
def test_a_scenario_meets_what_its_user_expects(name, scenario, shared, tmp_path):
    s, fitted = scenario(name)
    fitted.save(tmp_path / "run")
    result, expect = eqdisc.load(tmp_path / "run"), s["expect"]

    assert result.equations == fitted.equations
    assert list(result.equations) == list(s["truth"])
    if expect["outcome"] == "recover":
        assert result.verdict in ("supported", "ambiguous")
        assert_recovers(result, s["truth"], expect["constants_rel_tol"])

    future = pd.read_csv(shared / "scenarios" / expect["forecast"]["file"])
    forecast = result.simulate(expect["forecast"]["start"], future.time, {u: future[u] for u in s["inputs"]})
    for state in s["states"]:
        error = forecast.x[:, result.states.index(state)] - future[state].to_numpy()
        assert np.sqrt(np.mean(error**2)) <= expect["forecast"]["nrmse_tol"] * future[state].std(ddof=0)


def test_a_library_without_the_cubic_term_is_a_poor_fit(scenario):
    _, result = scenario("nerve_cell", degree=2, functions=[])

    assert result.verdict == "poor_fit"
    assert "largest in v" in result.findings[0].evidence


def test_functions_that_mimic_the_cubic_term_are_not_called_supported(scenario):
    assert scenario("nerve_cell", degree=2)[1].verdict != "supported"


def test_a_constant_total_is_named_with_its_remedy(scenario):
    _, result = scenario("closed_reactor")

    assert result.verdict == "ambiguous"
    assert "a + b + c stays at 2.00" in result.findings[0].evidence
    assert "another value of a + b + c" in result.findings[0].remedy


def test_known_terms_and_conserved_sums_hold_exactly(scenario):
    equations = scenario("receptor_binding")[1].equations

    assert numbers(equations)["drug", "drug"] == [-0.3]
    assert sympy.expand(equations["free"] + equations["bound"]) == 0


def test_missing_cells_are_counted_out(scenario, shared):
    cells = pd.read_csv(shared / "scenarios" / "field_survey.csv")[["prey", "predator"]]

    assert scenario("field_survey")[1].settings["values_used"] == cells.notna().sum().sum()
