// What every adapter shares: the options, the counters, and waiting for the ledger.
import { addon } from "./addon.cjs";
import { type Config, ConfigError, configSource } from "./config.cjs";
import type * as Native from "./native.cjs";
import { parseSummary, type Summary } from "./steps.cjs";
import { type HeadersInput, packHeaders } from "./values.cjs";

/** A subject, a whole caller, or nobody. */
export type Named = string | Native.AppCaller | null | undefined;

export interface Options<Request> {
  config?: Config | null;
  /** Names the caller, in an app that has its own login. */
  identify?(request: Request): Named | Promise<Named>;
  /** Hears of each request that is refused or fails, or would be but for `ownership: observe`. The default logs it. */
  onRefusal?(summary: Summary): void;
}

/** The guarded requests that have ended in this process. */
export interface Counters {
  requests: number;
  outcomes: Record<string, number>;
  reasons: Record<string, number>;
}

export interface Counted {
  counters(): Counters;
}

/** What the engine made of a request that it let through. It is `request.agentwicket`. */
export class Verdict {
  readonly #passage: Native.Passage;

  constructor(passage: Native.Passage) {
    this.#passage = passage;
  }

  get decision(): Native.Decision {
    return this.#passage.decision() as Native.Decision;
  }

  /** The caller, or the user that it acts for. It is `null` with `auth: none`. */
  get caller(): Native.Caller | null {
    return this.#passage.caller();
  }
}

export class Guard<Request> {
  readonly native: Native.Guard;
  readonly #options: Options<Request>;
  readonly #waiting = new Map<number, () => void>();
  /** Keeps the process alive while anything waits. */
  readonly #anchor = setInterval(() => {}, 2 ** 30).unref();

  constructor(options: Options<Request>, isEmbedded: boolean) {
    const made = addon.makeGuard(...configSource(options.config), isEmbedded, Boolean(options.identify), () =>
      this.#wake(),
    );
    if (!(made instanceof addon.Guard)) throw new ConfigError(made);
    this.native = made;
    this.#options = options;
  }

  readonly counters = (): Counters => JSON.parse(this.native.countersJson());

  /** `null` if the request is the app's own. */
  open(method: string, target: string, mount: string, headers: HeadersInput): Native.Passage | null {
    return this.native.open(method, target, mount, packHeaders(headers));
  }

  async identify(passage: Native.Passage, request: Request): Promise<void> {
    if (!this.#options.identify || !passage.needsCaller()) return;
    const named = (await this.#options.identify(request)) ?? "";
    passage.identify(typeof named === "string" ? { subject: named } : named);
  }

  /** Resolves when the passage with this ticket is worth polling again. */
  wait(ticket: number): Promise<void> {
    if (this.#waiting.size === 0) this.#anchor.ref();
    return new Promise((resolve) => this.#waiting.set(ticket, resolve));
  }

  /** Call it when the passage has ended. */
  report(passage: Native.Passage): void {
    const report = passage.takeReport();
    if (report === null) return;
    try {
      if (this.#options.onRefusal) this.#options.onRefusal(parseSummary(report));
      else console.warn("agentwicket:", report);
    } catch (error) {
      console.error("agentwicket: onRefusal failed:", error);
    }
  }

  #wake(): void {
    for (const ticket of this.native.takeReady()) {
      this.#waiting.get(ticket)?.();
      this.#waiting.delete(ticket);
    }
    if (this.#waiting.size === 0) this.#anchor.unref();
  }
}
