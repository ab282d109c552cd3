"""Small corpora in the formats of SST, SICK and SemEval, and spaces over them."""

import importlib.util
import random

import pytest

from tests.support import tiny_space

needs_parser = pytest.mark.skipif(not importlib.util.find_spec("en_core_web_sm"), reason="spaCy's model is missing")
NOUNS = ["film", "dog", "plot", "song", "cast"]
ADJECTIVES = {"awful": 0, "dull": 1, "long": 2, "nice": 3, "great": 4}


def sst_line(rng):
    (word, label), noun = rng.choice(list(ADJECTIVES.items())), rng.choice(NOUNS)
    phrase = f"({label} {word})"
    if rng.random() < 0.3:
        label, phrase = 4 - label, f"({4 - label} (2 not) {phrase})"
    return f"({label} (2 (2 The) (2 {noun})) ({label} (2 is) {phrase}))"


def sick_files(rng, sizes):
    files, parses = {}, {}
    for name, size in zip(("SICK_train.txt", "SICK_trial.txt", "SICK_test_annotated.txt"), sizes, strict=True):
        files[name] = ["pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment"]
        for number in range(size):
            pair = [(rng.choice(NOUNS[:2]), rng.choice(["awful", "great"])) for _ in range(2)]
            same = [a == b for a, b in zip(*pair, strict=True)]
            judgment = "NEUTRAL" if not same[0] else "ENTAILMENT" if same[1] else "CONTRADICTION"
            texts = [f"A {noun} is {word}" for noun, word in pair]
            parses |= {f"A {noun} is {word}": f"( ( A {noun} ) ( is {word} ) )" for noun, word in pair}
            files[name].append("\t".join([str(number), *texts, f"{1.2 + 2.3 * same[0] + 1.5 * same[1]:g}", judgment]))
    return files | {"binary_parses.tsv": ["sentence\tbinary_parse", *map("\t".join, parses.items())]}


def semeval_lines(rng, size):
    verbs = {"causes": "Cause-Effect(e1,e2)", "follows": "Cause-Effect(e2,e1)", "meets": "Other"}
    for number in range(size):
        verb, (first, second) = rng.choice(list(verbs)), rng.sample(NOUNS, 2)
        sentence = f"We know that the <e1>{first}</e1> {verb} the <e2>{second} {number % 3}</e2> today."
        yield from (f'{number}\t"{sentence}"', verbs[verb], "Comment:", "")


def write_corpus(folder, kind, sizes=(120, 30, 30)):
    rng = random.Random(0)
    if kind == "sst":
        files = {
            f"{s}.txt": [sst_line(rng) for _ in range(n)] for s, n in zip(("train", "dev", "test"), sizes, strict=True)
        }
    elif kind == "sick":
        files = sick_files(rng, sizes)
    else:
        files = {"TRAIN_FILE.TXT": semeval_lines(rng, sizes[0]), "TEST_FILE_FULL.TXT": semeval_lines(rng, sizes[2])}
    folder.mkdir(exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    return folder


def lecture_space(folder, kind, *changes):
    return tiny_space(
        f"task={{format: {kind}, path: {write_corpus(folder / kind, kind)}}}",
        "embeddings={L: {learn: 8}}",
        "grid={model: [tree-lstm]}",
        "search={}",
        "samples=1",
        "fixed={hidden: 8, lr: 0.05, lr_decay: 1, batch_size: 16, input_dropout: 0, dropout: 0}",
        *changes,
    )
