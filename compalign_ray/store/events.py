"""TensorBoard events, made from committed records. Each file is whole and can be written again."""

import io
import re
from collections.abc import Mapping, Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from compalign_ray.store.files import Files
from compalign_ray.store.records import History, TestRecord, Trial, label


def run_name(trial: Trial, tuned: Sequence[str]) -> str:
    """Such as `search/lstm-classify F+G/lr=0.00132 3fa94c`."""
    values = {name: trial.params[name] for name in tuned if name in trial.params}
    words = [f"{name}={f'{v:.3g}' if isinstance(v, float) else label(v)}" for name, v in values.items()]
    parts = trial.stage, trial.cell, " ".join([*words, trial.id[-6:]])
    return "/".join(re.sub(r"[^\w +=(),.-]", "_", part).encode()[-200:].decode(errors="ignore") for part in parts)


def _scalars(values: Mapping[str, float | None]) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, simple_value=v) for tag, v in values.items() if v is not None])


def _test_scalars(test: TestRecord) -> dict[str, float | None]:
    scores = {f"test/{name}": value for name, value in {"score": test.score, "loss": test.loss, **test.beside}.items()}
    return {**scores, "cost/model_bytes": test.model_bytes, "cost/predict_ms": test.predict_ms}


def _hparams(trial: Trial, name: str, time: float) -> Summary:
    values = {"stage": trial.stage, "cell": trial.cell, "seed": trial.seed, **trial.params}
    plain = {key: v if type(v) in (int, float) else label(v) for key, v in values.items()}
    return hparams_pb(plain, trial_id=name, start_time_secs=time)


def publish(files: Files, trial: Trial, name: str, history: History, *, since: int = 0) -> None:
    """Write a file for each epoch after `since`, and one for a test score. TensorBoard reads them by name."""

    def write(suffix: str, step: int, time: float, summaries: list[Summary]) -> None:
        buffer = io.BytesIO()
        writer = RecordWriter(buffer)
        writer.write(Event(wall_time=time, file_version="brain.Event:2").SerializeToString())
        for summary in summaries:
            writer.write(Event(wall_time=time, step=step, summary=summary).SerializeToString())
        files.write(f"tensorboard/{name}/events.out.tfevents.{suffix}", buffer.getvalue())

    for record in history.epochs[since:]:
        best = history.until(record.epoch).best
        scores = {"dev/score": record.dev_score, "dev/loss": record.dev_loss}
        summaries = [_scalars({**scores, "dev/best_score": best.dev_score if best else None, **record.measures})]
        if record.epoch == 1:
            summaries.append(_hparams(trial, name, record.finished_at))
        write(f"{record.epoch:06d}", record.epoch, record.finished_at, summaries)
    if history.test:
        last = history.epochs[-1]
        write("test", last.epoch, last.finished_at, [_scalars(_test_scalars(history.test))])
