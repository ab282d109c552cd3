"""`serve`, through real connections."""

import csv
import http.client
import io
import json
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openapi_spec_validator import validate

from compalign_ray.serving.limits import MAX_BODY_BYTES
from tests.inference.serving import client, post, served
from tests.support import invoke, started

pytestmark = pytest.mark.slow
TEXTS = ["good1 word7", "", None, "zzz qqq", "not bad2 good3", "word1 word2", '["good1", "word3"]', "=bad1 😀\nword2"]


@pytest.fixture(scope="module")
def url(load):
    with served(load("ensemble")) as url:
        yield url


def as_printed(answer):
    """Return an answer as `predict` prints it, with numbers for the cells that are such."""
    prediction = answer["prediction"]
    printed = "|".join(prediction) if isinstance(prediction, list) else "" if prediction is None else prediction
    return {"prediction": printed, **{f"p_{label}": p for label, p in answer["probabilities"].items()}}


def assert_answers_as_predict(url, folder, rows, **options):
    lines = "\n".join(map(json.dumps, rows))
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    printed = csv.DictReader(io.StringIO(invoke("predict", folder, *flags, input=lines).stdout))
    answers = post(url, json={"rows": rows, **options})
    for answer, row in zip(answers, printed, strict=True):
        cells = {name: cell for name, cell in row.items() if name == "prediction" or (name[:2] == "p_" and cell)}
        expected = {name: float(cell) if re.fullmatch(r"-?\d+\.\d+", cell) else cell for name, cell in cells.items()}
        assert as_printed(answer) == pytest.approx(expected, abs=1e-5)
    return answers


@pytest.mark.parametrize(("family", "kind"), [("multi-label", list), ("score", float), ("relatedness", float)])
def test_several_labels_scores_and_pairs_are_answered_as_predict_does(family, kind, load, released):
    model = load(family)
    texts = [*TEXTS, "The film is great"]
    rows = [{"id": number, **dict.fromkeys(model.columns, text)} for number, text in enumerate(texts)]
    with served(model) as url:
        answers = assert_answers_as_predict(url, released / "models" / family, rows)
        if len(model.columns) > 1:
            assert "Send `rows`" in post(url, 422, json={"texts": ["a"]})
        if kind is float:
            assert "predicts a number" in post(url, 422, json={"rows": rows, "abstain": 0.5})
    assert {type(answer["prediction"]) for answer in answers} == {kind, type(None)}
    assert [answer["reason"] for answer in answers[1:4]] == ["no text", "no text", "no known word"]


def test_abstaining_the_likeliest_labels_and_explanations(url, load, released):
    result = load("ensemble").predict(TEXTS, top=1, explain=True)
    least, second, *_ = sorted(row[0][1] for row in result.top if row)
    rows = [{"ID": number, "Text": text} for number, text in enumerate(TEXTS)]
    answers = assert_answers_as_predict(url, released / "models/ensemble", rows, abstain=(least + second) / 2)
    assert [answer.get("reason") for answer in answers].count("abstained") == 1
    answers = post(url, json={"texts": TEXTS[:5], "top": 1, "explain": True})
    for answer, top, words in zip(answers, result.top, result.explanations, strict=False):
        assert answer["probabilities"] == pytest.approx(dict(top), abs=1e-5)
        assert {each["word"]: each["weight"] for each in answer["explanation"]} == pytest.approx(dict(words), abs=1e-3)
    assert post(url, json={"texts": []}) == post(url, json={"rows": []}) == []


def test_64_clients_at_once_get_their_own_answers(url, load):
    texts = [f"good{number % 40} bad{number % 7} word{number}" for number in range(64 * 3)]
    everyone = threading.Barrier(64)

    def ask(number):
        everyone.wait()
        return [post(url, json={"texts": [text]})[0]["probabilities"] for text in texts[3 * number : 3 * number + 3]]

    with ThreadPoolExecutor(64) as pool:
        found = [answer for answers in pool.map(ask, range(64)) for answer in answers]
    assert found == [pytest.approx(dict(top), abs=1e-5) for top in load("ensemble").predict(texts).top]


