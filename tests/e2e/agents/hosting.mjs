// What the JavaScript servers need to run with the middleware in them. harness/embedded.py describes the environment.

import cluster from "node:cluster";
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { Task, TaskState } from "@a2a-js/sdk";

const config = process.env.AGENTWICKET_CONFIG;

export async function guard(app) {
  if (!config) return;
  const { middleware } = await import("../../../bindings-node/dist/express.mjs");
  // With a connection for each request, one caller's requests go to all the workers.
  if (cluster.isWorker) app.use((_, response, next) => response.set("connection", "close") && next());
  app.use(middleware({ config }));
}

/** Where the requests that were received are kept. */
export function requestList() {
  if (!cluster.isWorker) return [];
  const file = "requests.jsonl";
  appendFileSync(file, "");
  return {
    push: (entry) => appendFileSync(file, `${JSON.stringify(entry)}\n`),
    slice: (from) => readFileSync(file, "utf8").split("\n").slice(from, -1).map(JSON.parse),
  };
}

/** A file for each task. A worker that is still running a task learns here that another has canceled it. */
export function sharedTaskStore(onCanceled) {
  return {
    async save(task) {
      if (task.status.state === TaskState.TASK_STATE_CANCELED) writeFileSync(`${task.id}.canceled`, "");
      else if (existsSync(`${task.id}.canceled`)) return onCanceled(task.id);
      writeFileSync(`${process.pid}.draft`, JSON.stringify(Task.toJSON(task)));
      renameSync(`${process.pid}.draft`, `${task.id}.task`);
    },
    load: async (id) => (existsSync(`${id}.task`) ? Task.fromJSON(JSON.parse(readFileSync(`${id}.task`))) : undefined),
  };
}
