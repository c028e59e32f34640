// Times `Engine.inspect` against `JSON.parse`, each with reading the same fields, and watches memory.
// Needs a release build, as from `npm install`, and the bodies:
//   tests/bench/bodies.py target/bodies && node tests/bench/inspect_node.mjs target/bodies
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Engine, MemoryLedger } from "../../bindings-node/dist/index.mjs";

const ROUNDS = 15;
const ROUND_NS = 20e6;
const HEADERS = {
  host: "agents.example.com",
  "user-agent": "node",
  accept: "*/*",
  "accept-encoding": "gzip, deflate",
  "content-type": "application/json",
};

// Results land here, so that reading them cannot be optimized away.
const fields = { valid: false, method: null, taskId: null, contextId: null };

function readParsed(call) {
  const { params } = call;
  fields.valid = call.jsonrpc === "2.0";
  fields.method = call.method;
  fields.taskId = params.message ? params.message.taskId : params.id;
  fields.contextId = (params.message ?? params).contextId;
}

function readDecision(decision) {
  fields.valid = decision.valid;
  fields.method = decision.method;
  fields.taskId = decision.taskId;
  fields.contextId = decision.contextId;
}

function time(work, count) {
  const start = process.hrtime.bigint();
  for (let index = 0; index < count; index++) work();
  return Number(process.hrtime.bigint() - start) / count;
}

/** The best round of each. They take turns, so that a noisy moment hits them all. */
function nanoseconds(works) {
  const size = (work, count) => Math.max(5, Math.floor(ROUND_NS / time(work, count)));
  const counts = works.map((work) => size(work, size(work, 20)));
  const rounds = Array.from({ length: ROUNDS }, () => works.map((work, index) => time(work, counts[index])));
  return works.map((_, index) => Math.min(...rounds.map((round) => round[index])));
}

function compareSpeed(bodies) {
  const engine = new Engine();
  const logSums = [0, 0, 0];
  console.log("| Body | Bytes | JSON.parse of a string, ns | With decoding, ns | inspect, ns | With 6 headers, ns |");
  console.log(`${"|---".repeat(6)}|`);
  for (const [name, body] of bodies) {
    const text = body.toString();
    const headers = { ...HEADERS, "a2a-version": engine.inspect(body).version };
    assert(engine.inspect(body, { headers }).valid);
    const times = nanoseconds([
      () => readParsed(JSON.parse(text)),
      () => readParsed(JSON.parse(body.toString())),
      () => readDecision(engine.inspect(body)),
      () => readDecision(engine.inspect(body, { headers })),
    ]);
    const [parse, decoded, alone, headed] = times;
    for (const [index, ratio] of [parse / alone, decoded / alone, decoded / headed].entries()) {
      logSums[index] += Math.log(ratio);
    }
    console.log(`| ${name} | ${body.length} | ${times.map(Math.round).join(" | ")} |`);
  }
  const [parse, decoded, headed] = logSums.map((sum) => Math.exp(sum / bodies.size).toFixed(2));
  console.log(`Geometric mean of the ratios: ${parse} against JSON.parse of a string, ${decoded} with decoding.`);
  console.log(`With headers, against JSON.parse with decoding: ${headed}.`);
}

async function watchMemory(body) {
  const engine = new Engine({ resources: [{ upstreams: ["http://agent"], rpc_path: "/" }] });
  const ledger = new MemoryLedger();
  const headers = { ...HEADERS, "a2a-version": "1.0" };
  const reply = JSON.stringify({ jsonrpc: "2.0", id: 1, result: { id: engine.inspect(body).taskId, contextId: "c" } });
  const events = [
    { type: "request_chunk", data: body },
    { type: "request_end" },
    { type: "admitted" },
    { type: "response_head", status: 200, headers },
    { type: "response_chunk", data: reply },
    { type: "response_end" },
    { type: "sent" },
  ];
  const inspect = () => assert(engine.inspect(body, { headers }).taskId && engine.inspect(body.subarray(1)).message);
  const carry = () => {
    let { exchange, step } = engine.begin({ method: "POST", target: "/", headers });
    for (const event of events) {
      step = exchange.advance(event);
      if (step.type === "consult")
        step = exchange.advance({ type: "consulted", answers: ledger.consult(step.consult) });
    }
    assert(exchange.decision.valid && step.complete);
  };

  for (const [work, label, count] of [
    [inspect, "pairs of inspects", 1_000_000],
    [carry, "exchanges", 200_000],
  ]) {
    const sizes = [];
    for (let done = 100; done <= count; done += 100) {
      time(work, 100);
      // Node frees an addon's objects between turns of the event loop.
      await nextTurn();
      if (done % (count / 5) === 0) sizes.push(process.memoryUsage.rss() >> 10);
    }
    console.log(`Resident KiB after each fifth of ${count.toLocaleString("en")} ${label}: ${sizes.join(", ")}`);
  }
}

const [folder] = process.argv.slice(2);
const bodies = new Map(
  readdirSync(folder)
    .filter((file) => file.endsWith(".json"))
    .map((file) => [file.replace(".json", ""), readFileSync(join(folder, file))])
    .sort(([, one], [, other]) => one.length - other.length),
);
await watchMemory(bodies.get("get-task"));
compareSpeed(bodies);
