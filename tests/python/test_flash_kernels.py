"""AWS's flash kernels: their values, and what dry runs and `glia check` make of them."""

from checking import check
from test_xla_api import CASES, python  # noqa: F401 (a fixture)

# With 32 heads of 16,384 tokens in bfloat16, a score matrix alone would fill a core's 16 GiB.
STEP = """
import torch, torch_xla
from neuronxcc.nki.kernels import flash_attn_bwd, flash_fwd

q = torch.ones(1, 32, 128, 16384, dtype=torch.bfloat16, device="xla")
seed = torch.tensor([3], dtype=torch.int32).to("xla")
out, lse = flash_fwd[1, 32](q, q, q.mT, seed, dropout_p=0.1)
gradients = flash_attn_bwd[1, 32](q, q, q, out.mT, q, lse, seed, dropout_p=0.1)
torch_xla.sync()
"""


def test_on_xla(python):  # noqa: F811
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", CASES / "flash.py")


def test_a_core_holds_no_scores_and_nothing_is_reported(tmp_path):
    (script := tmp_path / "train.py").write_text(STEP)
    checked = check(tmp_path, script, options=["--xla", "--shapes-only"])
    assert (checked.status, checked.report["command_status"]) == (0, 0), checked.output
    assert checked.report["findings"] == []
    assert checked.report["compilations"] == 1
    tensors = 5 * 32 * 128 * 16384 * 2  # q, the output and the three gradients
    assert tensors < checked.report["peak_bytes"] < tensors * 1.01
