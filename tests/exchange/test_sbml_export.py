"""libSBML validates an exported model, and libRoadRunner simulates it."""

import libsbml
import numpy as np
import pytest
import roadrunner
from scipy import stats

import eqdisc
from systems import observed

T = np.linspace(0, 10, 41)


def runner(result):
    document = libsbml.readSBMLFromString(text := result.to_sbml())
    document.checkConsistency()
    assert not [
        e.getMessage() for e in map(document.getError, range(document.getNumErrors())) if e.isError() or e.isFatal()
    ]
    loaded = roadrunner.RoadRunner(text)
    loaded.integrator.relative_tolerance, loaded.integrator.absolute_tolerance = 1e-10, 1e-12
    return loaded


def noisy(x):
    return x + np.random.default_rng(0).normal(0, 0.01, len(x))


def test_discovered_equations_with_awkward_names_are_simulated_alike():
    data = observed({"x": "y", "y": "-sin(x) - 0.2*y*Abs(y)"}, [[2, 0]], T, 0.002)
    result = eqdisc.fit(eqdisc.Trajectories(T, data.x, ['<a href="x">', "pi"]))

    theirs = runner(result).simulate(0, 10, 41, ["a_href_x", "pi_2"])

    assert np.array(theirs) == pytest.approx(result.simulate(result.fitted[0][0], T).x, abs=1e-6)


def test_inputs_doses_switches_and_readings_are_carried_over():
    level = 2 * np.exp(-0.2 * T - 0.3 * (T - 4.1).clip(0))
    data = eqdisc.Trajectories(T, noisy(level), ["glow"], doses={"dose": 4.0 * (T == 0)}, inputs={"feed": 0 * T})
    model = eqdisc.Formula(
        {"a": "feed - (k + more*step(t - then))*a"}, measured={"glow": "a/2"}, jumps={"a": "f*dose"}, start={"a": 0}
    )
    result = eqdisc.fit(data, model)
    loaded = runner(result)
    loaded["a"], loaded["feed"], loaded["dose"] = 1, 0.3, 5

    theirs = np.array(loaded.simulate(0, 10, 41, ["a", "glow"]))

    assert theirs[1:] == pytest.approx(result.simulate([1], T, {"feed": 0.3, "dose": 5}).x[1:], abs=1e-6)


def test_a_map_is_refused(decay):
    with pytest.raises(eqdisc.InputError, match="SBML"):
        eqdisc.fit(decay, eqdisc.Formula({"x": "r*x"}, discrete=True)).to_sbml()


def test_the_log_likelihood_of_a_formula_is_that_of_its_residuals(decay):
    result = eqdisc.fit(decay, eqdisc.Formula({"x": "-k*x"}))

    gaps = np.vstack(decay.x) - np.vstack(result.fitted)
    assert result.log_likelihood == pytest.approx(stats.norm.logpdf(gaps, 0, np.sqrt(np.mean(gaps**2))).sum(), abs=0.01)
