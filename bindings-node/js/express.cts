// Middleware for Express, Connect and plain node:http.
import type { IncomingMessage, Server, ServerResponse } from "node:http";
import { type Counted, Guard, type Options } from "./guard.cjs";
import { guardHttp } from "./http.cjs";

export type { Counters, Options, Verdict } from "./guard.cjs";

export type Middleware<Request> = ((request: Request, response: ServerResponse, next: () => void) => void) & Counted;

/** Guards the app's A2A and MCP endpoints, and leaves its other routes alone. Mount it before them. */
export function middleware<Request extends IncomingMessage>(options: Options<Request>): Middleware<Request> {
  const guard = new Guard(options, true);
  function agentwicket(request: Request, response: ServerResponse, next: () => void): void {
    const mount = (request as { baseUrl?: string }).baseUrl ?? "";
    const app = (own: IncomingMessage, ownResponse: ServerResponse) => {
      const { server } = request.socket as { server?: Server };
      if (!server?.emit("request", own, ownResponse)) ownResponse.destroy();
    };
    const [target, hasSwappedPrototypes] = [mount + request.url, "app" in request];
    guardHttp(guard, { request, raw: request, response, target, mount, app, hasSwappedPrototypes }, next);
  }
  return Object.assign(agentwicket, { counters: guard.counters });
}
