"""From a file of tagged tokens to spans: `init`, `run`, `export`, `predict`, `evaluate` and `serve`."""

import json
import pickle
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.space.loading import load_space
from tests.inference.serving import client, post, served
from tests.support import invoke, weigh_ensembles, write_csv

pytestmark = pytest.mark.slow

PEOPLE = ["Ada", "Bob", "Zoë", "Eve", "Ada King", "Bob Ray"]
PLACES = ["Oslo", "Rome", "New York", "Lima", "Saint-Malo"]
TEXT = unicodedata.normalize("NFD", "😀  Zoë flew\tto New  York. Bob flew to Saint-Malo.")
FOUND = [("Zoe\u0308", "PER"), ("New  York", "LOC"), ("Bob", "PER"), ("Saint-Malo", "LOC")]


def trips(count, seed):
    """Yield each sentence's words with their tags."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        parts = [(rng.choice(PEOPLE), "PER"), ("flew to", None), (rng.choice(PLACES), "LOC")]
        parts.insert(0 if number % 2 else 3, (f"x{seed}y{number}", None))
        yield [
            (word, f"{'I' if place else 'B'}-{label}" if label else "O")
            for text, label in [*parts, (".", None)]
            for place, word in enumerate(text.split())
        ]


def conll(sentences):
    return "".join("".join(f"{word}\t{tag}\n" for word, tag in sentence) + "\n" for sentence in sentences)


def propositions(count):
    """In each sentence, the first name is the agent of `saw` and the second that of `left`."""
    lines = []
    for number in range(count):
        rows = [(PEOPLE[number % 4], "N _ ARG0 _"), ("saw", "V see.01 V _"), (PEOPLE[number % 3], "N _ ARG1 ARG0")]
        for place, (word, rest) in enumerate([*rows, ("left", "V leave.01 _ V"), (f"x{number}", "X _ _ _")], 1):
            tag, *roles = rest.split()
            lines.append("\t".join([str(place), word, "_", tag, "_", *"_0___", *roles]))
        lines.append("")
    return "\n".join(lines)


def tweets(label_key, entities):
    records = [
        {"text": f"a tweet of day {n}", label_key: ["glad", "sad"][n % 2], "entities": entities} for n in range(30)
    ]
    return "\n".join(map(json.dumps, records))


def printed(*arguments, **options):
    return [json.loads(line) for line in invoke("predict", *arguments, **options).stdout.split("\n")[:-1]]


def quoted(record, key="spans"):
    """Return each span's label, with the part of the text that its offsets name."""
    assert all(record["text"][span["start"] : span["end"]] == span["text"] for span in record[key])
    return [(span["text"], span["label"]) for span in record[key]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The working folder has `study`, its ensemble `both` and its `crf`; and the models `roles` and `tags`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("tagging"))
        Path("trips.conll").write_text(conll(trips(80, 0)))
        Path("new.conll").write_text(conll(trips(12, 1)))
        Path("up.conllu").write_text(propositions(40))
        invoke("init", "trips.conll", "--test", "new.conll", "--no-encoder", "--language", "en")
        weigh_ensembles(patch)
        small = ["embeddings={L: {learn: 8}}", "samples=1", "confirm.seeds=1", "asha={max_epochs: 2, grace_epochs: 2}"]
        api.run("trips.yaml", "study", changes=[*small, "fixed={hidden: 8, lr: 0.03}"], in_process=True)
        api.export("study", "both", cell="ensemble", refit=False)
        api.export("study", "crf", cell="feature-crf")
        for name, task in {"roles": {"format": "propositions"}, "tags": {"format": "conllu", "target": "upos"}}.items():
            space = {"task": task | {"train": "up.conllu"}, "grid": {"model": ["feature-crf"]}, "confirm": {"seeds": 1}}
            api.run(space, f"{name}-study", in_process=True)
            api.export(f"{name}-study", name, refit=False)
        yield Path.cwd()


@pytest.mark.parametrize("model", ["crf", "both"])
def test_offsets_are_into_the_text_exactly_as_given(folder, model):
    first, blank = printed(model, "--text", TEXT, "--text", " ")
    assert (first["text"], quoted(first), blank["spans"]) == (TEXT, FOUND, [])
    assert all(0 < span["probability"] <= 1 for span in first["spans"])
    loaded = pickle.loads(pickle.dumps(api.load_model(model)))
    result = loaded.predict([TEXT, None, ["Eve", "flew", "to", "Lima"]])
    assert [span[:4] for span in result.spans[0]] == [tuple(span.values())[:4] for span in first["spans"]]
    assert result.tags[1:] == [[], ["B-PER", "O", "O", "B-LOC"]]
    assert result.to_pandas()["row"].tolist() == [0, 0, 0, 0, 2, 2]


