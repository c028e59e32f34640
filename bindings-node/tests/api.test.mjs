import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { ConfigError, Engine, MemoryLedger } from "agentwicket";

const root = new URL("../../", import.meta.url);
const require = createRequire(import.meta.url);
const headers = { "Content-Type": "application/json", "A2A-Version": "1.0" };
const agent = { name: "support", upstreams: ["http://a"], rpc_path: "/" };

const getTask = (task = "t1", id = 1) =>
  JSON.stringify({ jsonrpc: "2.0", id, method: "GetTask", params: { id: task } });
const runNode = (...options) => execFileSync(process.execPath, options, { cwd: root, encoding: "utf8" });

function configFile(context, text) {
  const folder = mkdtempSync(join(tmpdir(), "agentwicket-"));
  context.after(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "config.yaml"), text);
  return join(folder, "config.yaml");
}

test("import and require give the same classes", () => {
  assert.deepEqual({ ...require("agentwicket") }, { ConfigError, Engine, MemoryLedger });
});

test("takes each form of body", () => {
  const text = getTask("tâche");
  for (const body of [text, Buffer.from(text), new TextEncoder().encode(`[[${text}]]`).subarray(2, -2)]) {
    const { valid, method, taskId, reason } = new Engine().inspect(body);
    assert.deepEqual([valid, method, taskId, reason], [true, "GetTask", "tâche", null]);
  }
  assert.equal(new Engine().inspect(new Uint8Array()).reason, "invalid_json");
  for (const body of [undefined, null, 5, JSON.parse(text), new Uint16Array(2)]) {
    assert.throws(() => new Engine().inspect(body), { name: "TypeError", message: /a Uint8Array or a string/ });
  }
});

test("a packed decision equals a whole one, whatever its IDs", () => {
  const engine = new Engine();
  engine.inspect(getTask()).method = "changed";
  const lengths = Array.from({ length: 300 }, (_, index) => "x".repeat(index + 1));
  for (const task of ["tâche", "🛫", '"\n\0', ...lengths]) {
    const decision = engine.inspect(getTask(task, "r"));
    assert.deepEqual([decision.taskId, decision.requestId], [task, '"r"']);
    assert.deepEqual(decision, new Engine().inspect(getTask(task, "r")));
  }
});

test("decisions of one pattern keep their own names", () => {
  const engine = new Engine({ resources: [{ kind: "mcp_upstream", tool_allowlist: ["*"] }] });
  for (const name of ["search", "delete"]) {
    const decision = engine.inspect(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name } }));
    assert.deepEqual([decision.valid, decision.name], [true, name]);
  }
});

test("tells more methods apart than it keeps patterns for", () => {
  const methods = Array.from({ length: 80 }, (_, number) => `acme/m${number}`);
  const engine = new Engine({ resources: [{ ...agent, extra_methods: methods }] });
  for (const method of [...methods, ...methods]) {
    assert.equal(engine.inspect(JSON.stringify({ jsonrpc: "2.0", id: 1, method })).method, method);
  }
});

test("takes each form of headers", () => {
  const inspect = (headers) => new Engine().inspect(getTask(), { headers }).reason;
  const forms = [Object.fromEntries, (it) => it, (it) => it.flat(), (it) => new Map(it), (it) => new Headers(it)];
  for (const form of forms) {
    assert.equal(inspect(form(Object.entries(headers))), null);
    assert.equal(inspect(form([["A2A-Version", "9.9"]])), "unsupported_version");
  }
  assert.equal(inspect({ ...headers, "content-length": 5, cookie: undefined }), null);
  assert.equal(inspect({ "a2a-version": ["1.0", "0.3"] }), "invalid_header");
  for (const bad of ["ab", ["a"], [["a"]], { a: {} }, { a: "b\na2a-version\n1.0" }, { a: "\u010a" }]) {
    assert.throws(() => inspect(bad), TypeError);
  }
});

