// The table of operations, and the details of one.

import { badge, clipped, fill, find, make } from "./dom.js";

/** @import { Operation } from "./api.js" */

/** @type {Record<string, [string, string]>} */
const OUTCOMES = {
  ok: ["OK", "good"],
  refused: ["Refused", "warn"],
  upstream_error: ["Upstream error", "bad"],
  failed: ["Failed", "bad"],
  client_closed: ["Client left", ""],
  drained: ["Drained", ""],
  bypassed: ["Bypassed", ""],
};

const DETAILS = {
  created_at: "Ended",
  resource_id: "Resource ID",
  method: "Method",
  protocol: "Protocol",
  version: "Version",
  binding: "Binding",
  principal_id: "Caller",
  outcome: "Outcome",
  status: "HTTP status",
  error_type: "Error type",
  error_code: "JSON-RPC error",
  message: "Reason",
  would_refuse: "Would refuse",
  task_id: "Task ID",
  task_state: "Task state",
  context_id: "Context ID",
  affinity: "Affinity",
  latency_ms: "Latency, ms",
  first_event_ms: "First event, ms",
  events: "Events",
  request_bytes: "Request, bytes",
  response_bytes: "Response, bytes",
  trace_id: "Trace ID",
  request_id: "Request ID",
};

const threeDigits = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 });

/**
 * @param {Operation[]} operations
 * @param {Map<string, string>} names of resources, by ID
 */
export function showOperations(operations, names) {
  const rows = operations.map((operation) => row(operation, names));
  fill(find("operations", HTMLTableSectionElement), rows, "No operations yet. Requests show here as they end.");
}

/**
 * @param {Operation} operation
 * @param {Map<string, string>} names
 */
function row(operation, names) {
  const { id, resource_id, outcome, error_type, would_refuse, latency_ms, response_bytes } = operation;
  const [label, tone] = OUTCOMES[outcome] ?? [outcome, ""];
  const why = error_type ?? (would_refuse && `would refuse: ${would_refuse}`);
  const time = when(new Date(operation.created_at));
  const open = make("button", { id: `open-${id}`, className: "quiet", ariaLabel: `${time}, details` }, time);
  open.onclick = () => showDetails(operation);
  /** @param {string | null} text */
  const cell = (text) => make("td", {}, text ? clipped(text) : make("span", { className: "muted" }, "–"));
  /** @param {string} text */
  const number = (text) => make("td", { className: "number" }, text);
  return make(
    "tr",
    {},
    make("td", {}, open),
    cell(resource_id && (names.get(resource_id) ?? resource_id)),
    cell(operation.method),
    cell(operation.principal_id),
    make("td", {}, make("div", { className: "line" }, badge(label, tone), why && clipped(why, "code muted"))),
    number(String(operation.status ?? "–")),
    number(scaled(latency_ms, ["ms", "s"])),
    number(scaled(response_bytes, ["B", "kB", "MB", "GB"])),
  );
}

/** @param {Operation} operation */
function showDetails(operation) {
  const facts = Object.entries(DETAILS).map(([field, label]) => [label, operation[field]]);
  const usage = Object.entries(operation.usage ?? {}).map(([name, count]) => [`Usage: ${name}`, count]);
  const lines = [...facts, ...usage]
    .filter(([, value]) => value !== null)
    .flatMap(([label, value]) => [make("dt", {}, String(label)), make("dd", { className: "code" }, String(value))]);
  find("details-list", HTMLElement).replaceChildren(...lines);
  find("details", HTMLDialogElement).showModal();
}

/** @param {Date} date */
function when(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { timeStyle: "medium", dateStyle: isToday ? undefined : "short" });
}

/**
 * @param {number} amount
 * @param {string[]} units each a thousand times the one before
 * @returns {string}
 */
function scaled(amount, [unit, ...larger]) {
  return amount >= 1000 && larger.length ? scaled(amount / 1000, larger) : `${threeDigits.format(amount)} ${unit}`;
}
