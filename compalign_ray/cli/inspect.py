"""`compalign-search inspect`"""

import json
from typing import Any

import click

from compalign_ray.cli.options import json_option, saved_as, set_option, table_options


@click.group()
def inspect() -> None:
    """Show what a vector file, a corpus or a tree network holds."""


@inspect.command()
@click.argument("path")
@click.option("--word", help="Show this word's vector and its neighbours.")
@click.option(
    "--similarity",
    multiple=True,
    metavar="FILE",
    help="Score on these word pairs, such as SimLex-999. Can be repeated.",
)
@click.option("--pickle", is_flag=True, help="Open a model that gensim saved. A pickle can run any code.")
@json_option
def vectors(path: str, word: str | None, similarity: tuple[str, ...], pickle: bool, as_json: bool) -> None:
    """PATH is a vector file, a catalogue name, a spaCy pipeline or an exported model."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.inference.inspect_vectors import describe_vectors

    with terminal() as reporter:
        answer = describe_vectors(path, word, similarity, reporter, pickle=pickle)
    if as_json:
        click.echo(json.dumps(answer))
        return
    click.echo(
        f"{answer['words']:,} words of {answer['dim']} dimensions, starting {' '.join(map(repr, answer['first']))}"
    )
    if word:
        numbers = [f"{x:.4g}" for x in answer["vector"][:8]]
        if answer["dim"] > len(numbers):
            numbers.append("…")
        click.echo(f"{word!r}: {' '.join(numbers)}")
        click.echo(f"Nearest by cosine: {', '.join(f'{w!r} {c:.2f}' for w, c in answer['neighbours'].items())}")
    for name, result in answer.get("similarity", {}).items():
        rho = "undefined" if result["spearman"] is None else f"{result['spearman']:.3f}"
        click.echo(f"{name}: Spearman {rho}, on the {result['covered']:,} of {result['pairs']:,} pairs that it covers")


@inspect.command()
@click.argument("space")
@set_option
@json_option
def data(space: str, changes: tuple[str, ...], as_json: bool) -> None:
    """Show the splits, labels and lengths of SPACE's corpus, and each view's coverage."""
    from compalign_ray.cli.display import terminal
    from compalign_ray.preparation.inspect_tasks import describe_tasks
    from compalign_ray.space.loading import load_space

    with terminal() as reporter:
        answers = describe_tasks(load_space(space, changes).tasks, reporter)
    if as_json:
        click.echo(json.dumps(answers.get("", {"tasks": answers}), indent=2))
        return
    for number, (name, answer) in enumerate(answers.items()):
        if name:
            click.echo("\n" * bool(number) + f"Task {name}\n")
        _print_data(answer)


def _print_data(answer: dict[str, Any]) -> None:
    from compalign_ray.cli.results import print_table

    tables = {
        ("split", "examples", "also in train"): [
            [name, count, answer["overlap"].get(name, "")] for name, count in answer["examples"].items()
        ],
        ("split", "tokens", "new words", "spans", "with a new word"): [
            [name, it["tokens"], f"{it['new_tokens']:.1%}", *_spans_cells(it)] for name, it in answer["tagged"].items()
        ],
        ("label", "in train"): list(answer["labels"].items()),
        ("tokens in a text", "median", "95%", "longest"): [[k, *v.values()] for k, v in answer["lengths"].items()],
        ("feature", "read as", "empty", "values", "label explained", "range or commonest"): [
            [name, it["kind"], f"{it['empty']:.0%}", it["values"], f"{it['explains']:.0%}", _values_text(it)]
            for name, it in answer["features"].items()
        ],
        ("view", "dim", "median norm", "tokens covered", "commonest missing"): [
            [name, view["dim"], _norm_text(view["median_norm"]), f"{view['coverage']:.1%}", " ".join(view["missing"])]
            for name, view in answer["views"].items()
        ],
    }
    for header, rows in tables.items():
        if rows:
            print_table(header, rows)
            click.echo()
    for note in answer["notes"]:
        click.echo(note)


@inspect.command()
@click.argument("model_dir")
@click.argument("sentence")
@json_option
def tree(model_dir: str, sentence: str, as_json: bool) -> None:
    """Draw an exported tree network's tree for SENTENCE, with each node's label and a TreeLSTM's forget gates."""
    from compalign_ray.cli.results import print_tree
    from compalign_ray.inference.inspect_trees import Inside

    nodes = Inside(model_dir).tree(sentence)
    if as_json:
        click.echo(json.dumps(nodes))
    else:
        print_tree(nodes)


@inspect.command()
@click.argument("model_dir")
@click.argument("phrase")
@click.argument("file")
@click.option("--count", type=click.IntRange(min=1), default=10, show_default=True, help="How many to list.")
@table_options
@json_option
def phrases(model_dir: str, phrase: str, file: str, count: int, as_json: bool, **saving: Any) -> None:
    """List the phrases in FILE's texts that an exported tree network puts nearest to PHRASE."""
    from compalign_ray.cli.paths import local_copy_or_stdin
    from compalign_ray.cli.results import print_table
    from compalign_ray.inference.inspect_trees import Inside
    from compalign_ray.inference.streaming import text_chunks

    inside = Inside(model_dir)
    with local_copy_or_stdin(file) as path:
        nearest = inside.neighbours(phrase, text_chunks(inside.model, path, saved_as(saving)), count)
    if as_json:
        click.echo(json.dumps(nearest))
    else:
        print_table(("cosine", "phrase"), [[f"{cosine:.3f}", text] for text, cosine in nearest.items()])


def _spans_cells(split: dict[str, Any]) -> list[object]:
    return ["", ""] if split["spans"] is None else [split["spans"], f"{split['new_spans']:.1%}"]


def _values_text(feature: dict[str, Any]) -> str:
    if feature["range"]:
        return "{:g} to {:g}, median {:g}".format(*feature["range"].values())
    return ", ".join(category[:20] for category in feature["categories"][:4])


def _norm_text(norm: float | None) -> str:
    return "" if norm is None else f"{norm:.2f}"
