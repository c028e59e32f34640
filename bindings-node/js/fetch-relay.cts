// Carries one fetch `Request` through the engine, and makes its `Response`.
import type { Guard } from "./guard.cjs";
import type * as Native from "./native.cjs";
import { packHeaders } from "./values.cjs";

const EMPTY = Buffer.alloc(0);
const BODILESS = [204, 205, 304];

/** Sends a request on. `step` is `null` for one that is the app's own. `null` is a replica that cannot be reached. */
export type Upstream = (step: Native.UpstreamRequest | null, init: RequestInit) => Promise<Response | null>;

export class FetchRelay {
  readonly #guard: Guard<Request>;
  readonly #passage: Native.Passage;
  readonly #request: Request;
  readonly #upstream: Upstream;
  readonly #chunks: Uint8Array[] = [];
  #requestReader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #hasReadRequest = false;
  #attempt: AbortController | undefined;
  #responseHeaders: Headers | undefined;
  #responseReader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #isReading = false;
  #hasLeft = false;
  #wake = () => {};

  constructor(guard: Guard<Request>, passage: Native.Passage, request: Request, upstream: Upstream) {
    this.#guard = guard;
    this.#passage = passage;
    this.#request = request;
    this.#upstream = upstream;
  }

  async respond(): Promise<Response> {
    let step: Native.Step;
    try {
      await this.#guard.identify(this.#passage, this.#request);
      this.#request.signal.addEventListener("abort", () => this.#onClientLeft());
      step = await this.#nextOutput();
    } catch (error) {
      // Some servers drop a handler's error without a word.
      console.error("agentwicket:", error);
      return new Response("Internal Server Error\n", { status: 500 });
    }
    if (step.type === "bypass") {
      const body = this.#requestReader && resumed(this.#chunks, this.#requestReader);
      return (await this.#upstream(null, { body, duplex: "half" })) as Response;
    }
    // Nobody is there to read it.
    if (step.type !== "reply" && step.type !== "respond") return new Response(null, { status: 499 });
    const { status, relayed, headers } = step.head;
    const head = { status, headers: edited(relayed ? this.#responseHeaders : undefined, headers) };
    if (!BODILESS.includes(status)) return new Response(step.type === "reply" ? step.body : this.#stream(), head);
    if (step.type === "respond") await this.#discard();
    return new Response(null, head);
  }

  #stream(): ReadableStream<Uint8Array> {
    let pulling: Promise<unknown> = Promise.resolve();
    let isCanceled = false;
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
      const step = await this.#nextOutput();
      if (isCanceled) return;
      if (step.type === "emit") controller.enqueue(step.data);
      else if (step.type === "finish" && step.complete) controller.close();
      else controller.error(new Error("agentwicket broke the response off"));
    };
    return new ReadableStream({
      pull: (controller) => {
        pulling = pull(controller);
        return pulling as Promise<void>;
      },
      cancel: async () => {
        isCanceled = true;
        this.#onClientLeft();
        await pulling;
        await this.#discard();
      },
    });
  }

  /** The engine may want to read on with no client, to learn the ID of a task that has started. */
  async #discard(): Promise<void> {
    while ((await this.#nextOutput()).type !== "finish");
  }

  async #nextOutput(): Promise<Native.Step> {
    const passage = this.#passage;
    for (;;) {
      const step = passage.poll();
      if (typeof step === "number") {
        await this.#guard.wait(step);
      } else if (step.type === "read_request") {
        await this.#wait(step.timeoutMs, () => this.#readRequest());
      } else if (step.type === "read_response") {
        await this.#wait(step.timeoutMs, () => this.#readResponse());
      } else if (step.type === "forward") {
        this.#abort();
        this.#isReading = false;
        await this.#wait(step.request.timeoutMs, () => this.#forward(step.request));
      } else if (step.type === "fetch") {
        passage.pushFetched(await Promise.all(step.requests.map((own) => this.#fetch(own, step.maxBytes))));
      } else {
        if (step.type === "reply" || step.type === "finish") {
          this.#abort();
          this.#guard.report(passage);
        }
        return step;
      }
    }
  }

  /** Waits until the passage has been told something. A read outlasts a wait that times out. */
  #wait(timeoutMs: number | null, read: () => Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const timer = timeoutMs === null ? undefined : setTimeout(() => this.#tell("timed_out"), timeoutMs);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
      if (this.#isReading) return;
      this.#isReading = true;
      const reading = read();
      const attempt = this.#attempt;
      reading.then(() => {
        if (attempt !== this.#attempt) return;
        this.#isReading = false;
        this.#wake();
      });
    });
  }

  #tell(event: string): void {
    this.#passage.tell(event);
    this.#wake();
  }

  #onClientLeft(): void {
    if (!this.#hasLeft) this.#tell("client_left");
    this.#hasLeft = true;
  }

  #abort(): void {
    this.#responseReader?.cancel().catch(() => {});
    this.#attempt?.abort();
    this.#responseReader = this.#attempt = undefined;
  }

  async #readRequest(): Promise<void> {
    this.#hasReadRequest = true;
    try {
      this.#requestReader ??= this.#request.body?.getReader();
      const chunk = (await this.#requestReader?.read())?.value;
      if (chunk) this.#chunks.push(chunk);
      this.#passage.pushRequest(chunk ?? EMPTY, !chunk);
    } catch {
      this.#onClientLeft();
    }
  }

  #init(step: Native.UpstreamRequest, signal: AbortSignal): RequestInit {
    const method = step.method ?? this.#request.method;
    const body = step.body ?? (this.#hasReadRequest ? Buffer.concat(this.#chunks) : this.#request.body);
    const headers = edited(this.#request.headers, step.headers);
    return { method, headers, body: ["GET", "HEAD"].includes(method) ? null : body, signal, duplex: "half" };
  }

  async #forward(step: Native.UpstreamRequest): Promise<void> {
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    try {
      const response = await this.#upstream(step, this.#init(step, signal));
      if (signal.aborted) return await response?.body?.cancel();
      if (response === null) return this.#passage.tell("unreachable");
      this.#responseHeaders = headersOf(response);
      this.#responseReader = response.body?.getReader();
      this.#passage.pushHead(response.status, packHeaders(this.#responseHeaders));
    } catch (error) {
      if (!signal.aborted) this.#onFailure(error);
    }
  }

  async #readResponse(): Promise<void> {
    const attempt = this.#attempt;
    try {
      const chunk = (await this.#responseReader?.read())?.value;
      if (attempt !== this.#attempt) return;
      // An upstream that has ended is not aborted, or an app would take it for a client that left.
      if (!chunk) this.#attempt = this.#responseReader = undefined;
      this.#passage.pushResponse(chunk ?? EMPTY, !chunk);
      if (!chunk) this.#wake();
    } catch (error) {
      if (attempt === this.#attempt) this.#onFailure(error);
    }
  }

  #onFailure(error: unknown): void {
    console.error("agentwicket: the upstream failed:", error);
    this.#passage.tell("upstream_failed");
  }

  async #fetch(step: Native.UpstreamRequest, maxBytes: number): Promise<Native.FetchedResponse | null> {
    const limit = new AbortController();
    const { signal } = limit;
    const timer = setTimeout(() => limit.abort(), step.timeoutMs);
    const read = async () => {
      const response = await this.#upstream(step, this.#init(step, signal));
      if (response === null) return null;
      const chunks: Uint8Array[] = [];
      let size = 0;
      for await (const chunk of response.body ?? []) {
        size += chunk.length;
        if (size > maxBytes) return null;
        chunks.push(chunk);
      }
      const encoding = headersOf(response).get("content-encoding");
      return { status: response.status, body: Buffer.concat(chunks), encoding };
    };
    const late = new Promise<null>((resolve) => signal.addEventListener("abort", () => resolve(null)));
    try {
      return await Promise.race([read(), late]);
    } catch (error) {
      console.error("agentwicket: a request of its own failed:", error);
      return null;
    } finally {
      clearTimeout(timer);
    }
  }
}

function edited(original: Headers | undefined, edits: readonly Native.HeaderEdit[]): Headers {
  const headers = new Headers(original);
  for (const { name, value } of edits) {
    if (value === null) headers.delete(name);
    else headers.set(name, value);
  }
  return headers;
}

/** `fetch` inflates a body, and leaves the headers that say otherwise. Only its responses have a URL. */
function headersOf(response: Response): Headers {
  if (!response.headers.has("content-encoding") || response.url === "") return response.headers;
  return edited(response.headers, [
    { name: "content-encoding", value: null },
    { name: "content-length", value: null },
  ]);
}

/** A body from its start, when `reader` has given `chunks` already. */
function resumed(chunks: Uint8Array[], reader: ReadableStreamDefaultReader<Uint8Array>): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start(controller) {
      for (const chunk of chunks) controller.enqueue(chunk);
    },
    async pull(controller) {
      const { value } = await reader.read();
      if (value) controller.enqueue(value);
      else controller.close();
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
