// The drawer in which a resource is made or changed.

import { ApiError } from "./api.js";
import { Unreadable } from "./controls.js";
import { find, sentence } from "./dom.js";
import { RESOURCE } from "./fields.js";
import { Form } from "./form.js";

/** @import { Kind, Resource, Values } from "./api.js" */

const dialog = find("editor", HTMLDialogElement);
const fields = find("editor-fields", HTMLElement);
const summary = find("editor-error", HTMLElement);

/**
 * @param {Kind} kind
 * @param {Resource | undefined} resource
 * @param {(changes: Values) => Promise<void>} save
 */
export function openEditor(kind, resource, save) {
  const form = new Form(RESOURCE, resource ?? {}, kind);
  const noun = kind === "a2a_agent" ? "A2A agent" : "MCP server";
  find("editor-title", HTMLElement).textContent = resource ? `Edit ${resource.name}` : `New ${noun}`;
  find("save", HTMLButtonElement).textContent = resource ? "Save" : "Create";
  fields.replaceChildren(...form.elements);
  summary.replaceChildren();

  let isSaving = false;
  find("editor-form", HTMLFormElement).onsubmit = async (event) => {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    for (const error of dialog.querySelectorAll(".error")) error.replaceChildren();
    for (const input of dialog.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
    try {
      await save(form.changes());
      dialog.close();
      // A token that was typed must not stay in the page.
      fields.replaceChildren();
    } catch (error) {
      if (!(error instanceof ApiError || error instanceof Unreadable)) throw error;
      showErrors(form, error);
    } finally {
      isSaving = false;
    }
  };
  dialog.showModal();
  fields.querySelector("input")?.focus();
}

/**
 * @param {Form} form
 * @param {ApiError | Unreadable} error
 */
function showErrors(form, error) {
  const named = error instanceof ApiError ? error.fields : [];
  const unplaced = named.filter(({ field, message }) => !form.blame(field, message));
  const general = named.length ? unplaced.map((it) => `${it.field}: ${it.message}`).join("\n") : error.message;
  summary.textContent = general ? sentence(general) : "Not saved. Mend the marked fields.";
  for (const section of dialog.querySelectorAll("details")) {
    section.open ||= section.querySelector(".error:not(:empty)") !== null;
  }
  const first = fields.querySelector("[aria-invalid], .error:not(:empty) + button");
  if (first instanceof HTMLElement) first.focus();
}
