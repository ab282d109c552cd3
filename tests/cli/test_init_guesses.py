"""What `init` makes of tables as people have them."""

import random
from pathlib import Path

import pytest
import yaml

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.progress import SILENT
from compalign_ray.space import first_encoder
from compalign_ray.space.loading import load_space
from tests.corpora.tickets import LABELS, ROWS, TEXTS, write_json_lines
from tests.encoders.tiny import tiny_encoder
from tests.support import invoke, write_csv

OTHERS = random.Random(0).sample(TEXTS, len(TEXTS))
IDS = range(1000, 1060)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(columns, *, header=True, name="t.csv", **options):
    return write_csv(name, [*([list(columns)] if header else []), *zip(*columns.values(), strict=True)], **options)


def init(data, *options):
    """Return the keys that it guessed and what it said, once the space's corpus has loaded."""
    Path("s.yaml").unlink(missing_ok=True)
    said = invoke("init", data, "--no-encoder", "--out", "s.yaml", *options).stdout
    load_corpus(load_space("s.yaml").space.task, 0, SILENT)
    task = yaml.safe_load(Path("s.yaml").read_text())["task"]
    return {key: value for key, value in task.items() if key not in ("format", "train", "folds", "id")}, said


def test_a_clean_table_gets_no_remarks():
    keys, said = init(table({"text": TEXTS, "label": LABELS}))
    assert keys == {"text": "text", "label": "label"}
    assert said.splitlines()[1].startswith("Wrote")


@pytest.mark.parametrize(("classes", "first"), [(2, "nb-linear"), (3, "ngram-linear")])
def test_a_large_corpus_gets_further_baselines(classes, first, monkeypatch):
    monkeypatch.setattr("compalign_ray.space.first_space.LONG_WORDS", 10)
    init(table({"text": TEXTS, "label": [f"kind {n % classes}" for n in range(len(TEXTS))]}))
    models = load_space("s.yaml").models
    assert models[0] == first
    assert {"bigram-linear", "ngram-linear"} <= set(models)


def test_a_small_table_gets_folds_unless_it_has_a_test_file_or_will_grow():
    data = table({"text": TEXTS, "label": LABELS, "ref": IDS})
    more = table({"text": TEXTS, "label": LABELS, "ref": IDS}, name="more.csv")
    for options, folds in (((), "auto"), (("--test", data), None), ((more,), None), (("--id", "ref"), None)):
        init(data, *options)
        assert load_space("s.yaml").space.task.folds == folds


@pytest.mark.parametrize("labels", [LABELS, [f"{label}|urgent" if n % 2 else label for n, label in enumerate(LABELS)]])
@pytest.mark.slow
def test_run_warns_of_nothing_in_a_space_that_init_wrote(labels, tmp_path):
    target = [] if labels is LABELS else ["--target", "multi-label", "--label-separator", "|"]
    invoke("init", table({"text": TEXTS, "label": labels}), "--encoder", tiny_encoder(tmp_path), *target)
    assert load_space("t.yaml").notes == []


def test_chinese_gets_its_tokeniser_and_the_multilingual_encoder(tmp_path, monkeypatch):
    monkeypatch.setattr(first_encoder, "MULTILINGUAL", str(tiny_encoder(tmp_path / "multilingual")))
    texts = [f"{text}{n}" for n in range(20) for text in ("我的发票又出问题了", "我的包裹还没有到", "我忘记了我的密码")]
    result = invoke("init", table({"内容": texts, "类别": LABELS}), "--out", "-")
    space = yaml.safe_load(result.stdout)
    assert (space["task"]["language"], space["embeddings"]["text"]) == ("zh", {"encoder": first_encoder.MULTILINGUAL})
    assert "looks like Chinese" in result.stderr
    assert "a script without spaces" in init("t.csv", "--language", "en")[1]
    assert "Did you mean 'zh'" in invoke("init", "missing.csv", "--language", "Chinese", code=2).stderr


