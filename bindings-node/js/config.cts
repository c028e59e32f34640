// Configs as programs give them, and what can be wrong with one.
import { fileURLToPath } from "node:url";
import type { ConfigProblem } from "./native.cjs";

/** The settings, with the keys of `agentwicket.yaml`, or the path of a YAML or JSON file that has them. */
export type Config = { readonly [setting: string]: unknown } | string | URL;

/** The config cannot be used. */
export class ConfigError extends Error {
  override readonly name = "ConfigError";
  /** The file, if the config came from one. */
  readonly file: string | null;
  /** The line in it, counted from one. */
  readonly line: number | null;
  /** The field, such as `resources[0].upstreams[1]`. */
  readonly field: string | null;

  constructor(problem: ConfigProblem) {
    super(problem.text);
    this.file = problem.file;
    this.line = problem.line;
    this.field = problem.field;
  }
}

/** The config as the addon takes it: JSON text or a path, and whether it is a path. */
export function configSource(config: Config | null | undefined): [source: string, isPath: boolean] {
  if (typeof config === "string") return [config, true];
  if (config instanceof URL) return [fileURLToPath(config), true];
  return [JSON.stringify(config ?? {}, refuseLoss), false];
}

/** JSON would turn these into `{}` or `null` without a word, and a limit or a list of keys would be gone. */
function refuseLoss(key: string, value: unknown): unknown {
  const isLost =
    value instanceof Map ||
    value instanceof Set ||
    value instanceof Promise ||
    typeof value === "function" ||
    Number.isNaN(value);
  if (isLost) throw new TypeError(`${key || "the config"} must be plain data, as JSON has it`);
  return value;
}
