// Reads a node:http request's body for the engine, and leaves it there for the app.
import type { IncomingMessage } from "node:http";
import type * as Native from "./native.cjs";
import { toBytes } from "./values.cjs";

const EMPTY = Buffer.alloc(0);

/** Nothing public says that the last chunk is in before `end`, and after `end` nothing can be put back. */
type Request = IncomingMessage & { body?: unknown; _readableState: { ended: boolean; dataEmitted: boolean } };

export class RequestBody {
  readonly #request: Request;
  readonly #passage: Native.Passage;
  readonly #chunks: (Buffer | string)[] = [];
  readonly #isStray: boolean;
  #hasBegun = false;

  constructor(request: IncomingMessage, passage: Native.Passage) {
    this.#request = request as Request;
    this.#passage = passage;
    this.#isStray = !passage.needsCaller();
  }

  /** Gives the passage more of the body, or tells it why there is none. */
  feed(timeoutMs: number): Promise<void> | undefined {
    const request = this.#request;
    const known = this.#hasBegun ? undefined : knownBody(request, this.#isStray);
    this.#hasBegun = true;
    if (known) {
      this.#passage.pushRequest(known, true);
    } else if (request.destroyed) {
      this.#passage.tell("client_left");
    } else if (!this.#take()) {
      return this.#wait(timeoutMs);
    }
    return undefined;
  }

  /** Leaves what has been read for the app to read again. */
  putBack(): void {
    if (this.#chunks.length === 0) return;
    for (const each of this.#chunks.splice(0).reverse()) this.#request.unshift(each);
    // Whatever turns the stream into a fetch body refuses one that has been read.
    this.#request._readableState.dataEmitted = false;
  }

  #wait(timeoutMs: number): Promise<void> {
    const request = this.#request;
    return new Promise((resolve) => {
      const settle = (event?: string) => {
        clearTimeout(timer);
        request.off("readable", onReadable).off("close", onClose);
        if (event) this.#passage.tell(event);
        resolve();
      };
      // It must read in the same tick, before the stream can end.
      const onReadable = () => this.#take() && settle();
      const onClose = () => settle("client_left");
      const timer = setTimeout(settle, timeoutMs, "timed_out");
      request.on("readable", onReadable).on("close", onClose);
    });
  }

  #take(): boolean {
    const request = this.#request;
    const chunk: Buffer | string | null = request.read();
    const isLast = request._readableState.ended;
    if (chunk === null && !isLast) return false;
    if (chunk !== null) this.#chunks.push(chunk);
    this.#passage.pushRequest(toBytes(chunk ?? EMPTY), isLast);
    if (isLast) this.putBack();
    return true;
  }
}

/** The body, if there is none or a parser has taken it. What the parser made of it is what the app will act on. */
function knownBody(request: Request, isStray: boolean): Buffer | undefined {
  const { "content-length": length = "0", "transfer-encoding": coding } = request.headers;
  if (request.httpVersionMajor === 1 && coding === undefined && Number(length) === 0) return EMPTY;
  if (!request.readableEnded && !request.readableDidRead) return undefined;
  const { body } = request;
  if (body === undefined || !request.readableEnded) {
    // The app reads its own routes' bodies as it likes, and no SDK will find this one.
    if (isStray) return EMPTY;
    throw new Error("the request's body was read before agentwicket could check it; mount agentwicket earlier");
  }
  return toBytes(typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body));
}
