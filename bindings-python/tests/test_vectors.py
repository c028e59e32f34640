import json
import re
import sys
from pathlib import Path

import pytest

from agentwicket import ConfigError, Engine
from scripted_host import Host, overlay

PATHS = sorted((Path(__file__).parents[2] / "tests/vectors").glob("*.json"))
FILES = {path.stem: json.loads(path.read_bytes()) for path in PATHS}
CASES = [
    pytest.param(file, case, id=f"{name}: {case['name']}") for name, file in FILES.items() for case in file["cases"]
]
assert CASES


def narrowed(actual, expected):
    """What `actual` has at the keys that `expected` names."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: narrowed(actual.get(key), value) for key, value in expected.items()}
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return list(map(narrowed, actual, expected))
    return actual


@pytest.mark.parametrize("chunk_size", [sys.maxsize, 7, 1], ids=["whole", "7", "1"])
@pytest.mark.parametrize(("file", "case"), CASES)
def test_vector(file, case, chunk_size):
    config = overlay(file.get("config"), case.get("config"))
    if "resource" in case:
        first, *others = config["resources"]
        config["resources"] = [overlay(first, case["resource"]), *others]
    if "error" in case:
        with pytest.raises(ConfigError, match=re.escape(case["error"])):
            Engine(config)
        return

    host, defaults = Host(Engine(config), config, chunk_size), file.get("defaults", {})
    for index, given in enumerate(case["calls"]):
        call = overlay(defaults, given)
        if given.get("headers") is not None:
            call["headers"] = overlay(defaults.get("headers"), given["headers"])
        if "decision" in call:
            # The second decision of a pattern takes a quicker way than the first.
            expected, actual = call["decision"], host.inspect(call)
            assert host.inspect(call) == actual
        else:
            expected, actual = call.get("expect", {}) | {"steps": call["steps"]}, host.exchange(call)
        assert narrowed(actual, expected) == expected, f"call {index}"