@pytest.mark.parametrize(
    "names",
    [("#1 String", "#2 String"), ("question1", "question2"), ("premise", "hypothesis"), ("text_a", "text_b"), "pq"],
)
def test_two_texts_are_a_pair_unless_one_is_named(names):
    first, second = names
    columns = {"Quality": [0, 1] * 30, "#1 ID": IDS, "#2 ID": IDS, first: TEXTS, second: OTHERS}
    assert init(table(columns, delimiter="\t"))[0] == {"text": first, "text2": second, "label": "Quality"}
    keys, said = init("t.csv", "--text", first)
    assert "text2" not in keys
    assert f"also text in {second!r}" in said


def test_a_pairs_parses_a_cleaned_copy_and_a_reply_are_no_second_text():
    parses = [f"( {text} ( {text} ) )" for text in TEXTS]
    columns = {"gold_label": LABELS, "s1_parse": parses, "s2_parse": parses, "s1": TEXTS, "s2": OTHERS}
    assert init(table(columns))[0] == {"text": "s1", "text2": "s2", "label": "gold_label"}
    for columns in ({"raw": TEXTS, "cleaned": TEXTS}, {"text": TEXTS, "reply": OTHERS}):
        keys, said = init(table(columns | {"label": LABELS}))
        assert keys == {"text": next(iter(columns)), "label": "label"}
        assert "--text2" in said


def test_the_label_is_chosen_among_candidates_which_are_listed():
    columns = {
        "message_id": IDS,
        "message_sentiment": LABELS,
        "message_sentiment_confidence": [0.35, 0.67, 1.0, 1.0] * 15,
        "carrier": ["North", "South"] * 30,
        "message_sentiment_gold": [*LABELS[:6], *[""] * 54],
        "text": TEXTS,
        "timezone": ["UTC", "CET"] * 30,
    }
    keys, said = init(table(columns))
    assert keys == {"text": "text", "features": ["carrier", "timezone"], "label": "message_sentiment"}
    assert all(word in said for word in ("'carrier'", "'timezone'", "'message_sentiment_gold'", "--label"))


def test_an_annotation_tools_export_gives_what_was_accepted():
    options = [{"id": name, "text": f"About {name}"} for name in LABELS[:3]]
    records = [
        {"text": text, "options": options, "accept": [label], "answer": "accept" if n % 10 else "ignore"}
        for n, (text, label) in enumerate(ROWS)
    ]
    keys, said = init(write_json_lines(Path("t.jsonl"), records))
    assert keys == {"text": "text", "label": "accept", "leave_out": {"answer": ["ignore"]}}
    assert "6 rows are left out, whose 'answer' is ignore" in said
    verdicts = [{"text": text, "label": "LATE", "answer": ("accept", "reject")[n % 2]} for n, text in enumerate(TEXTS)]
    assert init(write_json_lines(Path("t.jsonl"), verdicts))[0] == {"text": "text", "label": "answer"}


@pytest.mark.parametrize("labels", [LABELS, [1, 2, 3] * 20])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_table_without_a_header_keeps_its_first_row(labels, delimiter):
    columns = {"class": labels, "title": [f"Subject {n}" for n in IDS], "about": TEXTS}
    keys, said = init(table(columns, header=False, delimiter=delimiter))
    assert keys == {"text": 3, "label": 1, "header_row": "none"}
    assert "60 rows" in said
    assert "no header" in said
    assert init("t.csv", "--header-row", "none", "--text", 2)[0]["text"] == 2
    assert "59 rows" in init(table(columns | {"class": ["", *labels[1:]]}, header=False))[1]


@pytest.mark.parametrize("header", [("email", "login"), ("0", "1")])
def test_a_header_that_looks_like_a_row_is_still_one(header):
    labels = LABELS if header[1] == "login" else [0, 1] * 30
    assert init(table(dict(zip(header, (TEXTS, labels), strict=True))))[0] == {"text": header[0], "label": header[1]}


