// A small agent with routes of its own, in each way of using the Node middleware: toy_apps.mjs WAY.
// test_middleware.py describes the routes.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { middleware } from "../../../bindings-node/dist/express.mjs";
import { middleware as plugin } from "../../../bindings-node/dist/fastify.mjs";
import { middleware as wrap } from "../../../bindings-node/dist/fetch.mjs";

const CARD_PATH = "/.well-known/agent-card.json";
const CARD = {
  name: "Toy",
  supportedInterfaces: [{ url: "http://localhost/rpc", protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
};
const options = {
  config: process.env.AGENTWICKET_CONFIG,
  identify: async ({ headers }) => headers.authorization ?? headers.get?.("authorization"),
};
const state = { calls: 0, events: 0, closed: 0, started: true };
let release;

/** The media type and the body, which is a string or a stream. */
async function rpc(body, { caller, decision }, authorization) {
  const call = JSON.parse(body);
  state.calls++;
  const metadata = { caller: caller.subject, method: decision.method, body, authorization };
  const task = { id: call.params.id ?? randomUUID(), contextId: randomUUID(), metadata };
  const script = call.params.message?.parts[0].text;
  const reply = JSON.stringify({ jsonrpc: "2.0", id: call.id, result: script ? { task } : task });
  if (script === "late") {
    await new Promise((resolve) => {
      release = resolve;
    });
  }
  if (call.method !== "SendStreamingMessage") return ["application/json", reply];
  const events = new Readable({
    read() {
      if (script !== "flood") return;
      state.events++;
      this.push(`: ${"x".repeat(65536)}\n\n`);
    },
  });
  events.push(`data: ${reply}\n\n`);
  return ["text/event-stream", events.on("close", () => state.closed++)];
}

async function answer(request, response, given) {
  const [type, body] = await rpc(given, request.agentwicket, request.headers.authorization);
  response.writeHead(200, {
    "content-type": type,
    ...(typeof body !== "string" && { "cache-control": "no-transform" }),
  });
  if (typeof body === "string") response.end(body);
  else await pipeline(body, response).catch(() => {});
}

async function expressApp(before, after = []) {
  const { default: express } = await import("express");
  const { default: compression } = await import("compression");
  const parts = { compression: compression({ threshold: 0 }), parser: express.json({ limit: "8mb" }) };
  const app = express().use(...before.map((name) => parts[name]), middleware(options), ...after.map((it) => parts[it]));
  const bodyOf = (request) => (request.body ? JSON.stringify(request.body) : text(request));
  app.get(CARD_PATH, (_, response) => response.json(CARD));
  app.post("/rpc", async (request, response) => answer(request, response, await bodyOf(request)));
  app.post("/login", async (request, response) => response.send(await bodyOf(request)));
  app.get("/release", (_, response) => response.end(release()));
  app.get("/state", (_, response) => response.json(state));
  return app;
}

const WAYS = {
  express_before: () => expressApp([], ["compression", "parser"]),
  express_after: () => expressApp(["compression", "parser"]),
  express_mounted: async () => (await import("express")).default().use("/base", await expressApp([])),
  http() {
    const guard = middleware(options);
    const route = async (request, response) => {
      const path = new URL(request.url, "http://localhost").pathname;
      if (path === "/rpc") await answer(request, response, await text(request));
      else if (path === "/login") request.pipe(response);
      else if (path === "/release") response.end(release());
      else if (path === "/state" || path === CARD_PATH) response.end(JSON.stringify(path === "/state" ? state : CARD));
      else response.writeHead(404).end();
    };
    return (request, response) => guard(request, response, () => route(request, response));
  },
  async fastify() {
    const routerOptions = { caseSensitive: false, ignoreTrailingSlash: true, ignoreDuplicateSlashes: true };
    const app = (await import("fastify")).default({ routerOptions: { ...routerOptions, useSemicolonDelimiter: true } });
    app.addContentTypeParser("application/json", { parseAs: "string" }, (_, body, done) => done(null, body));
    app.get(CARD_PATH, () => CARD);
    app.post("/rpc", async (request, reply) => {
      const [type, body] = await rpc(request.body, request.raw.agentwicket, request.headers.authorization);
      return reply.type(type).send(body);
    });
    app.post("/login", (request) => request.body);
    app.get("/release", () => release() ?? "");
    app.get("/state", () => state);
    await app.register(plugin(options)).ready();
    return app.routing;
  },
  async hono() {
    const app = new (await import("hono")).Hono({ strict: false });
    app.get(CARD_PATH, (context) => context.json(CARD));
    app.post("/rpc", async ({ req }) => {
      const [type, body] = await rpc(await req.text(), req.raw.agentwicket, req.header("authorization"));
      const stream = () => Readable.toWeb(body, { strategy: { highWaterMark: 1 } });
      return new Response(typeof body === "string" ? body : stream(), { headers: { "content-type": type } });
    });
    app.post("/login", async (context) => context.text(await context.req.text()));
    app.get("/release", (context) => context.text(release() ?? ""));
    app.get("/state", (context) => context.json(state));
    return (await import("@hono/node-server")).getRequestListener(wrap(app.fetch, options));
  },
};

const server = createServer(await WAYS[process.argv[2]]()).listen(0, "127.0.0.1");
await once(server, "listening");
console.log(`listening on http://127.0.0.1:${server.address().port}`);
