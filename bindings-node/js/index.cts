// One engine that classifies, validates, authorizes and routes A2A and MCP traffic.
import { addon } from "./addon.cjs";
import type * as Native from "./native.cjs";

export { type Config, ConfigError } from "./config.cjs";
export { type BeginOptions, Engine, type Exchange, type InspectOptions } from "./engine.cjs";
export type {
  Answer,
  Caller,
  Consult,
  Decision,
  Entry,
  HeaderEdit,
  Identity,
  Lifetime,
  ListedTask,
  Operation,
  Replica,
  ReplicaOptions,
  ResponseHead,
  Step,
  UpstreamRequest,
} from "./native.cjs";
export type { Event, FetchedResponse, Summary } from "./steps.cjs";
export type { BodyInput, HeadersInput } from "./values.cjs";

/** Routes, owners and quotas for one process. */
export const MemoryLedger: typeof Native.MemoryLedger = addon.MemoryLedger;
export type MemoryLedger = Native.MemoryLedger;
