// Reads decisions as `Packer` in src/decision.rs writes them.
import type { Decision, Whole } from "./native.cjs";

const TEXTS_START = 5;

/** One engine's patterns: decisions that stand for all that differ from them in their IDs and name alone. */
export class Patterns {
  readonly #known: Decision[] = [];

  unpack(packed: string | Whole): Decision {
    if (typeof packed !== "string") return this.#learn(packed);
    const decision = { ...this.#known[packed.charCodeAt(0)] };
    const taskSize = packed.charCodeAt(1);
    const contextSize = packed.charCodeAt(2);
    const requestSize = packed.charCodeAt(3);
    let at = TEXTS_START;
    decision.taskId = text(packed, at, taskSize);
    at += length(taskSize);
    decision.contextId = text(packed, at, contextSize);
    at += length(contextSize);
    decision.requestId = text(packed, at, requestSize);
    at += length(requestSize);
    decision.name = text(packed, at, packed.charCodeAt(4));
    return decision;
  }

  #learn({ decision, pattern }: Whole): Decision {
    if (pattern !== null) {
      // Through JSON, so that V8 gives every pattern one compact layout that is quick to copy.
      this.#known[pattern] ??= JSON.parse(JSON.stringify(decision));
      Object.freeze(this.#known[pattern].attributes);
    }
    return decision;
  }
}

function length(size: number): number {
  return size === 0 ? 0 : size - 1;
}

function text(packed: string, at: number, size: number): string | null {
  return size === 0 ? null : packed.slice(at, at + size - 1);
}
