import threading
import time
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import eqdisc
from eqdisc import parallel
from eqdisc.estimate import fit, memory
from kinds import KINDS, fitted
from systems import observed


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 3)
    with threadpool_limits(3):
        yield


def test_the_cores_are_those_that_blas_was_allowed(three_cores):
    with parallel.sharing_cores():
        assert parallel.cores() == 3
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
    with threadpool_limits(1), parallel.sharing_cores():
        assert set(parallel.mapped(lambda _: threading.get_ident(), range(5))) == {threading.get_ident()}


def test_nested_work_keeps_its_order_and_uses_every_core_but_no_more(three_cores):
    busy, most = set(), []

    def product(pair):
        busy.add(pair)
        most.append(len(busy))
        time.sleep(0.02)
        busy.remove(pair)
        return pair[0] * pair[1]

    with parallel.sharing_cores():
        table = parallel.mapped(lambda i: parallel.mapped(product, [(i, j) for j in range(6)]), range(4))

    assert table == np.outer(range(4), range(6)).tolist()
    assert max(most) == 3


def test_work_in_advance_ends_when_it_is_given_up(three_cores):
    def endless(item):
        while item > 1:
            parallel.stop_if_unwanted()
            time.sleep(0.001)
        return 1 / item

    before = threading.active_count()
    with parallel.sharing_cores():
        with closing(parallel.in_advance(endless, count(1))) as results:
            assert next(results) == 1
        with pytest.raises(ZeroDivisionError):
            parallel.mapped(endless, range(9))

    assert threading.active_count() == before


@pytest.mark.parametrize("name", ["measured", "delay", "subjects", "doses", "hidden", "composed", "reactions"])
def test_more_cores_give_the_same_result_to_the_last_digit(name, three_cores, monkeypatch):
    with threadpool_limits(1):
        alone = fitted(name)
    monkeypatch.setattr(fit, "BUSY", 0)
    monkeypatch.setattr("eqdisc.train.start.BUSY", 0)

    shared = eqdisc.fit(*KINDS[name]())

    assert shared.source.parameters.tolist() == alone.source.parameters.tolist()
    assert shared.findings == alone.findings


def test_working_in_blocks_with_one_linearisation_in_memory_changes_nothing(three_cores, monkeypatch):
    data = observed({"x": "v", "v": "-x - 0.3*x^3"}, [[1, 0], [0, 2]], np.linspace(0, 12, 150))
    model = eqdisc.Sindy(degree=3, functions=[])
    whole = eqdisc.fit(data, model)
    monkeypatch.setattr(parallel, "_BLOCK", 2000)
    monkeypatch.setattr(memory, "_LARGE", 0)
    monkeypatch.setattr("eqdisc.estimate.kalman._TOGETHER", 2)
    monkeypatch.setattr("eqdisc.search.screen._TALL", 1)

    cut = eqdisc.fit(data, model)

    assert cut.source.free == whole.source.free and cut.verdict == whole.verdict
    assert cut.source.parameters == pytest.approx(whole.source.parameters, rel=1e-7)
    assert cut.covariance == pytest.approx(whole.covariance, rel=1e-5)