BAD = {
    "not JSON": (b'{"texts": ["a",]}', 400, "line 1 column 16"),
    "empty": (b"", 400, "not JSON"),
    "not UTF-8": ('{"texts": ["é"]}'.encode("cp1252"), 400, "UTF-8"),
    "deep": (b'{"rows": [{"text": ' + b"[" * 100_000, 400, "not JSON"),
    "a list": (["a"], 422, "not a JSON object"),
    "neither": ({}, 422, "exactly one of"),
    "both": ({"texts": [], "rows": []}, 422, "exactly one of"),
    "misspelt": ({"text": "a"}, 422, "Did you mean 'texts'?"),
    "one text": ({"texts": "a"}, 422, "texts: Input should be a valid array"),
    "a number": ({"texts": ["a", 1]}, 422, "texts[1]: Input should be a valid string"),
    "a row": ({"rows": [{"text": "a"}, "b"]}, 422, "rows[1]: Input should be an object"),
    "a column": ({"rows": [{"txet": "a"}, {}]}, 422, "no row has the key 'text'"),
    "top": ({"texts": ["a"], "top": 0}, 422, "`top` is 0"),
    "abstain": ({"texts": ["a"], "abstain": 80}, 422, "from 0 to 1"),
    "many": ({"texts": ["a"] * 1001}, 413, "over 1,000 items"),
    "long": ({"rows": [{"text": "a"}, {"text": "a" * 100_001}]}, 413, "rows[1].text has 100,001 characters"),
    "long to explain": ({"texts": ["a " * 5001], "explain": True}, 413, "the limit is 10,000"),
    "large": ({"texts": ["a" * MAX_BODY_BYTES]}, 413, "over 4,000,000 bytes"),
}


@pytest.mark.parametrize(("body", "status", "message"), BAD.values(), ids=BAD)
def test_a_bad_request_is_told_the_place_and_the_server_lives_on(body, status, message, url):
    assert message in post(url, status, data=body if isinstance(body, bytes) else json.dumps(body))
    assert post(url, data=b'{"texts": ["good1"]}')[0]["prediction"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_its_end(chunked, url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.putrequest("POST", "/predict")
    connection.putheader(*(("Transfer-Encoding", "chunked") if chunked else ("Content-Length", str(10**12))))
    connection.endheaders(b"%x\r\n%s\r\n" % (MAX_BODY_BYTES + 1, b" " * (MAX_BODY_BYTES + 1)) if chunked else None)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_body_that_stalls_and_a_server_that_is_full_are_told_so(url, monkeypatch):
    monkeypatch.setattr("compalign_ray.serving.app.BODY_SECONDS", 0.01)
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/predict", b"{", {"Content-Length": "10"})
    assert connection.getresponse().status == 408
    connection.close()
    monkeypatch.setattr("compalign_ray.serving.app.MAX_OPEN_REQUESTS", 0)
    assert "Try again" in post(url, 503, json={"texts": []})


def test_a_row_that_the_model_refuses_is_named_and_its_own_failure_logs_no_text(load, monkeypatch, capfd):
    with served(load("trees")) as url:
        assert "texts[1]: The tree that starts" in post(
            url, 422, json={"texts": ["(3 (2 The) (3 film))", "(3 (2 The)"]}
        )
        monkeypatch.setattr(load("trees"), "vote", lambda columns: int(columns[0][0]))
        assert "ValueError" in post(url, 500, json={"texts": ["my secret"]})
    log = capfd.readouterr().err
    assert "ValueError" in log
    assert "secret" not in log


def test_health_and_the_description_which_names_no_other_host(url):
    with client() as session:
        health, spec, page, lost = (session.get(url + path) for path in ("/health", "/openapi.json", "/", "/predict"))
    assert (health.json()["status"], health.json()["model"]["labels"]) == ("ok", ["negative", "positive"])
    assert health.json()["limits"]["body_bytes"] == MAX_BODY_BYTES
    validate(spec.json())
    assert "POST /predict" in page.text
    assert not re.search(r"//\w", page.text)
    assert (lost.status_code, "POST /predict" in lost.json()["error"]) == (405, True)


def test_a_port_in_use_and_a_parser_are_refused(released):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} of 127.0.0.1 is in use" in invoke("serve", "absent", "--port", port, code=2).stderr
    assert "holds a parser" in invoke("serve", released / "models/dependencies", "--port", 0, code=2).stderr


def test_sigterm_ends_the_command_after_its_open_request(released, tmp_path):
    with started(["serve", released / "models/words", "--port", 0], tmp_path) as command:
        address = command.until(lambda: re.search(r"http://(127\.0\.0\.1):(\d+)", command.stdout))
        body = b'{"texts": ["good1 secret"]}'
        with (
            socket.create_connection((address[1], int(address[2]))) as connection,
            connection.makefile("rb") as replies,
        ):
            headers = b"Host: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
            connection.sendall(b"POST /predict?secret HTTP/1.1\r\n" + headers)
            assert b"100 Continue" in replies.readline()  # so the request is open
            command.process.send_signal(signal.SIGTERM)
            connection.sendall(body)
            assert b'"prediction":"' in replies.read()
        assert command.finish() == 0
    assert command.stderr == ""
    assert "secret" not in command.stdout
