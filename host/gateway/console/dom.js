// Builds the page from nodes. Nothing is ever parsed as HTML, so text from users stays text.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return element;
}

/**
 * @param {string} text
 * @param {string} tone
 */
export function badge(text, tone = "") {
  return make("span", { className: `badge ${tone}` }, text);
}

/**
 * Text that may be too long for its cell.
 * @param {string} text
 * @param {string} className
 */
export function clipped(text, className = "") {
  return make("span", { className: `clipped ${className}`, title: text }, text);
}

/**
 * Replaces a table's rows if they show something new. The keyboard's focus moves to the element with the same ID.
 * @param {HTMLTableSectionElement} body
 * @param {HTMLTableRowElement[]} rows
 * @param {string} whenEmpty
 */
export function fill(body, rows, whenEmpty) {
  const colSpan = body.closest("table")?.rows[0].cells.length;
  const shown = rows.length ? rows : [make("tr", {}, make("td", { className: "empty", colSpan }, whenEmpty))];
  if (shown.length === body.rows.length && shown.every((row, index) => row.isEqualNode(body.rows[index]))) return;
  const focused = body.contains(document.activeElement) && document.activeElement?.id;
  body.replaceChildren(...shown);
  if (focused) (document.getElementById(focused) ?? body.querySelector("button"))?.focus({ preventScroll: true });
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  const element = find("toast", HTMLElement);
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 4000);
}

/** @param {string} text */
export function sentence(text) {
  // A message may start with a field's name, which must keep its case.
  const start = /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
  return /[.?!]$/.test(start) ? start : `${start}.`;
}
