// A plugin for Fastify.
import type { IncomingMessage, ServerResponse } from "node:http";
import { type Counted, Guard, type Options } from "./guard.cjs";
import { guardHttp } from "./http.cjs";

export type { Counters, Options, Verdict } from "./guard.cjs";

/** As much of Fastify as the plugin uses, so that the package need not depend on it. */
interface Instance<Request> {
  readonly prefix: string;
  routing(request: IncomingMessage, response: ServerResponse): void;
  addHook(name: "onRequest", hook: (request: Request, reply: { raw: ServerResponse }, done: () => void) => void): void;
}

export type Plugin = ((instance: object) => Promise<void>) & Counted;

/** Guards the app's A2A and MCP endpoints, and leaves its other routes alone. The verdict is on `request.raw`. */
export function middleware<Request extends { raw: IncomingMessage }>(options: Options<Request>): Plugin {
  const guard = new Guard(options, true);
  async function agentwicket(given: object): Promise<void> {
    const instance = given as Instance<Request>;
    const [mount, app] = [instance.prefix, instance.routing];
    instance.addHook("onRequest", (request, { raw: response }, done) => {
      const { raw } = request;
      guardHttp(guard, { request, raw, response, target: raw.url ?? "", mount, app }, done);
    });
  }
  // Without this, Fastify keeps a plugin's hooks to the plugin's own routes.
  return Object.assign(agentwicket, { counters: guard.counters, [Symbol.for("skip-override")]: true });
}
