// Inspects a request, then carries three through the engine: a task is for its owner alone.
import { Engine, MemoryLedger } from "agentwicket";

const headers = { "content-type": "application/json", "a2a-version": "1.0" };
const task = { id: "t1", contextId: "c1", status: { state: "TASK_STATE_WORKING" } };

const engine = new Engine({ auth: "external", resources: [{ upstreams: ["http://agent:9001"], rpc_path: "/" }] });
const ledger = new MemoryLedger();

const rpc = (fields) => JSON.stringify({ jsonrpc: "2.0", id: 1, ...fields });

// A real host reads and writes sockets here, and has checked the user's token.
function carry(user, request, agentsReply) {
  const identity = { type: "verified", caller: { issuer: "https://id.example.com", tenant: "acme", subject: user } };
  let { exchange, step } = engine.begin({ method: "POST", target: "/", headers, identity, canFetch: false });
  const client = [{ type: "request_chunk", data: request }, { type: "request_end" }];
  const agent = [
    { type: "response_head", status: 200, headers },
    { type: "response_chunk", data: agentsReply },
    { type: "response_end" },
  ];
  const take = (step) => {
    switch (step.type) {
      case "read_request":
        return client.shift();
      case "admit":
        return { type: "admitted" };
      case "consult":
        return { type: "consulted", answers: ledger.consult(step.consult) };
      case "forward":
      case "read_response":
        return agent.shift();
      default:
        return { type: "sent" };
    }
  };
  while (step.type !== "finish") step = exchange.advance(take(step));
  console.log(`${user}: ${exchange.decision.reason ?? "ok"}`);
}

const getTask = rpc({ method: "GetTask", params: { id: "t1" } });
const decision = engine.inspect(getTask, { headers });
console.log(decision.method, decision.taskId);

const message = { messageId: "m1", role: "ROLE_USER", parts: [{ text: "Hello" }] };
carry("ann", rpc({ method: "SendMessage", params: { message } }), rpc({ result: { task } }));
carry("ann", getTask, rpc({ result: task }));
carry("bob", getTask, rpc({ result: task }));
