"""What TensorBoard is given."""

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import eqdisc

BUDGET = ("E_sampling", "E_num", "E_meas", "E_train", "E_total", "bound")


@pytest.mark.parametrize("model", [eqdisc.Sindy(functions=[]), eqdisc.ReluMLP(width=4)], ids=["sindy", "relu_mlp"])
def test_the_curves_run_through_training_and_end_at_the_result(decay, tmp_path, model):
    result = eqdisc.fit(decay, model, out=tmp_path, truth={"x": "-x/2"}, region=np.linspace(1, 3, 9)[:, None])

    events = EventAccumulator(str(tmp_path)).Reload()
    curves = {tag: [entry.value for entry in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    others = {
        "budget/trainable",
        "budget/floor",
        "train/loss",
        "train/hausdorff",
        "error/held_out",
        "error/field",
        "error/fresh_starts",
    }
    assert set(curves) == {f"budget/{name}" for name in BUDGET} | others
    assert min(map(len, curves.values())) >= 3
    for name in BUDGET:
        assert curves[f"budget/{name}"][-1] == pytest.approx(getattr(result.budget, name), rel=1e-6)
    x = np.linspace(1, 3, 9)[:, None]
    error = np.linalg.norm(result.source.rates(result.source.signature.points(x)) + x / 2) / np.linalg.norm(x / 2)
    assert curves["error/field"][-1] == pytest.approx(error, rel=1e-5)
    assert events.Tags()["images"] == ["phase_portrait"]
    assert b"Verdict" in events.Tensors("result/text_summary")[0].tensor_proto.string_val[0]
    assert ("equations/text_summary" in events.Tags()["tensors"]) == bool(result.equations)
    assert b"model.name" in events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
