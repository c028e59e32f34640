"""`agentwicket inspect`"""

import json
import re
import subprocess

import pytest

from harness import wire
from harness.gateway import BINARY, configuration, write_config
from harness.process import PATIENCE_SECONDS, ROOT

BODY = wire.call("GetTask", id="t1")
HEAD = b"POST / HTTP/1.1\r\nHost: gw.example\r\nContent-Type: application/json\r\nA2A-Version: 1.0\r\n"
CHUNKED = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"
BOM = b"\xef\xbb\xbf"


def inspect(text, *arguments):
    return subprocess.run([BINARY, "inspect", *arguments], input=text, capture_output=True, timeout=PATIENCE_SECONDS)


def report(text, *arguments):
    done = inspect(text, "--json", *arguments)
    found = json.loads(done.stdout)
    assert done.returncode == (0 if found["valid"] else 1)
    return found


def in_chunks(*chunks):
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in (*chunks, b""))


FORMS = {
    "body": BODY,
    "body with BOM": BOM + BODY + b"\r\n",
    "request": HEAD + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY + b"\n",
    "LF and no length": HEAD.replace(b"\r", b"") + b"\n" + BODY,
    "BOM and empty lines first": BOM + b"\n\n" + HEAD + b"\r\n" + BODY,
    "whole URL and HTTP/2": HEAD.replace(b"/ HTTP/1.1", b"https://gw.example HTTP/2") + b"\r\n" + BODY,
    "chunked": CHUNKED + in_chunks(BODY[:9], BODY[9:]),
    "chunked with LF": (CHUNKED + in_chunks(BODY[:9], BODY[9:])).replace(b"\r", b""),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_of_a_request_reads_the_same(text):
    assert report(text) == report(BODY)
    assert {"valid": True, "method": "GetTask", "task_id": "t1", "notes": []}.items() <= report(text).items()


@pytest.mark.parametrize("line", [b"Content-Length: 5", b"Content-Length: 500", b"Transfer-Encoding: chunked"])
def test_stale_framing_is_noted_and_the_body_read_whole(line):
    found = report(HEAD + line + b"\r\n\r\n" + BODY)
    assert (found["valid"], len(found["notes"])) == (True, 1)


def test_refusal_points_at_its_place():
    done = inspect('{\n  "jsonrpc": "2.0",\n  "id": "世界" "method"\n}'.encode())
    assert done.returncode == 1
    assert done.stdout.startswith(b"refused (invalid_json): ")
    assert f'  line 3, column 14:\n    "id": "世界" "method"\n  {" " * 15}^\n' in done.stdout.decode()


def test_example_in_the_manual_is_what_it_prints():
    manual = (ROOT / "docs/command-line.md").read_text()
    [(body, shown)] = re.findall(r"\$ echo '(.*?)' \| agentwicket inspect\n(.*?)```", manual, re.DOTALL)
    assert inspect(body.encode()).stdout.decode() == shown


def test_place_in_a_chunked_body_is_its_place_in_the_file():
    found = report(CHUNKED + in_chunks(b'{"id":', b"1,!}"))
    assert (found["offset"], found["line"], found["column"]) == (8, 10, 3)


def test_output_is_short_and_cannot_steer_a_terminal():
    filler = b"x" * 2_000_000
    for text in (b'{"a":"%s\x1b[2J\xff%s"}' % (filler, filler), wire.call("GetTask", id="\x1b[2J\x9b\u202e" * 200)):
        shown = inspect(text).stdout.decode()
        assert r"\u{1b}[2J" in shown
        assert len(shown) < 2000
        assert all(line.isprintable() for line in shown.split("\n"))


def test_endless_input_is_refused_for_its_size():
    assert report(b"", "/dev/zero")["reason"] == "body_too_large"


def test_path_is_judged_by_the_config_and_the_missing_card_is_named(tmp_path):
    (tmp_path / "request.http").write_text("GET /rest/tasks/t1 HTTP/1.1\nA2A-Version: 1.0")
    found = report(b"", tmp_path / "request.http")
    assert found["reason"] == "unknown_path"
    assert "no Agent Card is fetched" in found["notes"][0]
    config = write_config(configuration(resource={"rest_path": "/rest"}), tmp_path)
    found = report(b"", "--config", config, tmp_path / "request.http")
    assert (found["valid"], found["binding"], found["task_id"]) == (True, "rest", "t1")


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        (b"", ["missing.json"], b"missing.json cannot be read"),
        (BODY, ["--config", "missing.yaml"], b"missing.yaml"),
        (HEAD + BODY, [], b"an empty line must come"),
        (CHUNKED + b"3\r\n" + BODY + b"\r\n0\r\n\r\n", [], b"chunk 1"),
    ],
)
def test_input_that_cannot_be_read_has_its_own_status(text, arguments, cause):
    done = inspect(text, *arguments)
    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr
