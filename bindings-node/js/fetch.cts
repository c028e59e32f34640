// Middleware for servers that turn a `Request` into a `Response`, such as Hono, and a gateway of the same shape.
import { FetchRelay, type Upstream } from "./fetch-relay.cjs";
import { type Counted, Guard, type Options, Verdict } from "./guard.cjs";
import type * as Native from "./native.cjs";
import { toReplica } from "./values.cjs";

export type { Counters, Options, Verdict } from "./guard.cjs";

/** What the app gets. `agentwicket` is set on the requests that are guarded. */
export type GuardedRequest = Request & { agentwicket?: Verdict };

export type Handler<Rest extends unknown[]> = ((request: Request, ...rest: Rest) => Promise<Response>) & Counted;

export interface GatewayOptions extends Options<Request> {
  /** Sends a request to a replica. The default is `fetch`. */
  send?(request: GuardedRequest, replica: Native.Replica): Promise<Response>;
}

export interface Gateway extends Counted {
  (request: Request): Promise<Response>;
  /** Replaces a resource's replicas, each a URL or an object. */
  setReplicas(resource: string, replicas: readonly (Native.ReplicaOptions | string)[]): void;
}

/** Guards the A2A and MCP endpoints of `app`, and leaves its other routes alone. */
export function middleware<Rest extends unknown[]>(
  app: (request: GuardedRequest, ...rest: Rest) => Response | Promise<Response>,
  options: Options<Request>,
): Handler<Rest> {
  const guard = new Guard(options, true);
  async function agentwicket(request: Request, ...rest: Rest): Promise<Response> {
    const passage = open(guard, request);
    if (passage === null) return app(request, ...rest);
    const upstream: Upstream = async (step, init) => {
      const { method, headers, signal } = request;
      if (step === null) {
        return app(init.body ? new Request(request.url, { method, headers, signal, ...init }) : request, ...rest);
      }
      const url = step.method === null ? request.url : new URL(request.url).origin + step.target;
      return app(Object.assign(new Request(url, init), { agentwicket: new Verdict(passage) }), ...rest);
    };
    return new FetchRelay(guard, passage, request, upstream).respond();
  }
  return Object.assign(agentwicket, { counters: guard.counters });
}

/** A handler that picks one of the config's `upstreams` for each request, and learns from its reply. */
export function gateway(options: GatewayOptions): Gateway {
  const guard = new Guard(options, false);
  const { send = (request) => fetch(request) } = options;
  async function agentwicket(request: Request): Promise<Response> {
    const passage = open(guard, request) as Native.Passage;
    const upstream: Upstream = async (step, init) => {
      const { replica, target } = step as Native.UpstreamRequest;
      const outgoing = new Request(new URL(replica.url).origin + target, { ...init, redirect: "manual" });
      return send(Object.assign(outgoing, { agentwicket: new Verdict(passage) }), replica).catch((error) => {
        if (neverConnected(error)) return null;
        throw error;
      });
    };
    return new FetchRelay(guard, passage, request, upstream).respond();
  }
  const setReplicas: Gateway["setReplicas"] = (resource, replicas) =>
    guard.native.setReplicas(resource, replicas.map(toReplica));
  return Object.assign(agentwicket, { counters: guard.counters, setReplicas });
}

function open(guard: Guard<Request>, request: Request): Native.Passage | null {
  const { url, headers } = request;
  const hostStart = url.indexOf("//") + 2;
  const pathStart = url.indexOf("/", hostStart);
  const lines = headers.has("host") ? headers : [...headers, ["host", url.slice(hostStart, pathStart)]];
  const passage = guard.open(request.method, url.slice(pathStart), "", lines);
  if (passage && request.bodyUsed) {
    throw new Error("the request's body was read before agentwicket could check it; put agentwicket first");
  }
  return passage;
}

function neverConnected(error: { cause?: { code?: string; syscall?: string } }): boolean {
  const { code = "", syscall = "" } = error?.cause ?? {};
  return ["connect", "getaddrinfo"].includes(syscall) || ["ECONNREFUSED", "UND_ERR_CONNECT_TIMEOUT"].includes(code);
}
