"""The readers of tagged tokens."""

import gzip
import json
import re
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.guessing.tagged import tagged_keys
from compalign_ray.corpora.readers.tagging.character_spans import read_records
from compalign_ray.corpora.readers.tagging.columns import read_columns
from compalign_ray.corpora.readers.tagging.schemes import convert_to_bio
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.space.loading import load_space
from tests.support import DATA, invoke, needs_data, write_csv

CONLL = 'Ada\tB-PER\nKing\tI-PER\nleft\tO\nOslo\tB-LOC\n\n#\tO\n#Rome\tB-CITY\n"\tO\n'
WORDS = [["Ada", "King", "left", "Oslo"], ["#", "#Rome", '"']]
TAGS = [["B-PER", "I-PER", "O", "B-LOC"], ["O", "B-CITY", "O"]]
LABEL_STUDIO = {
    "ground_truth": True,
    "result": [{"type": "labels", "value": {"start": 3, "end": 11, "text": "New York", "labels": ["LOC"]}}],
}
CONLL_2003 = "-DOCSTART- -X- -X- O\n\nEU NNP B-NP I-ORG\nrejects VBZ B-VP O\n\n# # B-NP O\n5 CD I-NP O\n"


@pytest.fixture
def read(tmp_path):
    """A function that reads one training file, and returns its task, its columns and the notes."""

    def read(content, format="conll", name="train.txt", **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        task = TaskSpec(format=format, train=str(tmp_path / name), **keys)
        rows, notes = task.reader.read(task, 0, SILENT)
        return task, rows.to_pydict(), notes

    return read


def conllu(*rows, comment=""):
    """Each row is a word, its UPOS and its XPOS, and then any further columns."""
    lines = ["\t".join([str(n), w, "_", u, x, *"_0___", *more]) for n, (w, u, x, *more) in enumerate(rows, 1)]
    return comment + "\n".join(lines) + "\n\n"


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def labelled_words(words, tags):
    """Return each span of a sentence in BIO as its label and its words."""
    spans = []
    for word, tag in zip(words, tags, strict=True):
        if tag.startswith("B-"):
            spans.append((tag[2:], []))
        if tag != "O":
            assert spans[-1][0] == tag[2:]
            spans[-1][1].append(word)
    return spans


@pytest.mark.parametrize(
    "content",
    [
        CONLL,
        CONLL.replace("\t", " "),
        CONLL.replace("\t", "   ").replace("\n", " \n"),
        CONLL.replace("\n\n", "\n\t\n"),
        CONLL.replace("\n\n", "\n\n\n") + "\n\n",
        "\ufeff" + CONLL.replace("\n", "\r\n"),
        CONLL.replace("\n", "\r").rstrip(),
        CONLL.replace('"', '""""'),
        re.sub(r"[^\t\n]+", r'"\g<0>"', CONLL.replace('"', '""')),
        CONLL.replace("B-", "b-").replace("I-PER", "PER-I").replace("\tO\n", "\to\n"),
        "token\tner_tag\n" + CONLL,
        "# text = a label\nword  tag\n" + CONLL,
        "# id 7\tdomain=en\n# newdoc\n" + CONLL.replace("\n\n", "\n\n# text = # #Rome\n"),
        "-DOCSTART-\tO\n" + CONLL.replace("\n\n", "\n-DOCSTART-\n"),
        '1\tAda\tB-PER\n2\tKing\tE-PER\n3\tleft\tO\n4\tOslo\tS-LOC\n\n1\t#\tO\n2\t#Rome\tU-CITY\n3\t"\tO\n',
    ],
)
def test_conll_as_people_save_it(read, content):
    task, rows, notes = read(content)
    assert (rows["words"], rows["label"], notes) == (WORDS, TAGS, [])
    assert (task.target, task.metric, rows["text"][0]) == ("spans", "span-f1", "Ada King left Oslo")


TOKEN_ROWS = [(1, "Ada", "B-PER"), (1, ",", "O"), (1, "1,000", "O"), (1, '"', "O"), (2, "Oslo", "B-LOC"), (2, "#", "O")]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "rows",
    [
        [("sentence_id", "words", "labels"), *TOKEN_ROWS],
        [("sentence_id", "word", "tag"), *TOKEN_ROWS[:4], ("", "", ""), *TOKEN_ROWS[4:]],
        [("", "sent", "token", "ner"), *((n, *row) for n, row in enumerate(TOKEN_ROWS))],
        [("Sentence #", "Word", "POS", "Tag"), *((f"No. {n}" * (w[0] in "AO"), w, "X", t) for n, w, t in TOKEN_ROWS)],
        [("token", "tag"), *(row[1:] for row in TOKEN_ROWS[:4]), ("", ""), *(row[1:] for row in TOKEN_ROWS[4:])],
        [
            ("tag", "word", "sentence_id", "Remarks", ""),
            *((*row[::-1], "ok" * (row[1] == ","), "") for row in TOKEN_ROWS),
        ],
    ],
    ids=range(6),
)
def test_a_table_with_a_row_for_each_token_is_read_as_sentences(read, rows, delimiter, tmp_path):
    path = write_csv(tmp_path / "tokens.csv", rows, delimiter=delimiter)
    assert tagged_keys(path, {}) == {"format": "conll"}
    _, found, notes = read(path.read_bytes())
    assert (found["words"], notes) == ([["Ada", ",", "1,000", '"'], ["Oslo", "#"]], [])
    assert found["label"] == [["B-PER", "O", "O", "O"], ["B-LOC", "O"]]


