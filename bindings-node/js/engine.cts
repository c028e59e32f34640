// The engine and its exchanges.
import { addon } from "./addon.cjs";
import { type Config, ConfigError, configSource } from "./config.cjs";
import { Patterns } from "./decision.cjs";
import type * as Native from "./native.cjs";
import { type Event, parseSummary, type Summary, toNativeEvent } from "./steps.cjs";
import { type BodyInput, type HeadersInput, packHeaders, toBytes, toReplica } from "./values.cjs";

/** As much of a request's head as there is. */
export interface InspectOptions {
  headers?: HeadersInput | null;
  /** The HTTP method. The default is `POST`. */
  method?: string;
  /** The path and query, as sent. With none, the body is taken for a JSON-RPC call to the first resource. */
  target?: string;
}

/** What an exchange starts from. */
export interface BeginOptions extends Native.BeginOptions {
  method: string;
  /** The path and query, as sent. */
  target: string;
  /** Without the hop-by-hop headers. */
  headers: HeadersInput;
}

/** Compiled settings. Make one and share it. */
export class Engine {
  readonly #native: Native.Engine;
  readonly #inspect: ReturnType<Native.Engine["inspector"]>;
  readonly #patterns = new Patterns();
  /** The names of the resources. */
  readonly resources: readonly string[];

  /** With no config it guards one A2A agent at `/`. Throws a `ConfigError` if the config cannot be used. */
  constructor(config?: Config | null) {
    const compiled = addon.compile(...configSource(config));
    if (!(compiled instanceof addon.Engine)) throw new ConfigError(compiled);
    this.#native = compiled;
    this.#inspect = compiled.inspector();
    this.resources = Object.freeze(compiled.resources());
  }

  /** Classifies and validates one whole request. With no headers and no target, the body is judged alone. */
  inspect(body: BodyInput, options?: InspectOptions): Native.Decision {
    if (options === undefined) return this.#patterns.unpack(this.#inspect(toBytes(body)));
    const { headers, method, target } = options;
    const packed = headers === undefined || headers === null ? undefined : packHeaders(headers);
    return this.#patterns.unpack(this.#inspect(toBytes(body), packed, method, target));
  }

  /** Starts an exchange, and returns it with its first step. */
  begin(options: BeginOptions): { exchange: Exchange; step: Native.Step } {
    const [exchange, step] = this.#native.begin(options.method, options.target, packHeaders(options.headers), options);
    return { exchange: new Exchange(exchange), step };
  }

  /** The replicas that the config lists for a resource. */
  configuredReplicas(resource: string): Native.Replica[] {
    return this.#native.configuredReplicas(resource);
  }

  /** Replaces a resource's replicas, each a URL or an object, for the exchanges that begin from now on. */
  setReplicas(resource: string, replicas: readonly (Native.ReplicaOptions | string)[]): void {
    this.#native.setReplicas(resource, replicas.map(toReplica));
  }
}

/** One request and its response. `Engine.begin` makes it. */
export class Exchange {
  readonly #native: Native.Exchange;

  constructor(native: Native.Exchange) {
    this.#native = native;
  }

  /** Takes what happened, and returns the next step. `nowMs` stands in for the system's clock. */
  advance(event: Event, nowMs?: number): Native.Step {
    return this.#native.advance(toNativeEvent(event), nowMs);
  }

  /** What the exchange has come to so far. */
  summary(): Summary {
    return parseSummary(this.#native.summaryJson());
  }

  /** What the request is. It is complete once the body has been read, and has the refusal if there is one. */
  get decision(): Native.Decision {
    return this.#native.decision();
  }

  /** The name of the resource that the request is for. */
  get resource(): string | null {
    return this.#native.resource();
  }

  /** The caller, or the user that it acts for. */
  get caller(): Native.Caller | null {
    return this.#native.caller();
  }

  /** How many bytes of the upstream's output the exchange is holding. */
  get heldBytes(): number {
    return this.#native.heldBytes();
  }
}
