"""Writes each fuzz target's first inputs and a dictionary, made from the shared vectors: seeds.py FOLDER."""

import base64
import hashlib
import json
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOKENS = [
    *[
        "\\u0041",
        "\\ud83d\\udce6",
        "\\ud800",
        "\\\\",
        '"a":',
        '"b":',
        "-0.5e+10",
        "\ufeff",
        "é",
        "\x1e",
        "\x1e!\x03\x01",
    ],
    *["data:", "data: \x01\x02", "event: ", "id: ", "retry: ", "\r\n", "\n\n", "\r\r", "&a ", "*a", "<<: ", "${X:-"],
    *["/tasks/mine", "/TASKS", "/v1", "/acme", "/..", "%2e", "%2F", "%25", "%3A", ":cancel", ":subscribe", ";x"],
]


def overlay(base, top):
    return {key: value for key, value in {**base, **top}.items() if value is not None}


def body(holder):
    value = holder.get("body", "")
    if "rpc" in holder:
        value = {"jsonrpc": "2.0", "id": 1, "method": holder["rpc"][0], "params": holder["rpc"][1]}
    elif "result" in holder:
        value = {"jsonrpc": "2.0", "id": 1, "result": holder["result"]}
    if isinstance(value, dict) and "$base64" in value:
        return base64.b64decode(value["$base64"])
    return (value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))).encode()


def stream(response):
    items = [item for item in response.get("stream", []) if isinstance(item, dict)]
    return b"".join(body({"body": it["raw"]}) if "raw" in it else b"data: %s\n\n" % body(it) for it in items)


def last_response(call):
    return next((it for it in reversed(call.get("upstream", [])) if isinstance(it, dict)), {})


def records(call):
    """A call in the format of src/script.rs."""
    response = last_response(call)
    media_type = "text/event-stream" if "stream" in response else "application/json"
    yield b"C%c\0%s" % (call.get("caller", "alice") != "alice", call.get("request", "POST /").encode())
    yield from (f"h{name}:{value}".encode() for name, value in call["headers"].items())
    yield b"b" + body(call)
    yield b"S%d" % response.get("status", 200)
    yield from (f"H{n}:{value}".encode() for n, value in response.get("headers", {"content-type": media_type}).items())
    yield b"B" + body(response) + stream(response)


def seeds():
    yield "sse", b"\3\xef\xbb\xbf: hi\r\nid: 1\r\nevent: message\rdata: \1\ndata:\2\n\n"
    yield "sse", b"\0\xef\xbb\xbf\xef\xbb\xbfdata: x\n\n"
    yield "scanner", b'\7{"a":{"b":[1.5,"\\u00e9\\n",{"c":null}]},"b":true}'
    for page in [*ROOT.glob("docs/*.md"), *ROOT.glob("README.md")]:
        yield from (("config", it.encode()) for it in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
    for path in ROOT.glob("tests/vectors/*.json"):
        file = json.loads(path.read_text())
        defaults = {"headers": {}, **file.get("defaults", {})}
        for case in file["cases"]:
            config = overlay(file.get("config", {}), case.get("config", {}))
            if "resource" in case:
                config["resources"] = [overlay(config.get("resources", [{}])[0], case["resource"])]
            yield "config", json.dumps(config, indent=1).encode()
            calls = [
                overlay(defaults, {**call, "headers": overlay(defaults["headers"], call.get("headers") or {})})
                for call in case.get("calls", [])
            ]
            target = "mcp_steps" if path.name.startswith("mcp") else "a2a_steps"
            yield target, b"\x1e".join(record for call in calls for record in records(call))
            for call in calls:
                yield "scanner", b"\7" + body(call)
                yield "sse", b"\7" + stream(last_response(call))
                if " /rest" in call.get("request", ""):
                    yield "rest_paths", b"\0" + call["request"].split(" /rest")[1].replace("t1", "mine").encode()


def main(folder):
    words = set(TOKENS)
    for target, seed in seeds():
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        words.update(re.findall(r'"[\w/]{2,30}":', seed.decode(errors="ignore")))
    lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in sorted(words))
    (folder / "dictionary").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
