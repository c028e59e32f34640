// Signs in and out.

import { Api } from "./api.js";
import { find, sentence } from "./dom.js";
import { Workspace } from "./workspace.js";

/** @import { ApiError } from "./api.js" */

const token = find("token", HTMLInputElement);
const editor = find("editor", HTMLDialogElement);

/** @type {Workspace | undefined} */
let workspace;
/** Whether the editor was open when the token ran out. It opens again if the same operator signs in. */
let hasDraft = false;

/** @param {string} text */
async function signIn(text) {
  if (!/^[!-~]+$/.test(text)) throw new Error(text ? "a token has no spaces or accents" : "enter a token");
  const api = new Api(text);
  const access = await api.access();
  if (!access.gateways.length) {
    throw new Error(`the tenant ${access.tenant_id} has no gateway; add one to admin.gateways in the config`);
  }
  workspace?.clear();
  if (workspace && hasDraft && JSON.stringify(workspace.access) === JSON.stringify(access)) {
    workspace.api = api;
  } else {
    hasDraft = false;
    workspace = new Workspace(api, access, (error) => signOut(error));
    workspace.clear();
  }
  token.value = "";
  find("entrance", HTMLElement).hidden = true;
  find("workspace", HTMLElement).hidden = false;
  find("gateway", HTMLElement).focus();
  if (hasDraft) editor.showModal();
  else find("editor-fields", HTMLElement).replaceChildren();
  hasDraft = false;
  await workspace.refresh();
}

/** @param {ApiError} [rejection] */
function signOut(rejection) {
  hasDraft ||= editor.open;
  workspace?.clear();
  if (workspace) workspace.api = new Api("");
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  find("workspace", HTMLElement).hidden = true;
  find("entrance", HTMLElement).hidden = false;
  ask(rejection && `Sign in again. ${sentence(rejection.message)}`);
}

/** @param {string} [problem] */
function ask(problem) {
  find("token-error", HTMLElement).textContent = problem ? sentence(problem) : "";
  token.ariaInvalid = problem ? "true" : null;
  token.focus();
}

find("sign-in", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  signIn(token.value.trim().replace(/^bearer\s+/i, "")).catch((error) => ask(error.message));
};
find("sign-out", HTMLElement).onclick = () => signOut();
for (const button of document.querySelectorAll("[data-closes]")) {
  button.addEventListener("click", () => button.closest("dialog")?.close());
}
ask();
