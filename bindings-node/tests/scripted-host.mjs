// The host that tests/vectors/README.md describes.
import { isUtf8 } from "node:buffer";
import { MemoryLedger } from "agentwicket";

export function overlay(base, top) {
  return Object.fromEntries(Object.entries({ ...base, ...top }).filter(([, value]) => value !== null));
}

function toBytes(body) {
  if (body?.$base64 !== undefined) return Buffer.from(body.$base64, "base64");
  return Buffer.from(typeof body === "string" ? body : JSON.stringify(body));
}

function bodyOf(holder) {
  if ("rpc" in holder) return toBytes({ jsonrpc: "2.0", id: 1, method: holder.rpc[0], params: holder.rpc[1] });
  if ("result" in holder) return toBytes({ jsonrpc: "2.0", id: 1, result: holder.result });
  return toBytes("body" in holder ? holder.body : "");
}

/** As Node has them off the wire: one character for each byte. */
function received(headers) {
  const lines = Object.entries(headers).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return lines.map(([name, value]) => [name, Buffer.from(value).toString("latin1")]);
}

function identityOf({ caller, credentials }) {
  if (credentials) return { type: credentials, message: "expired" };
  if (caller === undefined) return undefined;
  const given = typeof caller === "string" ? { subject: caller } : caller;
  return { type: "verified", caller: { issuer: "idp", tenant: "acme", ...given } };
}

function replicaOf(text) {
  const name = text.replace(/^!/, "");
  return { url: `http://${name}`, name, healthy: name === text };
}

function fetchedOf(response = { status: 404 }) {
  return response && { status: response.status ?? 200, encoding: response.encoding, body: bodyOf(response) };
}

function requestLine(line) {
  const [method, ...rest] = line.split(" ");
  return { method, target: rest.join(" ") };
}

function spell(operation) {
  const key = operation.entry ?? operation;
  return "id" in key ? `${operation.type} ${key.kind} ${key.id}` : operation.type;
}

function edited(headers, edits) {
  return overlay(headers, Object.fromEntries(edits.map(({ name, value }) => [name, value])));
}

function textAndJson(body) {
  const text = isUtf8(body) ? body.toString() : null;
  try {
    return { text, json: JSON.parse(text) };
  } catch {
    return { text };
  }
}

function snakeCased(object) {
  const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [snakeCase(name), value]));
}

/** Plays calls on one engine, with one ledger and one clock. */
export class Host {
  nowMs = 1_000_000;

  constructor(engine, config, chunkSize) {
    this.engine = engine;
    this.chunkSize = chunkSize;
    this.firstResource = config.resources?.[0]?.name ?? "agent";
    this.ledger = new MemoryLedger(config.max_records ?? 1000);
  }

  inspect(call) {
    const head = { headers: call.headers && received(call.headers), ...(call.request && requestLine(call.request)) };
    const fields = snakeCased(this.engine.inspect(bodyOf(call), head));
    return { ...fields, metadata: JSON.parse(fields.metadata), filter_state: JSON.parse(fields.filter_state) };
  }

  exchange(call) {
    this.nowMs += call.wait_ms ?? 0;
    if (call.replicas) this.engine.setReplicas(this.firstResource, call.replicas.map(replicaOf));
    return new Play(this, call).run();
  }

  chunks(type, bytes) {
    const events = [];
    for (let at = 0; at < bytes.length; at += this.chunkSize) {
      events.push({ type, data: bytes.subarray(at, at + this.chunkSize) });
    }
    return events;
  }
}

/** One exchange, and what its upstreams and its client saw. */
class Play {
  steps = [];
  sent = [];
  output = [];
  response = [];
  upstreamBody = [];

  constructor(host, call) {
    this.host = host;
    this.call = call;
    this.body = bodyOf(call);
    this.line = requestLine(call.request ?? "POST /");
    this.request = [...host.chunks("request_chunk", this.body), { type: call.end ?? "request_end" }];
    this.upstream = [...(call.upstream ?? [])];
    this.fetched = [...(call.fetched ?? [])];
  }

