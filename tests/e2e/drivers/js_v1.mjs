// Drives the client of the JavaScript SDK 1.x. harness/client.py describes the protocol.

import { createInterface } from "node:readline";
import * as a2a from "@a2a-js/sdk";
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";

const TRANSPORTS = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory };
const SendResult = {
  toJSON: (result) => (result.messageId ? { message: a2a.Message.toJSON(result) } : { task: a2a.Task.toJSON(result) }),
};
const NoResult = { toJSON: () => null };
const PushConfig = a2a.TaskPushNotificationConfig;

// The client's method, its request type and its result type.
const OPERATIONS = {
  SendMessage: ["sendMessage", a2a.SendMessageRequest, SendResult],
  SendStreamingMessage: ["sendMessageStream", a2a.SendMessageRequest, a2a.StreamResponse],
  SubscribeToTask: ["resubscribeTask", a2a.SubscribeToTaskRequest, a2a.StreamResponse],
  GetTask: ["getTask", a2a.GetTaskRequest, a2a.Task],
  ListTasks: ["listTasks", a2a.ListTasksRequest, a2a.ListTasksResponse],
  CancelTask: ["cancelTask", a2a.CancelTaskRequest, a2a.Task],
  CreateTaskPushNotificationConfig: ["createTaskPushNotificationConfig", PushConfig, PushConfig],
  GetTaskPushNotificationConfig: [
    "getTaskPushNotificationConfig",
    a2a.GetTaskPushNotificationConfigRequest,
    PushConfig,
  ],
  ListTaskPushNotificationConfigs: [
    "listTaskPushNotificationConfig",
    a2a.ListTaskPushNotificationConfigsRequest,
    a2a.ListTaskPushNotificationConfigsResponse,
  ],
  DeleteTaskPushNotificationConfig: [
    "deleteTaskPushNotificationConfig",
    a2a.DeleteTaskPushNotificationConfigRequest,
    NoResult,
  ],
};

async function connect({ url, transport, token }) {
  const fetchImpl = (resource, init) => {
    const headers = new Headers(init?.headers);
    if (token) headers.set("Authorization", `Bearer ${token}`);
    return fetch(resource, { ...init, headers });
  };
  const card = await new DefaultAgentCardResolver({ fetchImpl }).resolve(url);
  const factory = new ClientFactory({ transports: [new TRANSPORTS[transport]({ fetchImpl })] });
  return { card, client: await factory.createFromAgentCard(card) };
}

async function* perform({ card, client }, operation, params, signal) {
  if (operation === "GetAgentCard") {
    yield card;
  } else if (operation === "GetExtendedAgentCard") {
    yield await client.getAgentCard({ signal });
  } else {
    const [method, Request, Result] = OPERATIONS[operation];
    const outcome = client[method](Request.fromJSON(params), { signal });
    for await (const result of Result === a2a.StreamResponse ? outcome : [outcome]) yield Result.toJSON(result);
  }
}

const sessions = new Map();
const running = new Map();

async function run({ id, target, operation, params }, signal) {
  const answer = (outcome) => console.log(JSON.stringify({ id, ...outcome }));
  try {
    const key = JSON.stringify(target);
    if (!sessions.has(key)) sessions.set(key, await connect(target));
    for await (const result of perform(sessions.get(key), operation, params, signal)) answer({ result });
    answer({ done: true });
  } catch (error) {
    answer({ error: `${error.name}: ${error.message}` });
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  if ("abort" in command) {
    running.get(command.abort).abort();
  } else {
    running.set(command.id, new AbortController());
    run(command, running.get(command.id).signal);
  }
}
