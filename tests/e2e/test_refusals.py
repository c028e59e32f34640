"""A refused call gets the protocol's own error, and the backend never sees it."""

import gzip

from harness import wire
from harness.gateway import REASON, refusal


def test_each_bad_call_has_its_own_reason_and_reaches_no_backend(gateway, backend, http):
    get = wire.call("GetTask", id="t")
    cases = {
        "unsupported version": (get, {"A2A-Version": "7.0"}, -32009),
        "broken JSON": (get[:-1], {}, -32700),
        "batch": (b"[" + get + b"]", {}, -32600),
        "unknown method": (wire.call("Unknown"), {}, -32601),
        "missing param": (wire.call("GetTask"), {}, -32602),
        "two spellings": (wire.send_call(taskId="a", task_id="b"), {}, None),
        "no id": (get.replace(b'"id": 7, ', b""), {}, -32600),
    }
    reasons = set()
    for name, (body, headers, code) in cases.items():
        response = http.post(gateway.url, content=body, headers=headers)
        error = refusal(response, 200)
        assert code in (None, error["code"]), name
        reasons.add(response.headers[REASON])
    assert len(reasons) == len(cases)
    assert backend.calls == []


def test_refusal_echoes_the_id(gateway, http):
    assert http.post(gateway.url, content=wire.call("Unknown")).json()["id"] == wire.CALL_ID


def test_body_that_is_not_plain_utf8_json_reaches_no_backend(gateway, backend, http):
    body = wire.send_call()
    for content, headers in [
        (gzip.compress(body), {"Content-Encoding": "gzip"}),
        (body.decode().encode("utf-16"), {}),
        (body, {"Content-Type": "text/plain"}),
    ]:
        response = http.post(gateway.url, content=content, headers=headers)
        assert REASON in response.headers
        assert response.json()["error"]["message"]
    assert backend.calls == []