def test_every_kind_of_file_gives_the_same_spans_and_keeps_its_other_columns(folder):
    write_csv(folder / "texts.csv", [["id", "text", "spans"], ["7", TEXT, "old"]])
    (record,) = printed("crf", "texts.csv")
    assert (record["id"], record["input_spans"], quoted(record)) == ("7", "old", FOUND)
    assert printed("crf", input=Path("texts.csv").read_bytes()) == [record]
    record, missing = printed("crf", input=json.dumps({"id": 7, "text": TEXT}) + '\n{"text": null}\n')
    assert (record["id"], quoted(record), missing["spans"]) == (7, FOUND, [])
    assert [*map(quoted, printed("crf", input=f"{TEXT}\r\n\r\n[1] ok\r\n"))][:2] == [FOUND, []]
    for given in (["new.conll"], ["-"]):
        records = printed("crf", *given, input=conll(trips(12, 1)))
        assert [list(zip(it["tokens"], it["tags"], strict=True)) for it in records] == list(trips(12, 1))
    assert quoted(printed("crf", input='{"tokens": ["Eve", "flew", "to", "Lima"]}')[0])[1] == ("Lima", "LOC")


def test_what_predict_prints_can_be_trained_on(folder):
    Path("found.jsonl").write_text(invoke("predict", "crf", "--text", "Eve flew to New York.").stdout)
    assert "1 sentence, 6 tokens, 2 spans" in invoke("init", "found.jsonl", "--no-encoder").stdout


def test_plain_tags_give_a_span_for_each_token(folder):
    assert quoted(printed("tags", "--text", "Ada  saw Bob")[0]) == [("Ada", "N"), ("saw", "V"), ("Bob", "N")]


def test_roles_are_those_of_the_named_predicate(folder):
    text = "Bob left x1. Eve saw Ada left x2"
    saw, left = printed("roles", "--text", text, "--predicate", "saw", "--predicate", "left#2")
    assert (quoted(saw), quoted(left)) == ([("Eve", "ARG0"), ("Ada", "ARG1")], [("Ada", "ARG0")])
    assert printed("roles", input=f"{text}\tsaw\n") == printed("roles", input=f"text,predicate\n{text},saw\n") == [saw]
    assert [(it["predicate"], len(it["spans"])) for it in printed("roles", "up.conllu")[:2]] == [
        ("saw", 2),
        ("left", 1),
    ]
    assert api.load_model("roles").predict([text], ["left#2"]).spans[0][0][:4] == (21, 24, "Ada", "ARG0")
    result = invoke("predict", "roles", input=f"{text}\tleft\n{text}\tsaw\n", code=1)
    assert [json.loads(line)["spans"] is None for line in result.stdout.splitlines()] == [True, False]
    assert "stdin, line 1: 'left' stands 2 times" in " ".join(result.stderr.split())
    with pytest.raises(InputError, match="predicate"):
        api.load_model("roles").predict([text])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict roles --text a", "has to be named: with --predicate WORD"),
        ("predict roles new.conll", "mark each predicate in an eleventh column"),
        ("predict crf --text a --predicate a", "--predicate is for a model of semantic roles"),
        ("predict crf --text a --top 2", "This model tags tokens, and `top` is for the label of a whole text"),
        ("predict crf --text a --explain", "`explain` is for the label of a whole text"),
        ("export study onnx --format onnx", "A tagger cannot be exported to ONNX"),
        ("evaluate crf tags new.conll", "cannot be compared, since crf predicts spans and tags predicts tags"),
        ("evaluate crf trips.conll", "seen in training"),
        ("init trips.conll --out - --date day", "--date: The format conll does not use it"),
    ],
)
def test_what_makes_no_sense_for_a_tagger_is_refused(folder, arguments, message):
    assert message in " ".join(invoke(*arguments.split(), code=2).stderr.split())


def test_an_export_states_its_own_test_score_and_evaluate_repeats_it(folder):
    found = api.evaluate(["both", "crf"], "new.conll")
    descriptions = [api.load_model(name).description for name in ("both", "crf")]
    assert found.scores["span-f1"].to_pylist() == pytest.approx([it["test_score"] for it in descriptions])
    assert (found.examples, descriptions[1]["refit"]["examples"]) == (12, 80)
    assert found.comparisons["examples"].to_pylist() == [12]
    assert "A tagger" in Path("crf/README.md").read_text()
    assert api.evaluate("roles", "up.conllu", all_rows=True).scores["span-f1"].to_pylist() == [1]


def test_evaluate_counts_whole_spans(folder):
    """The model finds Eve and New York. The file has Eve, York, and a label that the model does not know."""
    table = {"text": ["Eve flew to New York"], "spans": [[[0, 3, "PER"], [4, 8, "ACT"], [16, 20, "LOC"]]]}
    found = api.evaluate("crf", table)
    (scores,) = found.scores.to_pylist()
    assert [scores[name] for name in ("span-f1", "precision", "recall")] == pytest.approx([2 / 5, 1 / 2, 1 / 3])
    counts = [(row["class"], row["examples"], row["predicted"], row["f1"]) for row in found.classes.to_pylist()]
    assert (counts, scores["unknown_labels"]) == ([("ACT", 1, 0, 0), ("LOC", 1, 1, 0), ("PER", 1, 1, 1)], ["ACT"])
    assert "span-f1   precision   recall" in invoke("evaluate", "crf", "new.conll").stdout


def test_serve_answers_with_spans(folder):
    with served(api.load_model("crf")) as url, client() as session:
        first, missing = post(url, json={"texts": [TEXT, None]})
        assert (quoted(first | {"text": TEXT}, "prediction"), missing["prediction"]) == (FOUND, [])
        assert post(url, json={"texts": [TEXT], "abstain": 1})[0]["prediction"] == []
        assert "`top` is for the label" in post(url, 422, json={"texts": ["a"], "top": 1})
        assert "LabelledSpan" in session.get(f"{url}/docs").text
    with served(api.load_model("roles")) as url:
        rows = [{"text": "Eve saw Ada left", "predicate": word} for word in ("left", "went")]
        assert post(url, json={"rows": rows[:1]})[0]["prediction"][0]["text"] == "Ada"
        assert post(url, 422, json={"rows": rows}).startswith("rows[1]: The predicate 'went' is no token")


@pytest.mark.parametrize(
    ("name", "content", "options", "task"),
    [
        ("a.txt", conll(trips(9, 0)).replace("\t", " "), [], {"format": "conll", "target": "spans"}),
        ("a.tsv", "a\tD\tO\nb\tN\tO\nc\tV\tO\n\n" * 3, ["--label", 2], {"target": "tags", "label": "2"}),
        ("a.conllu", propositions(3), [], {"format": "propositions", "metric": "span-f1"}),
        ("a.conllu", propositions(3), ["--target", "upos"], {"format": "conllu", "metric": "token-accuracy"}),
        ("a.jsonl", '{"tokens": ["a", "b"], "tags": ["D", "N"]}', [], {"format": "spans", "target": "tags"}),
        ("a.tsv", "word\tgrade\n" + "".join(f"w{n}\t{'OBI'[n % 3]}\n" for n in range(30)), [], {"format": "table"}),
        ("a.jsonl", tweets("label", {"hashtags": [{"start": 0, "end": 1, "label": "X"}]}), [], {"format": "table"}),
        ("a.jsonl", tweets("mood", {"hashtags": [{"start": 0, "end": 1, "tag": "a"}]}), [], {"format": "table"}),
    ],
    ids=range(8),
)
def test_init_knows_a_file_by_its_content(tmp_path, name, content, options, task):
    (tmp_path / name).write_text(content)
    invoke("init", tmp_path / name, "--out", tmp_path / "a.yaml", "--no-encoder", "--language", "en", *options)
    assert load_space(tmp_path / "a.yaml").space.task.model_dump(include=set(task)) == task


def test_inspect_counts_the_tokens_and_spans_that_train_has_not_seen(tmp_path):
    files = {"train": "a B-X\nb O\n", "dev": "a B-X\nnew I-X\nb B-Y\nold O\n", "test": "a O\n"}
    for split, content in files.items():
        (tmp_path / f"{split}.conll").write_text(content)
    (tmp_path / "a.yaml").write_text("task: {format: conll, path: .}\ngrid: {model: [feature-crf]}")
    answer = json.loads(invoke("inspect", "data", tmp_path / "a.yaml", "--json").stdout)
    assert answer["tagged"]["dev"] == {"tokens": 4, "new_tokens": 0.5, "spans": 2, "new_spans": 0.5}
    assert answer["labels"] == {"X": 1}
    assert "with a new word" in invoke("inspect", "data", tmp_path / "a.yaml").stdout
