// Stands between an app and its node:http response, so that all that the app writes goes through the engine.
import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { Guard } from "./guard.cjs";
import type * as Native from "./native.cjs";
import type { OwnResponse } from "./own-request.cjs";
import { packHeaders, toBytes } from "./values.cjs";

const EMPTY = Buffer.alloc(0);

type Writers = Pick<ServerResponse, "writeHead" | "write" | "end" | "flushHeaders">;
type Callback = () => void;

export class ResponseRelay {
  readonly #guard: Guard<never>;
  readonly #passage: Native.Passage;
  readonly #response: ServerResponse;
  readonly #real: Writers;
  /** What earlier middleware has set, such as for CORS. The engine's own replies keep it. */
  #earlierHeaders: OutgoingHttpHeaders | undefined;
  #timer: NodeJS.Timeout | undefined;
  #callbacks: Callback[] = [];
  #hasHead = false;
  #hasEnded = false;
  #isWriting = false;
  #isWaiting = false;
  #owesDrain = false;
  #isOver = false;

  constructor(guard: Guard<never>, passage: Native.Passage, response: ServerResponse) {
    this.#guard = guard;
    this.#passage = passage;
    this.#response = response;
    const { writeHead, write, end, flushHeaders } = response;
    this.#real = { writeHead, write, end, flushHeaders };
  }

  /** Takes over the response, before the app gets it. */
  intercept(timeoutMs: number): void {
    const response = this.#response;
    this.#earlierHeaders = response.getHeaders();
    response.writeHead = this.#writeHead.bind(this);
    response.write = this.#write.bind(this);
    response.end = this.#end.bind(this);
    response.flushHeaders = () => this.#hasHead || response.writeHead(response.statusCode);
    response.on("close", () => this.#isOver || this.#tell("client_left"));
    this.#setTimer(timeoutMs);
    if (response.destroyed) this.#tell("client_left");
  }

  /** Relays the response to a request that the engine made in place of the client's. */
  relay(response: OwnResponse | null): void {
    if (response === null) {
      this.#tell("upstream_failed");
    } else {
      this.#earlierHeaders = this.#response.getHeaders();
      this.#takeHead(response.status, response.headers);
      this.#passage.pushResponse(response.body, true);
      this.#pump();
    }
  }

  /** Carries out a step that writes to the client. */
  output(step: Native.Step): void {
    const response = this.#response;
    if (step.type === "reply" || step.type === "respond") this.#sendHead(step.head);
    if (step.type === "respond") {
      this.#real.flushHeaders.call(response);
    } else if (step.type === "emit") {
      this.#real.write.call(response, step.data, "utf8");
    } else {
      this.#isOver = true;
      this.#guard.report(this.#passage);
      // Not as a part of `end`, which in HTTP/2 would hand it to the app's `write`.
      if (step.type === "reply" && step.body.length > 0) this.#real.write.call(response, step.body, "utf8");
      if (step.type === "reply" || (step.type === "finish" && step.complete))
        this.#real.end.call(response, undefined, "utf8");
      else response.destroy();
      if (this.#earlierHeaders && !this.#hasHead) this.#ignoreHeaders();
    }
  }

  #writeHead(status: number, reason?: unknown, headers?: unknown): ServerResponse {
    if (!this.#hasHead && !this.#isOver) {
      this.#takeHead(status, typeof reason === "string" ? headers : (reason ?? headers));
      if (!this.#isWriting) this.#pump();
    }
    return this.#response;
  }

  #write(chunk: unknown, encoding?: unknown, callback?: unknown): boolean {
    this.#takeBody(chunk, encoding, false);
    const done = [encoding, callback].find((it) => typeof it === "function");
    if (done) this.#callbacks.push(done as Callback);
    this.#pump();
    this.#owesDrain = this.#isWaiting;
    return !this.#isWaiting && !this.#isOver && !this.#response.writableNeedDrain;
  }

  #end(chunk?: unknown, encoding?: unknown, callback?: unknown): ServerResponse {
    const done = [chunk, encoding, callback].find((it) => typeof it === "function");
    if (done) this.#response.once("finish", done as Callback);
    this.#takeBody(chunk === done ? undefined : chunk, encoding, true);
    this.#pump();
    return this.#response;
  }