@pytest.mark.parametrize("between", ["", "\n"])
def test_a_sentences_id_is_no_token_also_without_a_header(read, between):
    content = f'doc1\tAda\tB-PER\ndoc1\t","\tO\ndoc1\tyes\tO\n{between}doc2\tto\tO\ndoc2\tOslo\tB-LOC\n'
    assert read(content)[1]["words"] == [["Ada", ",", "yes"], ["to", "Oslo"]]


@pytest.mark.parametrize(
    ("rows", "is_tagged"),
    [
        ([("sentence_id", "word", "pos"), *((n // 4, f"w{n}", "NV"[n % 2]) for n in range(12))], True),
        ([("word", "label"), *((f"w{n}", "NV"[n % 2]) for n in range(12))], False),
        ([("user", "word", "label"), *((n // 4, f"w{n}", "NV"[n % 2]) for n in range(12))], False),
        ([("sent", "text", "label"), *((n // 4, f"a w{n}", ["O", "B-X"][n % 2]) for n in range(12))], False),
    ],
)
def test_a_table_to_classify_is_not_taken_for_tagged_tokens(rows, is_tagged, tmp_path):
    assert bool(tagged_keys(write_csv(tmp_path / "a.csv", rows), {})) is is_tagged


def test_init_does_not_take_tags_for_classes_when_it_finds_no_sentences(tmp_path):
    rows = [(f"word{n}", ["O", "B-PER", "O", "I-PER"][n % 4]) for n in range(80)]
    path = write_csv(tmp_path / "a.csv", [("Wort", "Klasse"), *rows])
    arguments = ("init", path, "--no-encoder", "--text", "Wort", "--label", "Klasse", "--out", tmp_path / "a.yaml")
    assert "its labels are tags of tokens" in invoke(*arguments, code=2).stderr
    invoke(*arguments, "--target", "label")


def test_conll_may_be_compressed_or_in_another_encoding(read):
    assert read(gzip.compress(CONLL.encode()), name="train.conll.gz")[1]["label"] == TAGS
    assert read("Æ\tB-X\n\u00a0\tO\n".encode("utf-16"), encoding="utf-16")[1]["words"] == [["Æ", "\u00a0"]]


def test_a_column_is_chosen_by_its_number_and_its_tags_choose_the_score(read):
    task, rows, _ = read(CONLL_2003)
    assert (rows["words"], rows["label"]) == ([["EU", "rejects"], ["#", "5"]], [["B-ORG", "O"], ["O", "O"]])
    assert (rows["line"], rows["file"]) == ([3, 6], ["train.txt"] * 2)
    task, rows, _ = read(CONLL_2003, label=2)
    assert (task.kind.name, rows["label"]) == ("tags", [["NNP", "VBZ"], ["#", "CD"]])
    assert read(CONLL_2003, text=2, label=3)[1]["words"][0] == ["NNP", "VBZ"]
    assert read(CONLL_2003, target="tags")[1]["label"][0] == ["I-ORG", "O"]
    assert read(CONLL, labels={"CITY": "LOC", "PER": "O"})[1]["label"] == [[*"OOO", "B-LOC"], ["O", "B-LOC", "O"]]


def test_labels_without_a_scheme_are_spans_among_many_o_and_otherwise_plain_tags(read):
    _, rows, notes = read("a O\nb PER\nc PER\nd O\ne O\n")
    assert rows["label"] == [["O", "B-PER", "I-PER", "O", "O"]]
    assert "each run of one label" in notes[0]
    assert read("a B\nb I\nc O\n")[1]["label"] == [["B-SPAN", "I-SPAN", "O"]]
    assert read("I O\nsee V\nit's L\nAda's S\ndog N\n")[0].target == "tags"


def test_a_span_without_its_opening_and_a_token_that_is_a_space_are_counted(read):
    _, rows, notes = read(CONLL + "\na\tO\n \tO\nb\tI-PER\n")
    assert (rows["words"][2], rows["label"][2]) == (["a", "b"], ["O", "B-PER"])
    assert notes == [
        "train.txt: Tokens that are only a space are left out (line 11).",
        "train.txt: Spans that open without a B- tag each count as a span of their own (line 12).",
    ]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (CONLL.replace("left\tO", "left"), {}, "line 3: 'left' has 1 of these columns, and most lines have 2"),
        ("a O\nb O\nNew York B-LOC\n", {}, "line 3: .* put tabs between"),
        (CONLL.replace("left\tO", "left\t0"), {}, "line 3: the tag '0' does not say where"),
        (CONLL, {"label": 3}, "line 1: the lines have 2 columns, so there is no column 3"),
        ("a\nb\n", {}, "holds no tagged sentence"),
        ("", {}, "holds no tagged sentence"),
        ("a O\n" * 10_001, {}, "line 1: .* 10,001 tokens. Put a blank line"),
        ("a O\n" * 201, {}, "line 1: the whole file is one sentence"),
        ('{"text": "To Oslo", "label": [[3, 7, "LOC"]]}', {}, "line 1: this file is read as CoNLL"),
        ("a 0\nb 0\nc 1\n", {}, "the tags are numbers.*labels: {0: O"),
        ("é O\n".encode("cp1252"), {}, "line 1: this is not text in utf-8"),
    ],
    ids=range(11),
)
def test_faulty_conll_is_refused_by_its_line(read, content, keys, message):
    with pytest.raises(InputError, match=f"train.txt.*{message}"):
        read(content, **keys)


SEGMENTS = st.lists(st.tuples(st.sampled_from(["O", "PER", "creative-work", "B"]), st.integers(1, 3)), max_size=6)


@given(SEGMENTS, st.sampled_from(["BIIB", "BIES", "BILU", "BMES", "IOB1"]))
def test_every_scheme_gives_the_same_spans(segments, scheme):
    written, expected, before = [], [], None
    for label, length in [("PER", 1), *segments]:
        if scheme == "IOB1":
            places = ["B" if label == before else "I", *"I" * (length - 1)]
        else:
            places = [scheme[3]] if length == 1 else [scheme[0], *scheme[1] * (length - 2), scheme[2]]
        written += ["O"] * length if label == "O" else [f"{place}-{label}" for place in places]
        expected += ["O"] * length if label == "O" else [f"B-{label}", *[f"I-{label}"] * (length - 1)]
        before = label
    file = TaggedFile("a", [TaggedSentence(1, written, written)])
    convert_to_bio(file)
    assert file.sentences[0].label == expected


TOKEN = st.tuples(st.text("a#é-.\u00a0\x85😀", min_size=1, max_size=3), st.sampled_from(["O", "B-X", "I-X"]))


@given(st.lists(st.lists(TOKEN, min_size=1, max_size=4), max_size=4), st.sampled_from(["\t", " ", " _ "]))
def test_conll_gives_back_whatever_was_written(sentences, between):
    sentences = [[("a", "O")], *sentences]
    lines = [line for sentence in sentences for line in [*(between.join(token) + "\n" for token in sentence), "\t\n"]]
    assert [list(zip(it.words, it.label, strict=True)) for it in read_columns(lines, "a").sentences] == sentences


def test_conllu_gives_either_part_of_speech_and_stays_the_parsers_without_a_target(read):
    words = conllu(("do", "AUX", "VBP"), ("n't", "PART", "RB"), comment="# text = don't\n1-2\tdon't" + "\t_" * 8 + "\n")
    for target, tags in {"upos": ["AUX", "PART"], "xpos": ["VBP", "RB"]}.items():
        task, rows, _ = read(words, "conllu", target=target)
        assert (task.kind.name, rows["words"], rows["label"]) == ("tags", [["do", "n't"]], [tags])
    assert read(words)[1]["label"] == [["AUX", "PART"]]
    assert TaskSpec(format="conllu").kind.name == "dependencies"
    with pytest.raises(InputError, match="choose the other of upos and xpos"):
        read(conllu(("a", "DET", "_")), "conllu", target="xpos")


def test_propositions_give_each_predicate_its_roles(read):
    two = conllu(
        ("Ada", *"NN", "_", "ARG0", "ARG0"), ("tried", *"VV", "try.01", "V", "_"), ("it", *"VV", "x", "A", "V")
    )
    unannotated = conllu(("Hi", *"XX", "", ""), comment="# propbank = no-up\n")
    _, rows, notes = read(two + conllu(("Oh", *"XX", "_", "")) + unannotated, "propositions")
    assert rows["label"] == [
        [{"predicate": 1, "tags": ["B-ARG0", "O", "B-A"]}, {"predicate": 2, "tags": ["B-ARG0", "O", "O"]}]
    ]
    (note,) = notes
    assert note.startswith("train.txt: Sentences that are marked no-up have no annotation, and are left out (line")
    with pytest.raises(InputError, match=r"line 1: .* 2 predicates in column 11, and its word 2 has 1 columns"):
        read(two.replace("try.01\tV\t_", "try.01\tV"), "propositions")


@pytest.mark.parametrize(
    "content",
    [
        json_lines({"text": "To New York.", "spans": [{"start": 3, "end": 11, "label": "LOC"}], "answer": "accept"}),
        json_lines({"id": 1, "text": "To New York.", "label": [[3, 11, "LOC"], [3, 11, "LOC"]]}),
        json_lines({"text": "To New York.", "entities": [{"start_offset": 3, "end_offset": 11, "label": "LOC"}]}),
        json_lines({"text": "To New York.", "ents": [{"start": 3, "end": 11, "label": "LOC"}], "tokens": [{"id": 0}]}),
        json_lines({"text": "To New York.", "spans": {"sc": [{"start": 3, "end": 11, "label": "LOC"}]}}),
        json_lines(["To New York.", {"entities": [[3, 11, "LOC"]]}]),
        json.dumps([["To New York.", {"entities": [[3, 11, "LOC"]]}]], indent=1),
        json.dumps([{"text": "To New York.", "label": [{"start": 3, "end": 11, "labels": ["LOC"]}]}]),
        json_lines({"text": "To New York.", "label": [[3.0, 11.0, "LOC"]]}),
        json.dumps([{"data": {"text": "To New York."}, "annotations": [{"result": []}, LABEL_STUDIO]}]),
        json_lines({"tokens": ["To", "New", "York", "."], "ner_tags": ["O", "B-LOC", "L-LOC", "O"]}),
    ],
)
@pytest.mark.slow
def test_spans_as_each_tool_writes_them(read, content):
    _, rows, notes = read(content, "spans")
    assert (rows["words"], rows["label"], notes) == ([["To", "New", "York", "."]], [["O", "B-LOC", "I-LOC", "O"]], [])


def test_class_numbers_get_the_names_of_the_space_or_of_the_parquet_file(read, tmp_path):
    record = {"tokens": ["To", "see", "Oslo"], "ner_tags": [0, 0, 1]}
    assert read(json_lines(record), "spans", labels={0: "O", 1: "B-LOC"})[1]["label"] == [["O", "O", "B-LOC"]]
    features = {"ner_tags": {"feature": {"_type": "ClassLabel", "names": ["O", "B-LOC"]}}}
    table = pa.Table.from_pylist([record], metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, tmp_path / "a.parquet")
    assert read((tmp_path / "a.parquet").read_bytes(), "spans", "train.parquet")[1]["label"] == [["O", "O", "B-LOC"]]


@pytest.mark.slow
def test_no_span_is_lost_or_moved_in_silence(read):
    content = json_lines(
        {"text": "antiNATO talks", "label": [[4, 9, "ORG"]]},
        {"text": "Oslo", "label": [[0, 4, "ORG"]], "answer": "reject"},
        {"text": " "},
        {"text": "我在北京"},
    )
    _, rows, notes = read(content, "spans")
    assert rows["words"] == [["anti", "NATO", "talks"], [*"我在北京"]]
    assert rows["label"] == [["O", "B-ORG", "O"], [*"OOOO"]]
    assert [note.removeprefix("train.txt: ").partition(")")[0] for note in notes] == [
        "Records that were rejected, ignored or never annotated are left out (line 2",
        "Records with an empty text are left out (line 3",
        "Records with no key for spans count as texts that have none (line 4",
        "Spans that start or end with a space are read without it (line 1",
        "Where a span starts or ends inside a token, that is cut there to keep it (line 1",
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "New York", "label": [[0, 8, "A"], [4, 8, "B"]]}, r"'New York' \(A, 0 to 8\) and 'York' .* overlap"),
        ({"text": "Oslo", "label": [[0, 5, "A"]]}, "from 0 to 5 is no part of the text, which has 4 characters"),
        ({"text": "Oslo", "label": [[-1, 2, "A"]]}, "from -1 to 2 is no part"),
        ({"text": "a b", "label": [[1, 2, "A"]]}, "holds only spaces"),
        ({"text": "😀 Oslo !", "spans": [{"start": 3, "end": 7, "label": "A", "text": "Oslo"}]}, "an emoji as Python"),
        ({"text": "Oslo", "spans": [{"start": 0, "end": 4}]}, "is no span. Write a span as"),
        ({"tokens": ["a", "b"], "tags": ["O"]}, "2 tokens and 1 tags"),
        ({"text": "Oslo", "marks": [[0, 4, "A"]]}, "its spans are under the key 'marks'"),
        ({"body": "Oslo"}, "neither a text nor tokens .* Its keys are body"),
        ("Oslo", "not one whole JSON object"),
    ],
)
def test_a_faulty_record_is_refused_by_its_line(read, record, message):
    with pytest.raises(InputError, match=f"train.txt, line 2: .*{message}"):
        read(json_lines({"tokens": ["a"], "tags": ["B-A"]}, record), "spans")


@pytest.mark.slow
def test_records_none_of_which_has_a_key_for_spans_are_refused(read):
    with pytest.raises(InputError, match="line 1: no record has spans or tags"):
        read(json_lines({"text": "Oslo"}, {"text": "Rome", "label": None}), "spans")


PIECES = st.sampled_from(
    ["Ada", "don't", " ", "  ", "\n", "-", ".", "👩‍👩‍👧", "北京", unicodedata.normalize("NFD", "café")]
)


@pytest.mark.slow
@given(st.lists(PIECES, min_size=1, max_size=8).map("".join), st.data())
def test_each_span_keeps_exactly_its_characters(text, data):
    edges = sorted(data.draw(st.sets(st.integers(0, len(text)), max_size=6)))
    spans = [[start, end, "X"] for start, end in zip(edges[::2], edges[1::2], strict=False) if text[start:end].strip()]
    for sentence in read_records([json.dumps({"text": text, "label": spans})], "a", "en").sentences:
        assert "".join(sentence.words) == "".join(text.split())
        found = ["".join(words) for _, words in labelled_words(sentence.words, sentence.label)]
        assert found == ["".join(text[start:end].split()) for start, end, _ in spans]


def test_splits_are_drawn_by_sentence_with_copies_together(tmp_path):
    sentences = [f"{spelling}{n} B-PER\n" + "so O\n" * (n % 2) for n in range(40) for spelling in ("ada", "Ada")]
    (tmp_path / "all.conll").write_text("\n".join(sentences))
    corpus = load_corpus(TaskSpec(format="conll", train=str(tmp_path / "all.conll")), 0, SILENT)
    assert [len(rows) for rows in corpus.splits.values()] == [64, 8, 8]
    assert (corpus.overlap(), corpus.labels) == ({"dev": 0, "test": 0}, ["O", "B-PER", "I-PER"])


def test_a_folder_is_read_by_the_names_of_its_files(tmp_path):
    for name in ("eng.train", "eng.testa", "README"):
        (tmp_path / name).write_text(CONLL)
    task = TaskSpec(format="conll", path=str(tmp_path))
    rows, notes = task.reader.read(task, 0, SILENT)
    assert set(zip(*rows.select(["split", "file"]).to_pydict().values(), strict=True)) == {
        ("train", "eng.train"),
        ("dev", "eng.testa"),
    }
    assert notes == [f"{tmp_path.name} has no test file, so a part of the rest stands in."]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "conll"}, "Name the files with `train: FILE`"),
        ({"format": "conll", "train": __file__, "label": "ner"}, "task.label: CoNLL's columns have no names"),
        ({"format": "conllu", "target": "pos"}, "Did you mean"),
        ({"format": "propositions", "train": __file__, "label": 3}, "task.label: The format propositions does not use"),
    ],
)
def test_faulty_keys_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load_space({"task": keys, "grid": {"model": ["feature-crf"]}})


@needs_data
@pytest.mark.slow
def test_wnut_has_its_published_counts():
    corpus = load_corpus(TaskSpec(format="conll", path=str(DATA / "wnut17")), 0, SILENT)
    assert [len(rows) for rows in corpus.splits.values()] == [3394, 1009, 1287]
    openings = [
        sum(tag[0] == "B" for tags in rows["label"].to_pylist() for tag in tags) for rows in corpus.splits.values()
    ]
    assert openings == [1975, 836, 1079]
