// The middleware's own options. tests/e2e runs it in each framework.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:http2";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { ConfigError } from "agentwicket";
import { middleware } from "agentwicket/express";
import * as fastifyAdapter from "agentwicket/fastify";
import * as fetchAdapter from "agentwicket/fetch";

const requireTool = createRequire(new URL("../../tests/", import.meta.url));
const config = { state: "memory", resources: [{ rpc_path: "/" }] };
const message = { messageId: "m", role: "ROLE_USER", parts: [{ text: "hi" }] };
const SEND = { jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } };
const GET = { jsonrpc: "2.0", id: 1, method: "GetTask", params: { id: "t1" } };

function post(call, user = "") {
  const headers = { "content-type": "application/json", "a2a-version": "1.0", user };
  return { method: "POST", body: JSON.stringify(call), headers };
}

function replyTo(request) {
  const { caller, decision } = request.agentwicket;
  const metadata = { seen: [caller.tenant, caller.subject, decision.method] };
  return JSON.stringify({ jsonrpc: "2.0", id: 1, result: { task: { id: "t1", metadata } } });
}

async function serve(context, listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  context.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

test("there must be one way to identify callers", () => {
  assert.throws(() => middleware({ config }), ConfigError);
  assert.throws(() => middleware({ config: { auth: "none" }, identify: () => "ann" }), /given too/);
});

test("each adapter can be required", () => {
  for (const name of ["express", "fastify", "fetch"]) {
    assert.equal(typeof createRequire(import.meta.url)(`agentwicket/${name}`).middleware, "function");
  }
});

test("refusals reach the hook and the counters", async (context) => {
  const refusals = [];
  const guard = middleware({
    config,
    identify: ({ session }) => session.user && { subject: session.user, tenant: "acme" },
    onRefusal: (summary) => refusals.push(summary),
  });
  const url = await serve(context, (request, response) => {
    request.session = { user: request.headers.user };
    response.setHeader("x-earlier", "kept");
    guard(request, response, () => response.end(request.method === "POST" ? replyTo(request) : ""));
  });

  const sent = await (await fetch(url, post(SEND, "ann"))).json();
  assert.deepEqual(sent.result.task.metadata.seen, ["acme", "ann", "SendMessage"]);
  assert.equal((await fetch(url, post(GET, "bob"))).headers.get("x-earlier"), "kept");
  assert.equal((await fetch(url, post(GET))).status, 401);
  assert.deepEqual(
    refusals.map(({ principal, taskId, reason }) => [principal, taskId, reason]),
    [
      ["bob", "t1", "task_not_found"],
      [null, null, "missing_credentials"],
    ],
  );
  const reasons = { task_not_found: 1, missing_credentials: 1 };
  assert.deepEqual(guard.counters(), { requests: 3, outcomes: { ok: 1, refused: 2 }, reasons });
});

test("a body that is gone, or an identify that throws, lets nothing through", async (context) => {
  const logged = context.mock.method(console, "error", () => {});
  const guard = middleware({ config, identify: ({ headers }) => headers.user || assert.fail("no session") });
  const url = await serve(context, async (request, response) => {
    if (request.method === "POST") await text(request);
    guard(request, response, () => response.end());
  });
  for (const user of ["ann", ""]) assert.equal((await fetch(url, post(SEND, user))).status, 500);
  const causes = logged.mock.calls.map((call) => call.arguments[1].message);
  assert.match(causes.join(), /mount agentwicket earlier,no session/);
});

test("the app's own routes need no caller, and no body that is left to read", async (context) => {
  const identify = context.mock.fn(() => "ann");
  const guard = middleware({ config: { ...config, resources: [{ kind: "mcp_upstream" }] }, identify });
  const url = await serve(context, async (request, response) => {
    const body = await text(request);
    guard(request, response, () => response.end(body));
  });
  assert.deepEqual(await (await fetch(`${url}/login`, post({ user: "ann" }))).json(), { user: "ann" });
  assert.equal(identify.mock.callCount(), 0);
});

test("the fetch adapter needs no server, and passes further arguments on", async () => {
  const app = (request, status) => new Response(request.method === "POST" ? replyTo(request) : "", { status });
  const handle = fetchAdapter.middleware(app, { config, identify: ({ headers }) => headers.get("user") });
  const response = await handle(new Request("http://app/", post(SEND, "ann")), 201);
  assert.equal(response.status, 201);
  assert.deepEqual((await response.json()).result.task.metadata.seen, ["default", "ann", "SendMessage"]);

  const used = new Request("http://app/", post(SEND, "ann"));
  await used.text();
  await assert.rejects(handle(used), /was read before/);
});

test("a gateway's replicas can be replaced", async () => {
  const send = async (request) => Response.json({ jsonrpc: "2.0", id: 1, result: { message: { url: request.url } } });
  const proxy = fetchAdapter.gateway({ config: { ...config, auth: "none" }, send });
  proxy.setReplicas("agent", [{ url: "http://a", healthy: false }, "http://b"]);
  const response = await proxy(new Request("http://proxy/", post(SEND)));
  assert.equal((await response.json()).result.message.url, "http://b/");
});

function fastifyApp(context, options) {
  const app = requireTool("fastify")(options);
  context.after(() => app.close());
  app.register(fastifyAdapter.middleware({ config, identify: ({ headers }) => headers.user, onRefusal() {} }));
  return app.post("/", (request) => ({ ...JSON.parse(replyTo(request.raw)), id: request.body.id }));
}

test("Fastify's inject goes through the checks", async (context) => {
  const app = fastifyApp(context);
  assert.equal((await app.inject({ url: "/", ...post(SEND, "ann") })).json().result.task.id, "t1");
  assert.equal((await app.inject({ url: "/", ...post(GET, "bob") })).json().error.code, -32001);
});

test("HTTP/2 goes through the checks", async (context) => {
  const session = connect(await fastifyApp(context, { http2: true }).listen({ host: "127.0.0.1", port: 0 }));
  const call = async ({ method, headers, body }) =>
    JSON.parse(await text(session.request({ ":method": method, ...headers }).end(body)));
  try {
    assert.equal((await call(post(SEND, "ann"))).result.task.id, "t1");
    assert.equal((await call(post(GET, "bob"))).error.code, -32001);
  } finally {
    session.close();
  }
});

test("the MCP SDK can read the body itself", async (context) => {
  const { McpServer } = requireTool("@modelcontextprotocol/sdk/server/mcp.js");
  const { StreamableHTTPServerTransport } = requireTool("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const server = new McpServer({ name: "tools", version: "1" });
  for (const name of ["open", "shut"]) server.registerTool(name, {}, () => ({ content: [] }));
  const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
  await server.connect(transport);
  const resources = [{ kind: "mcp_upstream", tool_allowlist: ["open"] }];
  const guard = middleware({ config: { ...config, auth: "none", resources } });
  const url = await serve(context, (request, response) =>
    guard(request, response, () => transport.handleRequest(request, response)),
  );

  const request = post({ jsonrpc: "2.0", id: 1, method: "tools/list" });
  request.headers.accept = "application/json, text/event-stream";
  const { result } = await (await fetch(url, request)).json();
  assert.deepEqual(
    result.tools.map((tool) => tool.name),
    ["open"],
  );
});
