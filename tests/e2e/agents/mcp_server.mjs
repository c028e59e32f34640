// One replica of the MCP server, on the JavaScript SDK 1.x: mcp_server.mjs NAME. harness/mcp.py describes it.

import cluster from "node:cluster";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { McpServer, ResourceTemplate } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import express from "express";
import { z } from "zod";
import { guard, requestList } from "./hosting.mjs";

const name = process.argv[2];
const text = (words) => ({ type: "text", text: `${name}: ${words}` });
const say = (words) => ({ content: [text(words)] });

function buildServer() {
  const server = new McpServer({ name, version: "1" });
  const tool = (toolName, inputSchema, run) => server.registerTool(toolName, { inputSchema }, run);
  tool("open.pay", { amount: z.number() }, ({ amount }) => say(`paid ${amount}`));
  tool("open.count", {}, async (_, { _meta, sendNotification }) => {
    for (const progress of [1, 2, 3]) {
      const params = { progressToken: _meta.progressToken, progress, total: 3 };
      await sendNotification({ method: "notifications/progress", params });
    }
    return say("counted");
  });
  tool("open.ask", {}, async (_, { requestId }) => {
    const requestedSchema = { type: "object", properties: { colour: { type: "string" } } };
    const question = { message: "Which colour?", requestedSchema };
    return say((await server.server.elicitInput(question, { relatedRequestId: requestId })).content.colour);
  });
  tool("open.resume", {}, (_, { closeSSEStream }) => {
    closeSSEStream();
    return say("resumed");
  });
  tool("open.cite", { uris: z.array(z.string()) }, ({ uris }) => ({
    content: [
      ...uris.map((uri) => ({ type: "resource_link", name: "link", uri })),
      ...uris.map((uri) => ({ type: "resource", resource: { uri, text: "text" } })),
    ],
  }));
  const read = (uri, words) => ({ contents: [{ uri: uri.href, text: `${name}: ${words}` }] });
  for (const side of ["open", "shut"]) {
    tool(`${side}.echo`, { text: z.string() }, ({ text }) => say(text));
    server.registerPrompt(`${side}-greeting`, {}, () => ({ messages: [{ role: "user", content: text("hello") }] }));
    server.registerResource(`${side}-faq`, `kb://${side}/faq`, {}, (uri) => read(uri, "answers"));
    const notes = new ResourceTemplate(`kb://${side}/notes/{note}`, { complete: { note: () => [name] } });
    server.registerResource(`${side}-notes`, notes, {}, (uri, { note }) => read(uri, note));
  }
  return server;
}

function eventList() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message }) - 1),
    async replayEventsAfter(last, { send }) {
      for (const [index, { stream, message }] of events.entries()) {
        if (index > Number(last) && stream === events[last].stream) await send(String(index), message);
      }
      return events[last].stream;
    },
  };
}

const sessions = new Map();

async function openSession() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: cluster.isWorker ? undefined : randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
    eventStore: eventList(),
    retryInterval: 10,
  });
  await buildServer().connect(transport);
  return transport;
}

const received = requestList();
const app = express();
await guard(app);
app.get("/_test/requests", (request, response) => response.json(received.slice(Number(request.query.from))));
app.all("/mcp", express.json(), async (request, response) => {
  const { method, originalUrl: target, headers, body } = request;
  received.push({ method, target, headers, body: JSON.stringify(body) ?? "" });
  if (headers["x-test-reply"]) {
    const reply = JSON.parse(headers["x-test-reply"]);
    response.writeHead(reply.status, reply.headers).end(Buffer.from(reply.body, "base64"));
    return;
  }
  const transport = headers["mcp-session-id"] ? sessions.get(headers["mcp-session-id"]) : await openSession();
  if (transport) await transport.handleRequest(request, response, body);
  else response.sendStatus(404);
});

const listener = app.listen(0, "127.0.0.1");
await once(listener, "listening");
console.log(`listening on http://127.0.0.1:${listener.address().port}`);