  #takeHead(status: number, headers: unknown): void {
    const response = this.#response;
    if (Array.isArray(headers)) {
      const flat = Array.isArray(headers[0]) ? headers.flat() : headers;
      for (let at = 0; at < flat.length; at += 2) response.removeHeader(flat[at]);
      for (let at = 0; at < flat.length; at += 2) response.appendHeader(flat[at], flat[at + 1]);
    } else if (headers) {
      for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    }
    response.statusCode = status;
    this.#hasHead = true;
    this.#passage.pushHead(status, packHeaders(response.getHeaders()));
  }

  #takeBody(chunk: unknown, encoding: unknown, isLast: boolean): void {
    if (this.#isOver || this.#hasEnded) return;
    const isEncoded = typeof chunk === "string" && typeof encoding === "string";
    const bytes = isEncoded ? Buffer.from(chunk, encoding as BufferEncoding) : toBytes((chunk as Buffer) ?? EMPTY);
    if (!this.#hasHead) {
      // Through the response, since later middleware may have wrapped it to add headers.
      this.#isWriting = true;
      this.#response.writeHead(this.#response.statusCode);
      this.#isWriting = false;
    }
    this.#hasEnded = isLast;
    this.#passage.pushResponse(bytes, isLast);
  }

  #tell(event: string): void {
    this.#passage.tell(event);
    this.#pump();
  }

  #pump(): void {
    clearTimeout(this.#timer);
    while (!this.#isWaiting && !this.#isOver) {
      const step = this.#passage.poll();
      if (typeof step === "number") {
        this.#isWaiting = true;
        this.#guard.wait(step).then(() => this.#resume());
      } else if (step.type === "read_response") {
        this.#setTimer(step.timeoutMs);
        break;
      } else {
        this.output(step);
      }
    }
    if (!this.#isOver) this.#pretend();
    if (!this.#isWaiting) for (const callback of this.#callbacks.splice(0)) process.nextTick(callback);
  }

  #resume(): void {
    this.#isWaiting = false;
    try {
      this.#pump();
      if (this.#owesDrain && !this.#isWaiting && !this.#isOver && !this.#response.writableNeedDrain) {
        this.#owesDrain = false;
        this.#response.emit("drain");
      }
    } catch (error) {
      console.error("agentwicket:", error);
      this.#response.destroy();
    }
  }

  #setTimer(timeoutMs: number | null): void {
    if (timeoutMs !== null) this.#timer = setTimeout(() => this.#tell("timed_out"), timeoutMs).unref();
  }

  /** The app must see the state that it has put the response in, though the engine still holds the output. */
  #pretend(): void {
    const [response, yes] = [this.#response, { value: true, configurable: true }];
    if (this.#hasHead && !response.headersSent) Object.defineProperty(response, "headersSent", yes);
    if (this.#hasEnded && !response.writableEnded) Object.defineProperty(response, "writableEnded", yes);
  }

  #sendHead({ status, relayed, headers }: Native.ResponseHead): void {
    const response = this.#response;
    if (!relayed && this.#earlierHeaders) {
      for (const name of response.getHeaderNames()) response.removeHeader(name);
      for (const [name, value] of Object.entries(this.#earlierHeaders)) response.setHeader(name, value ?? "");
    }
    for (const { name, value } of headers) {
      if (value !== null) response.setHeader(name, value);
      // Removing one that is not there would also stop Node from adding it.
      else if (response.hasHeader(name)) response.removeHeader(name);
    }
    this.#real.writeHead.call(response, status);
  }

  /** An app that answers after its time has run out would throw, and could take the process down. */
  #ignoreHeaders(): void {
    const ignore = () => this.#response;
    Object.assign(this.#response, { setHeader: ignore, appendHeader: ignore, removeHeader: ignore });
  }
}
