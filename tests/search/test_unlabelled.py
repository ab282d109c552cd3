from compalign_ray.inputs.demo import generate
from tests.support import numbers, run_here, tiny_space


def test_unlabelled_text_reaches_the_consensus_steps_and_nothing_else(tmp_path):
    lines = generate("train.csv").read_text().splitlines()[-50:]
    (tmp_path / "spare.txt").write_text("\n".join(["new words", *lines]))
    changes = ("grid.consensus_rate=[0, 1]", "fixed.dropout=0", "fixed.input_dropout=0", "samples=1", "confirm.seeds=0")
    before, after = (
        run_here(tiny_space(*changes, "asha.max_epochs=1", *more), tmp_path / str(len(more)))
        for more in ([], [f"task.unlabelled={tmp_path}/spare.txt"])
    )
    plain, watching, resisting = (
        [s.history(s.plan.cells[i].trials[0]).epochs[0] for s in (before, after)] for i in range(3)
    )
    trial = before.plan.cells[0].trials[0]
    assert numbers(before)[trial.id] == numbers(after)[trial.id]
    assert plain[0].dev_loss == plain[1].dev_loss
    # At rate 0 the discriminator sees the new text, and the classifier is what it was.
    assert watching[0].measures["loss/discriminator"] != watching[1].measures["loss/discriminator"]
    assert watching[0].dev_loss == watching[1].dev_loss
    assert resisting[0].dev_loss != resisting[1].dev_loss
