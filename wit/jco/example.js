import { engine as api, ledger as ledgers } from "./generated/agentwicket.js";

const bytes = (value) => new TextEncoder().encode(typeof value === "string" ? value : JSON.stringify(value));
const entropy = () => [...crypto.getRandomValues(new BigUint64Array(2))];
const now = () => BigInt(Date.now());

const config = { auth: "external", resources: [{ upstreams: ["http://agent:9001"], rpc_path: "/" }] };
const engine = api.Engine.create(JSON.stringify(config));
const ledger = new ledgers.MemoryLedger(1_000_000, entropy());

/** Plays the host, with a canned result in place of the network. */
function call(subject, method, params, result) {
  const headers = [
    ["content-type", bytes("application/json")],
    ["a2a-version", bytes("1.0")],
  ];
  const head = { method: "POST", target: "/", headers };
  const identity = { tag: "verified", val: { issuer: "id", tenant: "acme", subject, scopes: [], roles: [] } };
  const request = [{ tag: "request-chunk", val: bytes({ jsonrpc: "2.0", id: 1, method, params }) }];
  const response = [{ tag: "response-chunk", val: bytes({ jsonrpc: "2.0", id: 1, result }) }];
  const take = {
    "read-request": () => request.pop() ?? { tag: "request-end" },
    admit: () => ({ tag: "admitted" }),
    consult: (consult) => ({ tag: "consulted", val: ledger.consult(consult, now()) }),
    forward: () => ({ tag: "response-head", val: { status: 200, headers: [] } }),
    "read-response": () => response.pop() ?? { tag: "response-end" },
    reply: () => ({ tag: "sent" }),
    respond: () => ({ tag: "sent" }),
    emit: () => ({ tag: "sent" }),
  };

  let [exchange, step] = engine.begin({ head, identity, nowMs: now(), entropy: entropy(), canFetch: false });
  while (step.tag !== "finish") step = exchange.advance(take[step.tag](step.val), now());
  const { outcome, replica, reason } = exchange.summary();
  console.log(`${subject}, ${exchange.decision().method}: ${outcome} ${reason ?? replica}`);
}

const decision = engine.inspect(undefined, bytes({ jsonrpc: "2.0", id: 1, method: "tasks/get", params: { id: "t1" } }));
console.log(`valid: ${decision.valid}, method: ${decision.method}, task: ${decision.taskId}`);

const message = { messageId: "m1", role: "ROLE_USER", parts: [{ text: "Hello" }] };
const task = { id: "t1", contextId: "c1" };
call("alice", "SendMessage", { message }, { task });
call("alice", "GetTask", { id: "t1" }, task);
call("bob", "GetTask", { id: "t1" }, task);
