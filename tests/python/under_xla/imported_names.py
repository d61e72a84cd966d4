"""The names that only need to import. test_imported_names.py runs these under `glia run --xla`."""

import importlib
import importlib.metadata
import importlib.util
import os
import re
import socket
from pathlib import Path

import libneuronxla
import pytest
import torch
from libneuronxla import neuron_cc_cache

import torch_neuronx
from glia._import_only import MODULES, Decorator, Refused


def module_of(name):
    return torch.classes.neuron if name == "torch.classes.neuron" else importlib.import_module(name)


def entries(kind):
    return [
        (f"{module}.{name}", getattr(module_of(module), name))
        for module, names in MODULES.items()
        for name, entry in names.items()
        if isinstance(entry, kind)
    ]


def test_every_name_imports():
    for module in MODULES.keys() - {"torch.classes.neuron"}:
        assert importlib.util.find_spec(module)
        for name in MODULES[module]:
            exec(f"from {module} import {name}")


def test_a_stand_in_raises_however_it_is_used():
    for name, value in entries(Refused):
        subclass = type("Derived", (value,), {})
        for use in (value, subclass, lambda x=value: x[2, 2], lambda x=value: "trn1" in x):
            with pytest.raises(NotImplementedError, match=re.escape(name)):
                use()
        with pytest.raises(AttributeError, match=re.escape(name)):
            value.apply()
        assert not isinstance(1, value | None)  # as in an annotation


def test_a_decorator_raises_only_when_its_result_is_called():
    for name, decorate in entries(Decorator):
        for kernel in (decorate(print), decorate(flags="any")(print)):
            with pytest.raises(NotImplementedError, match=f"{name}.*applied to print"):
                kernel()
            with pytest.raises(NotImplementedError, match=name):
                kernel[2]()


def test_real_values():
    from nkilib.core.utils import common_types
    from torch_neuronx.xla_impl.ops import neuron_layer
    from torch_xla._internal import tpu
    from torch_xla.utils.utils import get_free_tcp_ports

    from neuronxcc.nki import _private_kernels as kernels

    assert kernels.ExpertAffinityScaleMode(1) is common_types.ExpertAffinityScaleMode.POST_SCALE
    assert kernels.ActFnType(0).name == "SiLU"
    assert kernels.blockwise_mm.SkipMode(True, False).skip_token
    rings = kernels.collectives.CollectivesConfig(replica_groups=[[0, 2, 4], [1]])
    assert rings.rank_src_tgt_pairs[2] == [(0, 2), (2, 4), (4, 0)]
    assert rings.rank_src_tgt_pairs[1] == [(1, 1)]
    assert (neuron_layer(torch.nn.Linear), tpu.num_available_devices()) == (torch.nn.Linear, 0)
    assert importlib.metadata.version("torch_neuronx").startswith("2.")
    first, second = get_free_tcp_ports(2)
    with socket.create_server(("127.0.0.1", first)):
        assert first != second


@pytest.mark.parametrize(
    "module",
    [
        "libneuronxla",
        "neuronxcc",
        "neuronxcc.nki",
        "neuronxcc.nki.kernels",
        "nkilib.core",
        "torch_neuronx",
        "torch_neuronx.utils",
        "torch_neuronx.xla_impl.ops",
        "torch_xla",
    ],
)
def test_a_name_that_is_lacking_is_named_with_the_versions_that_work(module):
    message = rf"lacks {module}\.newer\b.*neuronx-distributed 0\.13.*optimum-neuron 0\.3"
    with pytest.raises(ImportError, match=message):
        exec(f"from {module} import newer")
    with pytest.raises(ModuleNotFoundError, match=message):
        exec(f"import {module}.newer.deeper")
    with pytest.raises(AttributeError, match=message):
        _ = importlib.import_module(module).newer
    assert not hasattr(importlib.import_module(module), "newer")
    assert importlib.util.find_spec(f"{module}.newer") is None


def test_the_cache_classes_show_where_graphs_are_compiled(monkeypatch):
    def ask_the_hub(_url):
        raise AssertionError("Glia must not call what optimum-neuron puts here")

    cache = neuron_cc_cache.create_compile_cache(neuron_cc_cache.CacheUrl.get_cache_url())
    for module in (libneuronxla, neuron_cc_cache):
        monkeypatch.setattr(module, "create_compile_cache", ask_the_hub, raising=False)
    assert (torch.ones(3).to("xla") * 2).sum().item() == 6
    assert isinstance(cache, neuron_cc_cache.CompileCacheFs) and not cache.cache_url.is_s3()
    assert cache.cache_path == os.environ["NEURON_COMPILE_CACHE_URL"]
    module = next(Path(cache.cache_path).glob("*/MODULE_*"))
    assert cache.get_cache_dir_with_cache_key(module.name) == str(module)
    assert cache.exists(str(module)) and not cache.exists(f"{module}0")
    assert neuron_cc_cache.CacheUrl.get_cache_url(cache_dir="/else/where").url == "/else/where"


def test_trace_takes_a_model_that_is_still_on_the_device():
    model, x = torch.nn.Linear(4, 3).to("xla"), torch.randn(2, 4)
    traced = torch_neuronx.trace(model, x.to("xla"))
    torch.testing.assert_close(traced(x), model(x.to("xla")).cpu())


def test_a_cache_on_s3_is_refused(monkeypatch):
    monkeypatch.setenv("NEURON_COMPILE_CACHE_URL", "s3://bucket")
    with pytest.raises(RuntimeError, match="give it a local folder"):
        neuron_cc_cache.CacheUrl.get_cache_url()
    with pytest.raises(NotImplementedError, match="give it a local folder"):
        neuron_cc_cache.create_compile_cache(neuron_cc_cache.CacheUrl("s3://bucket", "s3"))
