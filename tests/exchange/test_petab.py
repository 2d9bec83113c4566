"""PEtab problems that are written here, against closed forms and SciPy; and the published test suite."""

from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import optimize, stats

import eqdisc

T = np.array([0.5, 1, 2, 3, 5, 7])
YAML = {
    "format_version": 1,
    "parameter_file": "parameter.tsv",
    "problems": [
        {f"{kind}_files": [f"{kind}.tsv"] for kind in ("condition", "observable", "measurement")}
        | {"sbml_files": ["model.xml"]}
    ],
}


def problem(folder, y, *, change=lambda model: None, **tables):
    """A is made at the rate `feed` and lost at k·A, in a volume of 2. It starts at 3."""
    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel()
    cell, a = model.createCompartment(), model.createSpecies()
    cell.setId("cell"), cell.setSize(2), cell.setConstant(True)
    a.setId("A"), a.setCompartment("cell"), a.setInitialAmount(6)
    a.setConstant(False), a.setBoundaryCondition(False), a.setHasOnlySubstanceUnits(False)
    for name in ("k", "feed"):
        parameter = model.createParameter()
        parameter.setId(name), parameter.setValue(0), parameter.setConstant(True)
    reaction = model.createReaction()
    reaction.setId("loss"), reaction.setReversible(True)
    reaction.addReactant(a), reaction.createKineticLaw().setMath(libsbml.parseL3Formula("cell*(k*A - feed)"))
    change(model)
    libsbml.writeSBMLToFile(document, str(folder / "model.xml"))
    usual = {
        "parameter": {
            "parameterId": ["k", "sd"],
            "parameterScale": "log10",
            "lowerBound": 1e-4,
            "upperBound": 1e3,
            "nominalValue": [0.4, 0.1],
            "estimate": 1,
        },
        "condition": {"conditionId": ["c"]},
        "observable": {"observableId": ["y"], "observableFormula": "A", "noiseFormula": "noiseParameter1_y"},
        "measurement": {
            "observableId": "y",
            "simulationConditionId": "c",
            "time": T,
            "measurement": y,
            "noiseParameters": "sd",
        },
    }
    for kind, columns in usual.items():
        pd.DataFrame(columns | tables.get(kind, {})).to_csv(folder / f"{kind}.tsv", sep="\t", index=False)
    (folder / "problem.yaml").write_text(yaml.safe_dump(YAML))
    return folder / "problem.yaml"


def noisy(x):
    return x + np.random.default_rng(0).normal(0, 0.02, len(x))


def assert_optimal(result, cost, guess):
    """`cost` is minus the log-likelihood of k and the noise."""
    best = optimize.minimize(
        lambda logs: cost(*np.exp(logs)), np.log(guess), method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9}
    )
    assert result.source.values == pytest.approx(np.exp(best.x), rel=2e-3)
    return best.fun


def test_the_optimum_with_a_prior_and_log_noise_is_scipys(tmp_path):
    y = 3 * np.exp(noisy(-0.4 * T))
    prior = {
        "objectivePriorType": ["parameterScaleNormal", ""],
        "objectivePriorParameters": ["-0.41;0.004", ""],
        "nominalValue": "",
    }

    result = eqdisc.fit(
        *eqdisc.read_petab(problem(tmp_path, y, parameter=prior, observable={"observableTransformation": "log10"}))
    )

    def likelihood(k, sd):
        return stats.lognorm.logpdf(y, sd * np.log(10), scale=3 * np.exp(-k * T)).sum()

    assert_optimal(result, lambda k, sd: -likelihood(k, sd) - stats.norm.logpdf(np.log10(k), -0.41, 0.004), [0.4, 0.01])
    assert result.log_likelihood == pytest.approx(likelihood(*result.source.values), abs=1e-5)


def test_a_run_starts_from_the_steady_state_of_another_condition(tmp_path):
    def curve(k):
        return 0.5 / k + 1.5 / k * np.exp(-k * T)

    y, conditions = noisy(curve(0.4)), {"conditionId": ["c", "rest"], "feed": [0.5, 2]}
    path = problem(tmp_path, y, condition=conditions, measurement={"preequilibrationConditionId": "rest"})

    result = eqdisc.fit(*eqdisc.read_petab(path))

    least = assert_optimal(result, lambda k, sd: -stats.norm.logpdf(y, curve(k), sd).sum(), [0.4, 0.02])
    assert result.log_likelihood == pytest.approx(-least, abs=1e-4)


def refill(model):
    event = model.createEvent()
    trigger, assignment = event.createTrigger(), event.createEventAssignment()
    event.setUseValuesFromTriggerTime(True), trigger.setPersistent(True), trigger.setInitialValue(True)
    trigger.setMath(libsbml.parseL3Formula("A < 1"))
    assignment.setVariable("A"), assignment.setMath(libsbml.parseL3Formula("A + 2"))


def test_an_event_whose_moment_depends_on_a_constant_is_fitted_saved_and_reported(tmp_path, command):
    def curve(k, t=T):
        return 3 * np.exp(-k * (t % (np.log(3) / k)))

    y = noisy(curve(0.3))
    path = problem(tmp_path, y, change=refill, parameter={"upperBound": 0.6})

    assert command(f"fit {path} --out run").status == 0

    result, later = eqdisc.load("run"), np.linspace(0, 20, 30)
    least = assert_optimal(result, lambda k, sd: -stats.norm.logpdf(y, curve(k), sd).sum(), [0.3, 0.02])
    assert result.log_likelihood == pytest.approx(-least, abs=1e-4)
    assert result.simulate([3], later).x[:, 0] == pytest.approx(curve(result.source.values[0], later), rel=1e-4)
    assert "states its own data" in command(f"fit {path} model=linear").err


def delayed(model):
    model.getReaction(0).getKineticLaw().setMath(libsbml.parseL3Formula("k*delay(A, 1)"))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"change": delayed}, "'delay'"),
        (
            {"change": lambda model: model.createAlgebraicRule().setMath(libsbml.parseL3Formula("A - 1"))},
            "algebraic rule",
        ),
        ({"observable": {"noiseDistribution": "laplace"}}, "laplace noise"),
        ({"observable": {"observableFormula": "__import__('os').mkdir('made')"}}, "no formula that can be read"),
        ({"observable": {"observableFormula": "B"}}, "'B' has no value"),
        ({"measurement": {"time": np.inf}}, "steady state"),
        ({"measurement": {"simulationConditionId": "d"}}, "'d', which is not defined"),
        ({"parameter": {"lowerBound": "low"}}, "'low' in the column lowerBound"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, options, named):
    with pytest.raises(eqdisc.InputError, match=named):
        eqdisc.read_petab(problem(tmp_path, T, **options))


@pytest.mark.parametrize("case", [f"{number:04}" for number in range(1, 21)])
def test_a_case_of_the_suite_has_its_likelihood_and_simulations(shared, case):
    folder = Path(shared, "petab/suite/v1.0.0/sbml", case)
    solution, table = (
        yaml.safe_load((folder / f"_{case}_solution.yaml").read_bytes()),
        pd.read_csv(folder / "_simulations.tsv", sep="\t"),
    )

    result = eqdisc.fit(*eqdisc.read_petab(folder / f"_{case}.yaml", nominal=True))

    assert result.log_likelihood == pytest.approx(solution["llh"], abs=1e-6)
    assert np.sort(result.predicted[result.samples.seen]) == pytest.approx(np.sort(table.simulation), abs=1e-6)
