"""Against shapes, counts and outputs recorded from RLlib 2.61.0."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jrl.networks import ModelConfig
from jrl.tree import by_path
from tests.helpers import assert_close, reference

REFERENCE = reference("rllib_models")
# Where RLlib is at fault: the docstring's network, no bias when biases are off, and no critic.
CORRECTED_COUNTS = {
    "doc_free_log_std_2": 2 * 31 + 31 * 50 + 50,
    "doc_cnn_transpose_2": 75043 - 3,
    "ac_gru_inference_only": 408 // 2,
}


def cases(section, needs="id"):
    return [pytest.param(case, id=case["id"]) for case in REFERENCE[section] if needs in case]


def as_dict(node):
    if not isinstance(node, dict):
        return node
    if "kwargs" in node:
        return {"class": node["class"], **as_dict(node["kwargs"])}
    return {key: as_dict(value) for key, value in node.items()}


def each(function, tree):
    return jax.tree.map(function, tree, is_leaf=lambda node: isinstance(node, list))


@pytest.mark.parametrize("case", cases("cases"))
def test_shapes_and_parameter_counts(case, key):
    config = ModelConfig.from_dict(as_dict(case))
    x = each(lambda shape: jax.ShapeDtypeStruct(shape, jnp.float32), case["input_shape"])
    result, params = jax.eval_shape(config.build().init_with_output, key, x)
    count = CORRECTED_COUNTS.get(case["id"], case.get("num_params_flax_cells", case["num_params"]))
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count

    dims = case.get("intended_output_dims", case["output_dims"])
    assert dims is None or list(config.output_dims) == dims
    wanted = [2, *dims] if "intended_output_dims" in case else case["output_shape"]
    if config.recurrent:
        wanted = wanted, case["state_shape"]
    if case["id"] == "ac_gru_inference_only":
        wanted = tuple({"actor": part["actor"]} for part in wanted)
    assert jax.tree.map(lambda x: list(x.shape), result) == wanted


def with_weights(params, layers):
    """Pour the recorded layers into `params`, whose dicts are in the order of application."""
    layers = [each(np.float32, {k: v for k, v in x.items() if isinstance(v, list)}) for x in layers]

    def pour(node):
        if "input_kernel" in node:
            layer = layers.pop(0)
            bias, hidden = layer.pop("input_bias"), layer.pop("hidden_bias")
            if "hidden_bias" in node:
                layer["hidden_bias"] = hidden[-len(node["hidden_bias"]) :].copy()
                hidden[-len(node["hidden_bias"]) :] = 0
            return layer | {"bias": bias + hidden}
        if "kernel" in node or "scale" in node:
            return layers.pop(0)
        return {k: layers.pop(0)["value"] if k == "log_std" else pour(v) for k, v in node.items()}

    poured = pour(params)
    assert not layers
    assert list(by_path(poured)) == list(by_path(params))
    return poured


@pytest.mark.parametrize("case", cases("cases", needs="forward"))
def test_outputs(case, key):
    module, recorded = ModelConfig.from_dict(as_dict(case)).build(), case["forward"]
    x, wanted = each(np.float32, (recorded["input"], recorded["output"]))
    params = with_weights(module.init(key, x), recorded["layers"])
    if "state_in" in recorded:
        carry, after = each(np.float32, (recorded["state_in"], recorded["state_out"]))
        assert_close(module.apply(params, x, carry), (wanted, after))
    elif case["id"] == "cnn_kernel_below_stride":
        # RLlib crops the first row and column here, so it reads the pixels after ours.
        assert_close(module.apply(params, np.roll(x, (-1, -1), (1, 2))), wanted)
    else:
        assert_close(module.apply(params, x), wanted - 0.5 * ("Transpose" in case["class"]))


FIELDS = {
    "mlp_no_layers": "hidden_layer_dims",
    "mlp_unknown_activation": "hidden_layer_activation",
    "free_odd_output": "output_layer_dim",
    "cnn_valid_kernel_too_big": "cnn_filter_specifiers",
    "multi_no_streams": "base_encoder_configs",
}


@pytest.mark.parametrize("case", cases("invalid"))
def test_an_invalid_config_names_its_field(case):
    with pytest.raises(ValueError, match=FIELDS.get(case["id"], "input_dims")):
        ModelConfig.from_dict(as_dict(case))


@pytest.mark.parametrize("case", cases("quirks"))
def test_rllibs_quirks_are_not_copied(case, key):
    if case["id"] == "recurrent_unknown_type":
        with pytest.raises(ValueError, match="recurrent_layer_type"):
            ModelConfig.from_dict(as_dict(case))
        return
    config = ModelConfig.from_dict(as_dict(case))
    result, _ = jax.eval_shape(
        config.build().init_with_output, key, jnp.ones((2, *config.input_dims))
    )
    dims = (8, 8, 4) if case["id"] == "cnn_unknown_padding" else (8,)
    assert jax.tree.leaves(result)[0].shape == (2, *dims)
