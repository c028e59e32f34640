// One replica of the scripted agent, on the JavaScript SDK: agent.mjs NAME. harness/replica.py describes the scripts.

import cluster from "node:cluster";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryPushNotificationStore,
  InMemoryTaskStore,
} from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";
import { guard, requestList, sharedTaskStore } from "./hosting.mjs";

const TICK_MILLISECONDS = 20;
const name = process.argv[2];

const parts = (text) => [{ text: `${name}: ${text}` }];
const message = (text, ids) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: parts(text), ...ids });
const status = (state, text, ids) => ({ state, message: message(text, ids), timestamp: new Date().toISOString() });

function statusUpdate(state, text, ids) {
  return AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status: status(state, text, ids) }));
}

function artifactUpdate(artifactId, text, ids) {
  const artifact = { artifactId, parts: parts(text) };
  return AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ ...ids, artifact }));
}

class ScriptedExecutor {
  openTasks = new Map();

  async execute({ taskId, contextId, task, userMessage }, bus) {
    const script = userMessage.parts[0].content.value;
    const ids = { taskId, contextId };
    if (script === "reply") {
      bus.publish(AgentEvent.message(Message.fromJSON(message("hello", { contextId }))));
      return;
    }
    this.openTasks.set(taskId, ids);
    const working = Task.fromJSON({ id: taskId, contextId, status: status("TASK_STATE_WORKING", "working", ids) });
    bus.publish(AgentEvent.task({ ...working, history: task?.history ?? [userMessage] }));

    if (script === "ask") {
      bus.publish(statusUpdate("TASK_STATE_INPUT_REQUIRED", "which one?", ids));
      return;
    }
    if (script === "work") {
      for (let tick = 0; this.openTasks.has(taskId); tick++) {
        bus.publish(artifactUpdate("progress", `tick ${tick}`, ids));
        await sleep(TICK_MILLISECONDS);
      }
      return;
    }
    if (script === "stream") {
      for (const number of [0, 1, 2]) bus.publish(artifactUpdate(`chunk-${number}`, `chunk ${number}`, ids));
    }
    this.openTasks.delete(taskId);
    bus.publish(statusUpdate("TASK_STATE_COMPLETED", `done with ${script}`, ids));
  }

  async cancelTask(taskId, bus) {
    bus.publish(statusUpdate("TASK_STATE_CANCELED", "canceled", this.openTasks.get(taskId)));
    this.openTasks.delete(taskId);
  }
}

function recording() {
  const received = requestList();
  return (request, response, next) => {
    if (request.path === "/_test/requests") {
      response.json(received.slice(Number(request.query.from)));
      return;
    }
    received.push({
      method: request.method,
      target: request.originalUrl,
      headers: request.headers,
      // The SDK's own parser reads the body later.
      get body() {
        return JSON.stringify(request.body) ?? "";
      },
    });
    next();
  };
}

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;

const cardText = readFileSync(new URL("card.json", import.meta.url), "utf8").replaceAll("{base}", url);
const card = AgentCard.fromJSON(JSON.parse(cardText));
const neverCallWebhooks = { send: async () => {} };
const executor = new ScriptedExecutor();
const requestHandler = new DefaultRequestHandler(
  card,
  cluster.isWorker ? sharedTaskStore((id) => executor.openTasks.delete(id)) : new InMemoryTaskStore(),
  executor,
  undefined,
  new InMemoryPushNotificationStore(),
  neverCallWebhooks,
  async () => ({ ...card, name: `${card.name} (extended)` }),
);
const legacyCompat = { enabled: true };
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat };

await guard(app);
app.use(recording());
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler, legacyCompat }));
app.use("/a2a/rpc", jsonRpcHandler(options));
app.use("/a2a/rest", restHandler(options));
console.log(`listening on ${url}`);
