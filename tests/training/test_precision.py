"""The flags that let a GPU use TF32, which can be set and read without one."""

import pytest
import torch

from compalign_ray.training.precision import computing_in, use_precision

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("name", "allowed"), [("tf32", True), ("bfloat16", True), ("float32", False)])
def test_a_precision_reaches_products_convolutions_and_lstms_on_a_gpu_alone(name, allowed):
    on_cpu = torch.backends.mkldnn.matmul.fp32_precision
    use_precision(name)
    with torch.backends.cudnn.flags():  # as `torch.export` does, which raises if the flags disagree
        pass
    backends = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
    assert [backend.fp32_precision == "tf32" for backend in backends] == [allowed] * 3
    assert torch.backends.mkldnn.matmul.fp32_precision == on_cpu


def test_a_precision_for_a_while_leaves_the_flags_as_they_were():
    use_precision("float32")
    torch.backends.cudnn.allow_tf32 = True  # as torch starts
    backends = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
    for name, allowed in [("tf32", True), ("float32", False)]:
        with computing_in(name):
            assert [backend.fp32_precision == "tf32" for backend in backends] == [allowed] * 3
        assert [backend.fp32_precision == "tf32" for backend in backends] == [False, True, True]


def test_auto_has_to_be_resolved_first():
    with pytest.raises(ValueError, match="'auto' is not one of float32, tf32, bfloat16"):
        use_precision("auto")
