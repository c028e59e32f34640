// One input for each type of field.

import { make, sentence } from "./dom.js";

/**
 * @import { Values } from "./api.js"
 * @import { Field } from "./fields.js"
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => unknown} read Gives `undefined` if it is untouched, and `null` if it was emptied.
 * @property {(within: string, message: string) => void} blame Shows an error. `within` is a path such as `[2]`.
 */

/** @type {(text: string) => string[]} */
const lines = (text) => text.split("\n").flatMap((line) => line.trim() || []);

/** @type {Record<string, { show: (value: any) => string, parse: (text: string) => unknown, isLong?: boolean }>} */
const FORMS = {
  text: { show: String, parse: String },
  secret: { show: String, parse: String },
  // What is no number is sent as it is, for the API to say so.
  number: { show: String, parse: (text) => (Number.isFinite(Number(text)) ? Number(text) : text) },
  lines: { show: (items) => items.join("\n"), parse: lines, isLong: true },
  json: { show: (items) => (items.length ? JSON.stringify(items, null, 2) : ""), parse: JSON.parse, isLong: true },
  labels: {
    show: (labels) => Object.entries(labels).reduce((text, pair) => `${text}${pair.join("=")}\n`, ""),
    parse: (text) => Object.fromEntries(lines(text).map(label)),
    isLong: true,
  },
};

let lastId = 0;

/** What was typed cannot be sent. Its control shows why. */
export class Unreadable extends Error {}

/**
 * @param {Field} field
 * @param {Values} values
 * @returns {Control}
 */
export function control(field, values) {
  const value = values[field.name];
  if (field.choices) {
    const select = make("select", {}, ...field.choices.map(([text]) => new Option(text)));
    /** @param {unknown} choice */
    const key = (choice) => [choice].flat().sort().join();
    const first = field.choices.findIndex(([, choice]) => key(choice) === key(value));
    select.selectedIndex = Math.max(first, 0);
    return framed(field, select, () => field.choices?.[select.selectedIndex][1]);
  }
  const { show, parse, isLong } = FORMS[field.type ?? "text"];
  const text = value === undefined || value === null ? "" : show(value);
  const shared = { value: text, placeholder: field.placeholder ?? "", spellcheck: false };
  const rows = Math.min(Math.max(text.split("\n").length, 3), 10);
  const input = isLong ? make("textarea", { ...shared, rows, className: "code" }) : make("input", shared);
  const plain = framed(field, input, () => (input.value.trim() ? parse(input.value.trim()) : null));
  if (field.type !== "secret") return plain;

  Object.assign(input, { type: "password", autocomplete: "new-password" });
  if (!values[`has_${field.name}`]) return plain;
  input.placeholder = "Leave empty to keep the stored token";
  const remove = make("input", { type: "checkbox" });
  remove.onchange = () => Object.assign(input, { disabled: remove.checked });
  plain.element.append(make("span", {}, make("label", { className: "line" }, remove, "Remove the stored token")));
  return { ...plain, read: () => (remove.checked ? null : (plain.read() ?? undefined)) };
}

/**
 * @param {Field} field
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} input
 * @param {() => unknown} parse
 * @returns {Control}
 */
function framed(field, input, parse) {
  const [id, initial] = [`field-${++lastId}`, input.value];
  const error = make("p", { id: `${id}-error`, className: "error" });
  const hint = make("p", { id: `${id}-hint`, className: "hint" }, field.hint);
  input.id = id;
  input.setAttribute("aria-describedby", `${error.id} ${hint.id}`);
  input.oninput = () => {
    input.ariaInvalid = null;
    error.replaceChildren();
  };
  const className = field.isHalf ? "field half" : "field";
  const element = make("div", { className }, make("label", { htmlFor: id }, field.label), input, error, hint);

  /** @type {Control["blame"]} */
  const blame = (within, message) => {
    const place = within.replace(/^\[(\d+)]\.?/, (_, index) => `Item ${Number(index) + 1} `).replace(/^\./, "");
    input.ariaInvalid = "true";
    error.append(place ? `${place.trim()}: ${message}.\n` : `${sentence(message)}\n`);
  };
  const read = () => {
    try {
      return input.value === initial ? undefined : parse();
    } catch (cause) {
      blame("", /** @type {Error} */ (cause).message);
      throw new Unreadable();
    }
  };
  return { element, read, blame };
}

/** @param {string} line */
function label(line) {
  const [name, ...value] = line.split("=");
  if (!value.length) throw new Error(`write “${line}” as name=value`);
  return [name.trim(), value.join("=").trim()];
}
