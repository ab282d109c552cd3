"""GPU-hours and their cost, from a pack's clock to the page. No card is needed to hold one."""

import re

import pytest

from compalign_ray.errors import InputError
from compalign_ray.report import results
from compalign_ray.report.compute import compute_rows
from compalign_ray.search import gpu_meter, in_process
from compalign_ray.search.pack import Pack
from tests.support import committed, run_here, tiny_space


@pytest.mark.slow
def test_a_pack_on_half_a_card_counts_half_its_time_once_and_a_price_trains_nothing(tmp_path, monkeypatch):
    class OnHalfACard(Pack):
        """Each round of turns takes an hour."""

        hours = 0

        def __init__(self, *arguments):
            super().__init__(*arguments[:-1], gpu_share=0.5)

        def take_turns(self, patience):
            super().take_turns(patience)
            OnHalfACard.hours += bool(self.running)

    monkeypatch.setattr(in_process, "Pack", OnHalfACard)
    monkeypatch.setattr(in_process, "store_threads", in_process.Immediate)
    monkeypatch.setattr(gpu_meter, "perf_counter", lambda: 3600 * OnHalfACard.hours)
    changes = ("grid.model=[lstm-classify]", "samples=3", "confirm.seeds=0", "resources.pack=3")
    with monkeypatch.context() as patch:
        patch.setattr(results, "write_page", lambda *_: None)
        unpriced = run_here(tiny_space(*changes), tmp_path)
    records = committed(tmp_path)
    hours = sum(record.gpu_seconds for record in records.values()) / 3600
    assert hours == pytest.approx(OnHalfACard.hours / 2, rel=0.1)
    assert list(compute_rows(unpriced, {})) == ["Spent on search trials", "GPU-hours"]

    run_here(tiny_space(*changes, "resources.gpu_hour_price=1.5"), tmp_path)
    assert committed(tmp_path) == records
    rows = dict(re.findall(r"<tr><td>([^<]*)</td><td>([^<]*)</td></tr>", (tmp_path / "report.html").read_text()))
    assert rows["GPU-hours"] == f"{hours:.2f}"
    assert float(rows["Their cost, at 1.5 a GPU-hour"]) == pytest.approx(1.5 * hours, abs=0.01)


@pytest.mark.parametrize("price", ["-1", ".inf", ".nan", "true", "$2"])
def test_a_price_is_a_plain_number(price):
    with pytest.raises(InputError, match="gpu_hour_price"):
        tiny_space(f"resources.gpu_hour_price={price}")
