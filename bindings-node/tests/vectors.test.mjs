import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { ConfigError, Engine } from "agentwicket";
import { Host, overlay } from "./scripted-host.mjs";

const folder = new URL("../../tests/vectors/", import.meta.url);
const names = readdirSync(folder).filter((name) => name.endsWith(".json"));
assert.notEqual(names.length, 0);

/** What `actual` has at the keys that `expected` names. */
function narrowed(actual, expected) {
  if (Array.isArray(actual)) {
    const fits = Array.isArray(expected) && expected.length === actual.length;
    return fits ? actual.map((item, index) => narrowed(item, expected[index])) : actual;
  }
  if (!(actual instanceof Object && expected instanceof Object) || Array.isArray(expected)) return actual ?? null;
  return Object.fromEntries(Object.entries(expected).map(([key, value]) => [key, narrowed(actual[key], value)]));
}

function play(file, vector, chunkSize) {
  const config = overlay(file.config, vector.config);
  if (vector.resource) config.resources = config.resources.with(0, overlay(config.resources[0], vector.resource));
  if (vector.error) {
    const isExpected = (error) => error instanceof ConfigError && error.message.includes(vector.error);
    assert.throws(() => new Engine(config), isExpected);
    return;
  }

  const host = new Host(new Engine(config), config, chunkSize);
  for (const given of vector.calls) {
    const call = overlay(file.defaults, given);
    if (given.headers) call.headers = overlay(file.defaults?.headers, given.headers);
    const expected = call.decision ?? { ...call.expect, steps: call.steps };
    const actual = call.decision ? host.inspect(call) : host.exchange(call);
    assert.deepEqual(narrowed(actual, expected), expected);
    // The second decision of a pattern takes a quicker way than the first.
    if (call.decision) assert.deepEqual(host.inspect(call), actual);
  }
}

for (const name of names) {
  const file = JSON.parse(readFileSync(new URL(name, folder), "utf8"));
  for (const vector of file.cases) {
    for (const chunkSize of [Infinity, 7, 1]) {
      test(`${name}: ${vector.name}, in chunks of ${chunkSize}`, () => play(file, vector, chunkSize));
    }
  }
}