def test_lists_are_tokens_or_several_labels():
    records = [
        {"id": n, "tokens": text.split(), "tags": [label, "urgent"] if n % 4 == 0 else [label]}
        for n, (text, label) in enumerate(ROWS)
    ]
    keys, said = init(write_json_lines(Path("t.jsonl"), records))
    assert keys == {"text": "tokens", "label": "tags", "target": "multi-label"}
    assert "multi-label with 4 labels" in said
    for mark in "|;,":
        keys, _ = init(table({"text": TEXTS, "tags": [mark.join(record["tags"]) for record in records]}))
        assert (keys["target"], keys["label_separator"]) == ("multi-label", mark)
    assert "target" not in init(table({"text": TEXTS, "path": [f"shop|{label}" for label in LABELS]}))[0]


def test_a_number_is_a_score_unless_it_has_a_few_whole_values():
    keys, said = init(table({"id": IDS, "text": TEXTS, "warmth": [n / 7 for n in range(60)]}))
    assert keys == {"text": "text", "label": "warmth", "target": "score"}
    keys, said = init(table({"id": IDS, "text": TEXTS, "stars": [1.0, 2.0, 3.0] * 20}))
    assert "target" not in keys
    assert "--target score" in said
    assert init("t.csv", "--target", "score", "--metric", "rmse")[0]["label"] == "stars"
    for scores in (["3", "3,5", "4"] * 20, ["#DIV/0!", *(n / 7 for n in range(59))]):
        path = table({"text": TEXTS, "score": scores}, delimiter=";")
        assert "is not a number" in invoke("init", path, "--no-encoder", code=2).stderr


def test_doubtful_labels_are_named_before_a_run():
    table({"text": TEXTS, "label": [0, 1, 0.0, 1.0] * 15})
    assert "'0' and '0.0'" in invoke("init", "t.csv", "--no-encoder", code=2).stderr
    assert "2 classes" in init("t.csv", "--numeric-labels")[1]
    train = table({"text": TEXTS, "label": LABELS})
    hidden = table({"text": TEXTS, "label": [-1] * 60}, name="hidden.csv")
    for files in ([hidden], [train, "--test", hidden]):
        assert "split has no labels" in invoke("init", *files, "--no-encoder", code=2).stderr
    other = table({"text": TEXTS, "label": ["other", *LABELS[1:]]}, name="other.csv")
    assert "leave_out" in invoke("init", train, "--test", other, "--no-encoder").stdout


FLAGS = {name: [int(label == name or n % 7 == 0) for n, label in enumerate(LABELS)] for name in sorted(set(LABELS))}


def test_vectors_of_zeros_and_ones_are_labels_by_place():
    one_hot = [[int(label == name) for name in FLAGS] for label in LABELS]
    keys, said = init(table({"text": TEXTS, "label": one_hot}))
    assert "target" not in keys
    assert "60 rows, 3 classes" in said
    assert "multi-label with 3 labels" in init(table({"text": TEXTS, "label": [[0, 0, 0], *one_hot[1:]]}))[1]


def test_a_column_for_each_label_is_multi_label_unless_one_column_is_named_as_the_label():
    expected = {"text": "text", "label": list(FLAGS), "target": "multi-label"}
    assert init(table({"id": IDS, "text": TEXTS, **FLAGS}))[0] == expected
    assert init("t.csv", "--label", "login", "--label", "billing")[0] == expected | {"label": ["login", "billing"]}
    assert init("t.csv", "--label", "login")[0] == {"text": "text", "label": "login"}
    assert init(table({"text": TEXTS, "intent": LABELS, **FLAGS}))[0]["label"] == "intent"
    one_hot = {name: [label == name for label in LABELS] for name in FLAGS}
    assert init(table({"text": TEXTS, **one_hot}))[0] == expected | {"target": "label"}


