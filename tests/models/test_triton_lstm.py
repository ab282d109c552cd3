"""The GPU's LSTM kernel without a GPU: its numbers in Triton's interpreter, and its code for each card."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from compalign_ray.models.kernels import triton_lstm
from compalign_ray.training.precision import use_precision
from tests.models.interpreted_lstm import CASES

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
CARDS = {"A100": (80, 163 * 1024), "A10": (86, 99 * 1024), "L4": (89, 99 * 1024), "H100": (90, 227 * 1024)}
"""Each card's compute capability, and the shared memory that it gives a program."""
TF32_ROUNDING = 2e-3


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture(scope="module")
def triton():
    return pytest.importorskip("triton", reason="Triton is built for Linux only")


@pytest.fixture(scope="module")
def interpreted(triton):
    return json.loads(python("-m", "tests.models.interpreted_lstm", TRITON_INTERPRET="1"))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_are_those_of_torchs_lstm(interpreted, case):
    assert all(error < TF32_ROUNDING for error in interpreted[case]), interpreted[case]


@pytest.mark.slow
def test_the_check_at_first_use_passes_with_empty_texts_and_leaves_a_trials_generator_alone(interpreted):
    assert 0 < interpreted["check"] < TF32_ROUNDING
    assert not interpreted["drew"]


@pytest.mark.slow
@pytest.mark.parametrize(("card", "hidden"), [*((card, 128) for card in CARDS), ("L4", 64), ("H100", 5)])
def test_each_program_compiles_to_matrix_instructions_within_a_cards_shared_memory(
    triton, card, hidden, tmp_path, monkeypatch
):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from compalign_ray.models.kernels import triton_lstm_programs as programs

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    capability, shared_bytes = CARDS[card]
    options = triton_lstm.launch_options(hidden, shared_bytes)
    constants = {name: options.pop(name) for name in list(options) if name.isupper()}
    assert constants["RESIDENT"] == (hidden <= 64 or card in ("A100", "H100"))
    types = {"lengths": "*i32", "weight_hh": "*fp16", "texts": "i32", "time": "i32", "directions": "i32"}
    forwards = [(programs.forward, {"FOR_BACKWARD": training}) for training in (True, False)]
    for program, more in [*forwards, (programs.backward, {})]:
        signature = {name: "constexpr" if name.isupper() else types.get(name, "*fp32") for name in program.arg_names}
        floats = [number for number, kind in enumerate(signature.values()) if kind.startswith("*fp")]
        aligned = {(number,): [["tt.divisibility", 16]] for number in floats}
        source = ASTSource(program, signature, constants | more, aligned)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert compiled.metadata.shared <= shared_bytes
        assert "mma" in compiled.asm["ptx"]


@pytest.mark.slow
def test_building_a_model_does_not_import_triton():
    code = "import sys, compalign_ray.training.setup, compalign_ray.models.kernels.triton_lstm; print(*sys.modules)"
    assert "triton" not in python("-c", code).split()


@pytest.fixture
def card(monkeypatch):
    """Pretend that there is an L4 with TF32 allowed, on which the kernel gives what `card(result)` is told."""

    def giving(result):
        def largest_error(hidden, device):
            if isinstance(result, Exception):
                raise result
            return result

        monkeypatch.setattr(triton_lstm, "largest_error", largest_error)

    use_precision("tf32")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (8, 9))
    monkeypatch.setattr(triton_lstm, "find_spec", lambda name: True)
    monkeypatch.setattr(triton_lstm, "notes", [])
    giving(1e-3)
    yield giving
    use_precision("float32")
    triton_lstm.works.cache_clear()


def test_the_kernel_is_for_narrow_lstms_where_tf32_is_used(card, monkeypatch):
    assert [triton_lstm.kernel_suits(hidden, CUDA) for hidden in (1, 128, 129)] == [True, True, False]
    assert not triton_lstm.kernel_suits(128, CPU)
    use_precision("float32")
    assert not triton_lstm.kernel_suits(128, CUDA)
    use_precision("tf32")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device=None: (7, 5))
    assert not triton_lstm.kernel_suits(128, CUDA)


@pytest.mark.parametrize(
    ("result", "said"),
    [(0.2, "by 20.0%"), (float("nan"), "by nan%"), (RuntimeError("Failed to find C compiler."), "C compiler.*gcc")],
)
def test_a_kernel_that_is_wrong_or_cannot_be_built_gives_way_to_cudnn_with_one_note(card, result, said):
    card(result)
    assert [triton_lstm.kernel_suits(64, CUDA) for _ in range(2)] == [False, False]
    (note,) = triton_lstm.notes
    assert re.search(said, note)


def test_a_card_that_neighbours_have_filled_does_not_decide_against_the_kernel(card):
    card(torch.OutOfMemoryError())
    with pytest.raises(torch.OutOfMemoryError):
        triton_lstm.kernel_suits(64, CUDA)
    card(1e-3)
    assert triton_lstm.kernel_suits(64, CUDA)
