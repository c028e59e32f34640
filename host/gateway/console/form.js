// Lays controls out in sections, and reads what was changed in them.

import { control } from "./controls.js";
import { make, sentence } from "./dom.js";
import { SKILL } from "./fields.js";

/**
 * @import { Kind, Values } from "./api.js"
 * @import { Control } from "./controls.js"
 * @import { Section } from "./fields.js"
 */

export class Form {
  /** @type {Map<string, Control>} */
  #controls = new Map();

  /**
   * @param {Section[]} sections
   * @param {Values} values
   * @param {Kind} [kind]
   */
  constructor(sections, values, kind) {
    /** @param {{ only?: Kind }} part */
    const applies = ({ only }) => !only || only === kind;
    this.elements = sections.filter(applies).map(({ title, isOpen = false, fields }) => {
      const group = make("div", { className: "group" });
      for (const field of fields.filter(applies)) {
        const made = field.type === "skills" ? skills(values[field.name]) : control(field, values);
        this.#controls.set(field.name, made);
        group.append(made.element);
      }
      return title ? make("details", { open: isOpen }, make("summary", {}, title), group) : group;
    });
  }

  /**
   * Only what was touched is sent, so a save keeps what another operator has changed in the meantime.
   * @returns {Values}
   */
  changes() {
    const read = [...this.#controls].map(([name, each]) => [name, each.read()]);
    return Object.fromEntries(read.filter(([, value]) => value !== undefined));
  }

  /**
   * Shows an error beside the field at `path`, and says whether there is one.
   * @param {string} path
   * @param {string} message
   */
  blame(path, message) {
    const [name] = path.split(/[.[]/);
    const found = this.#controls.get(name);
    found?.blame(path.slice(name.length), message);
    return Boolean(found);
  }
}

/**
 * @param {unknown} value
 * @returns {Control}
 */
function skills(value) {
  /** @type {{ saved: Values, form: Form, legend: HTMLElement }[]} */
  let items = [];
  const error = make("p", { className: "error" });
  const more = make("button", { type: "button" }, "Add a skill");
  const element = make("div", { className: "skills" }, error, more);
  const renumber = () => {
    for (const [index, { legend }] of items.entries()) legend.textContent = `Skill ${index + 1}`;
  };
  /** @param {Values} saved */
  const add = (saved) => {
    const item = { saved, form: new Form(SKILL, saved), legend: make("legend") };
    const remove = make("button", { type: "button", className: "quiet destructive" }, "Remove this skill");
    const box = make("fieldset", {}, item.legend, ...item.form.elements, remove);
    remove.onclick = () => {
      items = items.filter((other) => other !== item);
      box.remove();
      renumber();
      more.focus();
    };
    items.push(item);
    error.before(box);
    renumber();
    return box;
  };
  more.onclick = () => add({}).querySelector("input")?.focus();
  for (const saved of Array.isArray(value) ? value : [{}]) add(saved);

  return {
    element,
    read() {
      const all = items.map(({ saved, form }) => ({ ...saved, ...form.changes() }));
      const text = JSON.stringify(all, (_, part) => part ?? undefined);
      return text === JSON.stringify(value) ? undefined : JSON.parse(text);
    },
    blame(within, message) {
      const [, index, path] = within.match(/^\[(\d+)]\.(.+)/) ?? [];
      if (items[Number(index)]?.form.blame(path, message)) return;
      error.append(within ? `skills${within}: ${message}.\n` : `${sentence(message)}\n`);
    },
  };
}
