// Runs a server in $WORKERS workers of Node's cluster: cluster.mjs SCRIPT ARGUMENTS.

import cluster from "node:cluster";
import { once } from "node:events";

cluster.setupPrimary({
  exec: process.argv[2],
  args: process.argv.slice(3),
  stdio: ["ignore", "pipe", "inherit", "ipc"],
});
const workers = Array.from({ length: Number(process.env.WORKERS) }, () => cluster.fork());
const [[line]] = await Promise.all(workers.map((worker) => once(worker.process.stdout, "data")));
process.stdout.write(line);