test("judges a request as node:http has it", async (context) => {
  const engine = new Engine({ resources: [{ ...agent, rest_path: "/rest" }] });
  const server = createServer(async (request, response) => {
    const { headers, method, url: target } = request;
    response.end(JSON.stringify(engine.inspect(await buffer(request), { headers, method, target })));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  const response = await fetch(`http://127.0.0.1:${server.address().port}/rest/tasks/t7`, { headers });
  const { binding, method, taskId } = await response.json();
  assert.deepEqual([binding, method, taskId], ["rest", "GetTask", "t7"]);
  assert.throws(() => engine.inspect("", { method: "GET" }), /needs a target/);
});

test("reads a config file", (context) => {
  const file = configFile(context, "\ufeffresources:\r\n  - name: billing\r\n");
  assert.deepEqual(new Engine(file).resources, ["billing"]);
  assert.deepEqual(new Engine(pathToFileURL(file)).resources, ["billing"]);
});

test("a config error says where", (context) => {
  const file = configFile(context, "resources:\n  - name: a\n    upstream: []\n");
  const field = "resources[0].upstream";
  assert.throws(() => new Engine(file), { name: "ConfigError", message: /did you mean/, file, line: 3, field });
  assert.throws(() => new Engine(`${file}.absent`), { name: "ConfigError", message: /cannot be read/ });
  assert.throws(() => new Engine(new Map([["auth", {}]])), /must be plain data/);
  assert.throws(() => new Engine({ resources: [{ quota_requests_per_minute: Number("") / 0 }] }), /must be plain data/);
});

test("an exchange goes to the replicas that were set, and keeps no buffer that it was lent", () => {
  const engine = new Engine({ resources: [agent] });
  const ledger = new MemoryLedger();
  assert.throws(() => engine.setReplicas("suport", []), /there are: support/);
  engine.setReplicas("support", [{ ...engine.configuredReplicas("support")[0], healthy: false }, "http://b"]);
  const { exchange } = engine.begin({ method: "POST", target: "/", headers });
  const consult = (step) => exchange.advance({ type: "consulted", answers: ledger.consult(step.consult) });

  exchange.advance({ type: "request_chunk", data: getTask() });
  exchange.advance({ type: "request_end" });
  assert.equal(consult(exchange.advance({ type: "admitted" })).request.replica.url, "http://b");
  assert.deepEqual([exchange.resource, exchange.caller, exchange.decision.taskId], ["support", null, "t1"]);

  const reply = '{"jsonrpc":"2.0","id":1,"result":{"id":"t1","contextId":"c1"}}';
  const data = new TextEncoder().encode(reply);
  exchange.advance({ type: "response_head", status: 200, headers: new Headers(headers) });
  exchange.advance({ type: "response_chunk", data });
  data.fill(0);
  assert.equal(exchange.heldBytes, reply.length);
  assert.equal(consult(exchange.advance({ type: "response_end" })).body.toString(), reply);
  assert.deepEqual([exchange.summary().contextId, ledger.size], ["c1", 2]);
});

test("an unknown event throws, and one out of turn fails the exchange", () => {
  const { exchange } = new Engine({ resources: [agent] }).begin({ method: "POST", target: "/", headers });
  assert.throws(() => exchange.advance({ type: "requestEnd" }), /requestEnd/);
  assert.equal(exchange.advance({ type: "response_end" }).head.status, 500);
  assert.equal(exchange.summary().reason, "engine_failed");
});

test("works in a worker thread", async () => {
  const source = `const { parentPort, workerData: [entry, body] } = require("node:worker_threads");
    parentPort.postMessage(new (require(entry).Engine)().inspect(body).taskId);`;
  const worker = new Worker(source, { eval: true, workerData: [require.resolve("agentwicket"), getTask()] });
  assert.deepEqual(await once(worker, "message"), ["t1"]);
});

test("the example runs", () => {
  assert.equal(runNode("examples/node/main.mjs"), "GetTask t1\nann: ok\nann: ok\nbob: task_not_found\n");
});

test("the code in the docs runs", () => {
  const blocks = [...readFileSync(new URL("docs/node.md", root), "utf8").matchAll(/```js\n(.*?)```/gs)];
  assert.notEqual(blocks.length, 0);
  runNode("--input-type=module", "--eval", blocks.map(([, code]) => code).join("\n"));
});
