"""One study with pruning on a real, local Ray, looked at from every side."""

import ipaddress
import json
import os
import urllib.parse
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest
import requests
from click.testing import CliRunner

from compalign_ray.cli import main
from tests.models.small import THESIS_MODELS
from tests.support import committed, invoke, read_study, run_arguments, started, tensorboard, wait_for, workers

pytestmark = pytest.mark.slow
CHANGES = (
    f"grid.model={THESIS_MODELS}",
    "grid.views=[A+B+C]",
    "task.limit={train: 500}",
    "fixed.hidden=16",
    "samples=4",
    "asha={max_epochs: 3, grace_epochs: 1, reduction_factor: 3}",
    "confirm.seeds=2",
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    (home := folder / "home").mkdir()
    out, addresses, actors = folder / "my study", set(), {}
    # The product has to set Ray's switches itself. The usage report's address stays on loopback in any case.
    env = {k: v for k, v in os.environ.items() if k not in ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_worker_niceness")}
    env |= {"HOME": str(home), "MPLCONFIGDIR": str(folder / "fonts")}

    def watch():
        family = command.family()
        for actor in workers(family):
            with suppress(psutil.Error):
                actors[actor] = actor.nice()
        pids = {process.pid for process in (command.process, *family)}
        connections = [connection for connection in psutil.net_connections() if connection.pid in pids]
        addresses.update(end.ip for c in connections for end in (c.laddr, c.raddr) if end)
        return command.process.poll() is not None

    with started(run_arguments(out, *CHANGES), folder, env=env) as command:
        wait_for(watch, 600)
        assert command.finish() == 0, command.stderr
        wait_for(lambda: not command.family(), 15)
    trials = pq.read_table(out / "trials.parquet").to_pylist()
    return SimpleNamespace(out=out, home=home, command=command, addresses=addresses, actors=actors, trials=trials)


def test_asha_prunes_and_every_cell_has_a_finished_winner_that_learned(study):
    rows = {row["trial_id"]: row for row in study.trials}
    assert sum(row["outcome"] == "pruned" and row["epochs"] == 1 for row in study.trials) >= 2
    summary = pq.read_table(study.out / "summary.parquet").to_pylist()
    assert [row["model"] for row in summary] == THESIS_MODELS
    for row in summary:
        winner = rows[row["winner_id"]]
        assert (winner["cell"], winner["outcome"], winner["epochs"]) == (row["cell"], "completed", 3)
        confirmed = [t for t in study.trials if t["cell"] == row["cell"] and t["stage"] == "confirm"]
        assert [trial["lr"] for trial in confirmed] == [winner["lr"]] * 2
        assert row["test_mean"] == pytest.approx(sum(trial["test_score"] for trial in confirmed) / 2)
        assert row["test_mean"] > 0.7


def test_the_tables_have_the_promised_columns(study):
    promised = "trial_id stage cell model views seed lr noise outcome epochs best_epoch dev_score dev_loss"
    assert {*promised.split(), "test_score", "train_seconds", "node"} <= study.trials[0].keys()
    assert all((row["test_score"] is None) == (row["stage"] == "search") for row in study.trials)
    promised = "cell model views winner_id collapse_rate test_mean test_std delta delta_low delta_high p_adjusted"
    assert set(promised.split()) <= set(pq.read_schema(study.out / "summary.parquet").names)


def test_ray_stays_on_loopback_out_of_home_and_reuses_its_actors(study):
    addresses = [ipaddress.ip_address(address) for address in study.addresses]
    assert addresses
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses), addresses
    assert list(study.home.iterdir()) == []
    assert 0 < len(study.actors) <= os.cpu_count() + len(study.trials) // 3


def test_workers_do_not_give_way_to_other_programs(study):
    assert set(study.actors.values()) == {os.nice(0)}


def test_results_go_to_stdout_and_ray_says_nothing(study):
    assert f"tensorboard --logdir '{study.out}/tensorboard'" in study.command.stdout
    assert all(model in study.command.stdout for model in THESIS_MODELS)
    assert "generated" in study.command.stdout
    ours = ("The data are generated", "To watch", "  tensorboard", "Trials: ", "Tokenising", "Reading")
    assert [line for line in study.command.stderr.splitlines() if not line.startswith(ours)] == []


def test_status_reads_the_store(study):
    answer = json.loads(CliRunner().invoke(main, ["status", str(study.out), "--json"]).stdout)
    assert answer["complete"]
    assert [sum(answer["trials"][stage].values()) for stage in ("search", "confirm")] == [20, 10]
    assert "demo is complete: search 20/20" in CliRunner().invoke(main, ["status", str(study.out)]).stdout


def test_the_same_command_again_runs_nothing(study):
    before = committed(study.out)
    assert "Trials:" not in invoke(*run_arguments(study.out, *CHANGES)).stderr
    assert committed(study.out) == before


def test_a_real_tensorboard_serves_curves_and_hyperparameters(study):
    snapshot = read_study(study.out).snapshot()
    trial = snapshot.winner(snapshot.plan.cells[2])
    with tensorboard(study.out / "tensorboard") as url:

        def get(path, body=None):
            response = requests.request("POST" if body else "GET", f"{url}data/{path}", json=body)
            response.raise_for_status()
            return response.json()

        wait_for(lambda: sum("test/score" in tags for tags in get("plugin/scalars/tags").values()) == 10)
        wait_for(lambda: len(get("plugin/scalars/tags")) == 30)
        tags = get("plugin/scalars/tags")
        run = f"search/align-embed-separate A+B+C/lr={trial.params['lr']:.3g} {trial.id[-6:]}"
        curves = (
            "loss/classifier loss/discriminator loss/encoders consensus/discriminator_accuracy consensus/latent_norm"
        )
        assert set(curves.split()) <= tags[run].keys()
        points = get(f"plugin/scalars/scalars?{urllib.parse.urlencode({'run': run, 'tag': 'dev/score'})}")
        assert [value for _, _, value in points] == pytest.approx([e.dev_score for e in snapshot.history(trial).epochs])
        query = {"experimentName": "", "allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100}
        groups = {group["name"]: group for group in get("plugin/hparams/session_groups", query)["sessionGroups"]}
        assert len(groups) == 30
        shown = groups[run]["hparams"]
        assert (shown["lr"], shown["model"], shown["noise"]) == (
            trial.params["lr"],
            THESIS_MODELS[2],
            "gaussian(variance=2)",
        )
        assert "dev/best_score" in {metric["name"]["tag"] for metric in groups[run]["metricValues"]}
