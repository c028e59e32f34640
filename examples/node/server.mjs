// An agent on the official A2A SDK, where each caller sees only its own tasks. Run it in examples/.
import { AgentCard, Task } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import { middleware } from "agentwicket/express";
import express from "express";

const port = Number(process.env.PORT ?? 9001);

const agent = {
  async execute({ taskId, contextId }, bus) {
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_COMPLETED" } })));
  },
  // Each task is over at once.
  async cancelTask() {},
};

const card = AgentCard.fromJSON({
  name: "Example",
  description: "Completes every task.",
  version: "1",
  supportedInterfaces: [{ url: `http://127.0.0.1:${port}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), agent);

const app = express();
app.use(middleware({ config: "agentwicket.yaml" }));
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
app.listen(port, "127.0.0.1");