  run() {
    const { host, call } = this;
    const counts = {};
    let { exchange, step } = host.engine.begin({
      ...this.line,
      headers: received(call.headers ?? {}),
      identity: identityOf(call),
      canFetch: call.can_fetch,
      nowMs: host.nowMs,
      entropy: BigInt(call.entropy ?? 1),
    });
    for (;;) {
      const line = this.note(step);
      if (line) {
        this.steps.push(line);
        counts[step.type] = (counts[step.type] ?? 0) + 1;
      }
      if (step.type === "bypass" || step.type === "finish") break;
      const fault = line && call.faults?.[`${step.type} ${counts[step.type]}`];
      const event = fault ? { type: fault } : this.answer(step);
      if (!fault && event.type === "timed_out") host.nowMs += (step.request ?? step).timeoutMs ?? 0;
      step = exchange.advance(event, host.nowMs);
    }
    const { steps, sent, headers } = this;
    const output = Buffer.concat(this.output);
    const unchanged = output.equals(Buffer.concat(this.upstreamBody));
    return { steps, sent, headers, unchanged, summary: snakeCased(exchange.summary()), ...textAndJson(output) };
  }

  note(step) {
    switch (step.type) {
      case "admit":
        return `admit ${step.lane}`;
      case "consult":
        return `consult ${step.consult.operations.map(spell).join(", ")}`;
      case "forward":
      case "fetch":
        return `${step.type} ${(step.requests ?? [step.request]).map((request) => this.send(request)).join(" ")}`;
      case "reply":
      case "respond":
        this.headers = edited(step.head.relayed ? this.upstreamHeaders : {}, step.head.headers);
        if (step.body) this.output.push(step.body);
        return `${step.type} ${step.head.status}`;
      case "emit":
        this.output.push(step.data);
        return this.steps.at(-1) === "emit" ? null : "emit";
      case "bypass":
        return "bypass";
      case "finish":
        return step.complete ? "finish" : "break";
      default:
        return null;
    }
  }

  answer(step) {
    switch (step.type) {
      case "read_request":
        return this.request.shift();
      case "admit":
        return { type: "admitted" };
      case "consult":
        return { type: "consulted", answers: this.host.ledger.consult(step.consult, this.host.nowMs) };
      case "forward":
        this.response = this.responseEvents(this.upstream.shift());
        this.upstreamBody = this.response.flatMap((event) => (event.data ? [event.data] : []));
        return this.response.shift();
      case "read_response":
        return this.response.shift();
      case "fetch":
        return { type: "fetched", responses: step.requests.map(() => fetchedOf(this.fetched.shift())) };
      default:
        return { type: "sent" };
    }
  }

  send({ replica, method, target, headers, body, timeoutMs }) {
    this.sent.push({
      replica: replica.name,
      method: method ?? this.line.method,
      target,
      headers: edited(this.call.headers, headers),
      timeout_ms: timeoutMs,
      ...textAndJson(body ?? this.body),
    });
    return replica.name;
  }

  responseEvents(response) {
    if (typeof response === "string") return [{ type: response }];
    const mediaType = response.stream ? "text/event-stream" : "application/json";
    this.upstreamHeaders = response.headers ?? { "content-type": mediaType };
    const chunks = (bytes) => this.host.chunks("response_chunk", bytes);
    const itemEvents = (item) => {
      if (typeof item === "string") return { type: item };
      return chunks(
        "raw" in item ? toBytes(item.raw) : Buffer.concat([toBytes("data: "), bodyOf(item), toBytes("\n\n")]),
      );
    };
    return [
      ...(response.before ?? []).map((type) => ({ type })),
      { type: "response_head", status: response.status ?? 200, headers: received(this.upstreamHeaders) },
      ...chunks(bodyOf(response)),
      ...(response.stream ?? []).flatMap(itemEvents),
      { type: response.end ?? "response_end" },
    ];
  }
}
