// Events and summaries between JavaScript and the addon, whatever drives the exchange.
import type * as Native from "./native.cjs";
import { type BodyInput, type HeadersInput, packHeaders, toBytes } from "./values.cjs";

/** The whole response to one request of a `fetch` step. */
export interface FetchedResponse {
  status: number;
  body: BodyInput;
  /** Its `content-encoding`, if the body is still compressed. */
  encoding?: string | null;
}

type Converted =
  | { type: "request_chunk" | "response_chunk"; data: BodyInput }
  | { type: "response_head"; status: number; headers: HeadersInput }
  | { type: "fetched"; responses: readonly (FetchedResponse | null)[] };

/** What happened when the host took a step. */
export type Event = Converted | Exclude<Native.Event, { type: Converted["type"] }>;

/** The record of one exchange, for logs and metrics. It holds no payload and no credential. */
export interface Summary {
  outcome: string;
  resource: string | null;
  method: string | null;
  taskId: string | null;
  contextId: string | null;
  replica: string | null;
  status: number | null;
  reason: string | null;
  durationMs: number;
  /** The counts in the last `usage` object that the upstream reported. */
  usage: [name: string, count: number][];
  /** The values that `log_attributes` names, as JSON text. */
  attributes: [name: string, json: string][];
  [field: string]: unknown;
}

export function toNativeEvent(event: Event): Native.Event {
  switch (event.type) {
    case "request_chunk":
    case "response_chunk":
      return { type: event.type, data: toBytes(event.data) };
    case "response_head":
      return { type: event.type, status: event.status, headers: packHeaders(event.headers) };
    case "fetched":
      return { type: event.type, responses: event.responses.map(toNativeResponse) };
    default:
      return event;
  }
}

function toNativeResponse(response: FetchedResponse | null): Native.FetchedResponse | null {
  return response && { status: response.status, body: toBytes(response.body), encoding: response.encoding ?? null };
}

export function parseSummary(json: string): Summary {
  const camelCase = (name: string) => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  const fields = Object.entries(JSON.parse(json)).map(([name, value]) => [camelCase(name), value]);
  return Object.fromEntries(fields);
}
