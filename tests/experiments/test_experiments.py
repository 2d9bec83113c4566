import itertools
import json

import numpy as np
import pytest

from eqdisc.distance.exact import hausdorff
from eqdisc.experiments import EXPERIMENTS
from eqdisc.experiments.figures import _all_distances


@pytest.fixture
def run(tmp_path):
    def run(name, **options):
        found = EXPERIMENTS[name](tmp_path / "new", **options)
        assert (tmp_path / "new" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return json.loads(json.dumps(found))

    return run


@pytest.mark.parametrize("name", ["figure_2", "figure_3"])
def test_every_point_of_a_figure_lies_between_its_bounds(run, name):
    found = run(name)
    assert (found["pairs"], found["outside"]) == (179_700, 0)
    assert found["log_log_slope"] == pytest.approx(1, abs=0.05)


def test_the_compiled_table_holds_the_hausdorff_distances():
    curves = np.random.default_rng(0).normal(size=(6, 9, 4, 2))
    assert _all_distances(curves) == pytest.approx([hausdorff(a, b) for a, b in itertools.combinations(curves, 2)])


def test_starts_on_an_axis_hide_a_difference_of_four(run):
    found = run("example_3_2")
    assert (found["distance_on_axis"], found["matrix_gap"]) == (0, 4)
    assert found["distance_spanning"] > 1


@pytest.mark.parametrize(("name", "gap"), [("example_3_3", 1 / 6), ("lemma_4_7", 0.1)])
def test_fields_may_differ_where_no_curve_goes(run, name, gap):
    assert run(name) == pytest.approx({"distance": 0, "field_gap": gap})


def test_only_derivatives_separate_fast_oscillations(run):
    found = run("example_4_1")
    assert found["coefficient_gap"] == pytest.approx(3 / (4 * found["eps"] ** 2))
    assert found["largest_share_of_bound"] <= 1
    assert found["distance_with_derivatives"] > 100 * found["distance_of_positions"]


def test_solutions_blow_up_or_branch_as_their_closed_forms_say(run):
    assert run("example_4_2")["largest_relative_error"] < 1e-5
    found = run("example_4_3")
    assert found["largest_residual"] < 1e-12
    assert found["distance_from_computed"] > 0.25
