// Carries one node:http request through the engine, up to the point where the app takes it.
import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { type Guard, Verdict } from "./guard.cjs";
import type * as Native from "./native.cjs";
import { isOwnRequest, sendOwnRequest } from "./own-request.cjs";
import { RequestBody } from "./request-body.cjs";
import { ResponseRelay } from "./response-relay.cjs";

declare module "http" {
  interface IncomingMessage {
    /** It is set on the requests that agentwicket guards. */
    agentwicket?: Verdict;
  }
}

/** One request as a framework has it. */
export interface Incoming<Request> {
  /** What `identify` gets. */
  request: Request;
  raw: IncomingMessage;
  response: ServerResponse;
  target: string;
  /** The start of the target that the app's routes do not see. */
  mount: string;
  /** Takes a request to the whole app. */
  app: RequestListener;
  hasSwappedPrototypes?: boolean;
}

/** `next` is called only for a request that may reach the app, and so never with an error. */
export function guardHttp<Request>(guard: Guard<Request>, incoming: Incoming<Request>, next: () => void): void {
  const { raw, response, target, mount } = incoming;
  const passage = isOwnRequest(raw) ? null : guard.open(raw.method ?? "", target, mount, raw.rawHeaders);
  if (passage === null) {
    next();
    return;
  }
  if (incoming.hasSwappedPrototypes) for (const object of [raw, response]) makeDictionary(object);
  admit(guard, passage, incoming)
    .then((isForApp) => (isForApp ? next() : raw.resume()))
    .catch((error) => {
      console.error("agentwicket:", error);
      if (response.headersSent) response.destroy();
      else response.writeHead(500, { "content-type": "text/plain" }).end("Internal Server Error\n");
    });
}

async function admit<Request>(
  guard: Guard<Request>,
  passage: Native.Passage,
  { request, raw, response, app: listener }: Incoming<Request>,
): Promise<boolean> {
  const body = new RequestBody(raw, passage);
  await guard.identify(passage, request);
  const verdict = new Verdict(passage);
  const app: RequestListener = (own, ownResponse) =>
    listener(Object.assign(own, { agentwicket: verdict }), ownResponse);
  const relay = new ResponseRelay(guard as Guard<never>, passage, response);
  for (;;) {
    const step = passage.poll();
    if (typeof step === "number") {
      await guard.wait(step);
    } else if (step.type === "read_request") {
      await body.feed(step.timeoutMs);
    } else if (step.type === "fetch") {
      const responses = await Promise.all(step.requests.map((own) => sendOwnRequest(app, raw, own, step.maxBytes)));
      passage.pushFetched(responses.map((it) => it && { ...it, encoding: it.headers["content-encoding"] ?? null }));
    } else if (step.type === "bypass") {
      body.putBack();
      return true;
    } else if (step.type !== "forward") {
      relay.output(step);
      return false;
    } else if (step.request.body !== null) {
      relay.relay(await sendOwnRequest(app, raw, step.request, Number.POSITIVE_INFINITY));
      return false;
    } else {
      editHeaders(raw, step.request.headers);
      raw.agentwicket = verdict;
      relay.intercept(step.request.timeoutMs);
      return true;
    }
  }
}

/** Node has each header in three forms, and apps read all of them. */
function editHeaders(request: IncomingMessage, edits: readonly Native.HeaderEdit[]): void {
  const { headers, rawHeaders } = request;
  for (const { name, value } of edits) {
    if (name in headers) {
      const distinct = request.headersDistinct ?? {};
      if (value === null) delete distinct[name];
      else distinct[name] = [value];
      for (let at = rawHeaders.length - 2; at >= 0; at -= 2) {
        if (rawHeaders[at].length === name.length && rawHeaders[at].toLowerCase() === name) rawHeaders.splice(at, 2);
      }
      if (value === null) delete headers[name];
    }
    if (value !== null) {
      headers[name] = value;
      rawHeaders.push(name, value);
    }
  }
}

const SCRATCH = [Symbol(), Symbol()];

/**
 * Express swaps the prototypes of a request and its response, after which V8 copies their whole shape for each property
 * that is added. Deleting one that is not the last makes them hash tables, where adding is cheap.
 */
function makeDictionary(object: object): void {
  for (const key of SCRATCH) Reflect.set(object, key, 0);
  for (const key of SCRATCH) Reflect.deleteProperty(object, key);
}
