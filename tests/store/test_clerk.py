import threading

import pytest

from compalign_ray.errors import StoreError
from compalign_ray.store import clerk as clerk_module
from compalign_ray.store.clerk import Clerk
from compalign_ray.store.disk import DiskFiles
from tests.support import run_here, tiny_space, wait_for


def test_writes_wait_for_the_next_round_and_only_the_latest_of_a_name_is_made(monkeypatch):
    monkeypatch.setattr(clerk_module, "ROUND_SECONDS", 600)
    clerk, made = Clerk(), []
    with pytest.raises(KeyError), clerk.working(lambda: made.append("lease")):
        for name, content in [("plan", "old"), ("index", "index"), ("plan", "new")]:
            clerk.submit(name, lambda content=content: made.append(content))
        assert made == []
        raise KeyError
    clerk.submit("plan", lambda: made.append("at once"))
    assert made == ["lease", "new", "index", "at once"]


def test_a_lost_lease_reaches_the_driver_and_nothing_more_is_written(monkeypatch):
    def check_lease():
        raise StoreError("taken over")

    monkeypatch.setattr(clerk_module, "ROUND_SECONDS", 0.01)
    clerk, made = Clerk(), []
    with pytest.raises(StoreError, match="taken over"), clerk.working(check_lease):
        clerk.submit("plan", lambda: made.append("plan"))
        wait_for(lambda: clerk.error)
        with pytest.raises(StoreError):
            clerk.check()
    assert made == []


@pytest.mark.slow
def test_the_driver_makes_no_request_while_trials_run_also_when_it_extends_a_study(tmp_path, monkeypatch):
    from compalign_ray.search import in_process, ledger

    run_trials, explained, requests = in_process._run_trials, DiskFiles._explained, []

    def noted(files, action, key):
        requests.append((threading.current_thread().name.partition("_")[0], key))
        return explained(files, action, key)

    def watched(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(DiskFiles, "_explained", noted)
            run_trials(*arguments)

    monkeypatch.setattr(in_process, "_run_trials", watched)
    monkeypatch.setattr(ledger, "INDEX_EVERY", 1)
    changes = ("grid.model=[sum-of-words]", "sampler=optuna", "resources.pack=2", "asha={max_epochs: 2}")
    for samples in (3, 4):
        assert run_here(tiny_space(*changes, f"samples={samples}"), tmp_path).complete
    assert {thread for thread, _ in requests} == {"clerk", "store"}
    assert {("clerk", "plan.json"), ("clerk", "index.json")} <= set(requests)