@pytest.mark.parametrize("names", [("text", "label"), ("Nachricht", "Abteilung")])
@pytest.mark.parametrize(
    "title", ["sep=;\n", "Ticket report\n\n", "Report;\nMarch 2025;\n;\n", '"Open" tickets, March\n']
)
def test_a_title_above_the_header_is_skipped_in_each_file_that_has_one(names, title):
    clean = table(dict(zip(names, (TEXTS, LABELS), strict=True)), delimiter=";")
    Path("titled.csv").write_text(title + Path(clean).read_text())
    for train, test in (("titled.csv", clean), (clean, "titled.csv")):
        keys, said = init(train, "--test", test)
        assert keys == {"test": str(test), "text": names[0], "label": names[1]}
        assert "60 rows, 3 classes" in said


@pytest.mark.parametrize("date", ["2025-03-{:02d}T10:00:00Z", "Mon, {} March 2025 10:00 AM", "T-{}-open"])
def test_an_empty_column_of_texts_is_named_and_no_date_or_id_takes_its_place(date):
    columns = {"created": [date.format(n) for n in range(60)], "text": [""] * 60, "label": LABELS}
    assert "the column 'text' is empty" in invoke("init", table(columns), "--no-encoder", code=2).stderr
    assert (
        init(table(columns | {"text": ["a", "b", "c", "d", "e", "f", "g", "h", "i", *[""] * 51]}))[0]["text"] == "text"
    )


def test_a_date_is_never_the_text_and_an_empty_column_of_labels_is_named():
    dates = [f"2025-03-01 10:{n:02d}" for n in range(60)]
    refused = invoke("init", table({"when": dates, "note": [""] * 60, "label": LABELS}), "--label", "label", code=2)
    assert "no column looks like the text" in refused.stderr
    assert "'note' (empty)" in refused.stderr
    refused = invoke("init", table({"text": TEXTS, "label": [""] * 60, "channel": LABELS}), code=2)
    assert "the column 'label' is empty" in refused.stderr


def test_a_row_of_sums_is_left_out_and_a_stray_mark_or_grouped_digits_are_named():
    scores = [1000.25 + n for n in range(60)]
    keys, said = init(table({"text": [*TEXTS, "Total"], "score": [*scores, sum(scores)]}))
    assert (keys["leave_out"], "60 rows" in said) == ({"text": ["Total"]}, True)
    assert "leave_out" not in init(table({"text": [*TEXTS, "Total"], "score": [*scores, 1000]}))[0]
    refused = invoke("init", table({"text": TEXTS, "score": [f"{score:,}" for score in scores]}), code=2)
    assert "line 2: '1,000.25' is not a number" in refused.stderr
    refused = invoke("init", table({"text": TEXTS, **FLAGS, "login": ["#REF!", *FLAGS["login"][1:]]}), code=2)
    assert "line 2: the mark for the label 'login' is '#REF!'" in refused.stderr


def test_several_files_get_an_id_and_a_map_of_spellings_that_the_first_file_settles():
    days = [f"{1 + n % 28}/{1 + n // 28}/2024" for n in range(60)]
    columns = {"customer_id": [n // 3 for n in IDS], "Ticket #": IDS, "created": days, "text": TEXTS, "label": LABELS}
    table(columns, name="october.csv")
    later = {"label": ["Billing"] * 59 + ["LOGIN"], "text": [f"{text} again" for text in TEXTS], "created": days}
    table(later, name="november.csv")
    keys, said = init("october.csv", "november.csv")
    task = load_space("s.yaml").space.task
    assert [Path(file).name for file in task.train] == ["october.csv", "november.csv"]
    assert (task.id, task.labels) == ("Ticket #", {"Billing": "billing", "LOGIN": "login"})
    assert "date" not in keys
    for part in ("120 rows, 3 uneven classes", "by its 'Ticket #'", "'LOGIN' as 'login'", "--date created"):
        assert part in said
    assert "separate classes" not in said
    assert init("october.csv", "november.csv", "--date", "created")[0]["date"] == "created"
    assert load_space("s.yaml").space.task.folds is None
