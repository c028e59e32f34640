// What a signed-in operator sees, kept up to date.

import { ApiError } from "./api.js";
import { drawTraffic } from "./chart.js";
import { badge, find, make, sentence, toast } from "./dom.js";
import { openEditor } from "./editor.js";
import { showOperations } from "./operations.js";
import { showResources } from "./resources.js";

/** @import { Access, Api, Kind, Resource } from "./api.js" */

const REFRESH_MS = 10_000;

const picker = find("gateway", HTMLSelectElement);
const filter = find("filter", HTMLSelectElement);
const trouble = find("trouble", HTMLElement);

export class Workspace {
  /** @type {Resource[]} */
  #resources = [];
  /** Counts refreshes, so that a slow answer cannot replace a newer one. */
  #round = 0;
  #timer = 0;
  #onRejected;

  /**
   * @param {Api} api
   * @param {Access} access
   * @param {(error: ApiError) => void} onRejected when the token is no longer accepted
   */
  constructor(api, access, onRejected) {
    this.api = api;
    this.access = access;
    this.#onRejected = onRejected;
    const tenant = make("span", { className: "muted" }, ` · ${access.tenant_id} `);
    const role = access.can_write ? "" : badge("Read only");
    find("identity", HTMLElement).replaceChildren(access.principal, tenant, role);
    find("create", HTMLElement).hidden = !access.can_write;
    picker.replaceChildren(...access.gateways.map(({ id }) => new Option(id)));
    picker.onchange = () => {
      this.clear();
      this.refresh();
    };
    filter.onchange = () => this.refresh();
    find("refresh", HTMLElement).onclick = () => this.refresh();
    find("new-agent", HTMLElement).onclick = () => this.#create("a2a_agent");
    find("new-mcp", HTMLElement).onclick = () => this.#create("mcp_upstream");
  }

  get #gateway() {
    return this.api.gateway(picker.value);
  }

  /** Stops refreshing, and takes what was shown off the page. */
  clear() {
    this.#round++;
    clearTimeout(this.#timer);
    for (const id of ["resources", "operations", "traffic", "trouble", "updated", "details-list", "toast"]) {
      find(id, HTMLElement).replaceChildren();
    }
    filter.replaceChildren(new Option("All", ""));
  }

  async refresh() {
    const [round, gateway] = [++this.#round, this.#gateway];
    clearTimeout(this.#timer);
    try {
      const [resources, operations, traffic] = await Promise.all([
        gateway.resources(),
        gateway.operations(filter.value),
        gateway.traffic(filter.value),
      ]);
      if (round !== this.#round) return;
      this.#resources = resources;
      const names = new Map(resources.map(({ id, name }) => [id, name]));
      showResources(resources, this.access.can_write, this.#actions);
      showOperations(operations, names);
      drawTraffic(find("traffic", HTMLElement), traffic);
      // Resources from the config file, and deleted ones, are known only by their operations.
      for (const { resource_id: id } of operations) if (id && !names.has(id)) names.set(id, id);
      offer(names);
      trouble.replaceChildren();
      find("updated", HTMLElement).textContent = `Updated at ${new Date().toLocaleTimeString()}.`;
    } catch (error) {
      if (round === this.#round) this.#complain("What is shown may be out of date.", error);
    }
    if (round === this.#round) this.#timer = setTimeout(() => this.refresh(), REFRESH_MS);
  }

  #actions = {
    edit: this.#withResource((resource) => {
      openEditor(resource.kind, resource, (values) => this.#save(this.#gateway.change(resource, values), "Saved"));
    }),
    pause: this.#withResource((it) => this.#act(this.#gateway.change(it, { enabled: false }), "Paused", it)),
    enable: this.#withResource((it) => this.#act(this.#gateway.change(it, { enabled: true }), "Enabled", it)),
    delete: this.#withResource((resource) => {
      const dialog = find("confirm", HTMLDialogElement);
      find("confirm-title", HTMLElement).textContent = `Delete ${resource.name}?`;
      find("confirm-delete", HTMLElement).onclick = () => {
        dialog.close();
        find("resources-title", HTMLElement).focus();
        this.#act(this.#gateway.remove(resource), "Deleted", resource);
      };
      dialog.showModal();
    }),
    copy: this.#withResource(async ({ url }) => {
      if (!url) return;
      try {
        await navigator.clipboard.writeText(url);
        toast(`Copied ${url}`);
      } catch {
        // Browsers keep the clipboard from pages on plain HTTP.
        prompt("Copy the URL:", url);
      }
    }),
  };

  /**
   * A row outlives the refreshes that leave it looking the same, so it names its resource by ID.
   * @param {(resource: Resource) => unknown} action
   * @returns {(id: string) => void}
   */
  #withResource(action) {
    return (id) => {
      const resource = this.#resources.find((it) => it.id === id);
      if (resource) action(resource);
    };
  }

  /** @param {Kind} kind */
  #create(kind) {
    openEditor(kind, undefined, (values) => this.#save(this.#gateway.create({ kind, ...values }), "Created"));
  }

  /**
   * @param {Promise<Resource>} request
   * @param {string} verb
   */
  async #save(request, verb) {
    try {
      toast(`${verb} ${(await request).name}`);
      this.refresh();
    } catch (error) {
      if (error instanceof ApiError && error.status === 401) this.#onRejected(error);
      throw error;
    }
  }

  /**
   * @param {Promise<unknown>} request
   * @param {string} verb
   * @param {Resource} resource
   */
  async #act(request, verb, { name }) {
    try {
      await request;
      toast(`${verb} ${name}`);
      await this.refresh();
    } catch (error) {
      this.#complain(`${name} was not ${verb.toLowerCase()}.`, error);
      trouble.scrollIntoView({ block: "nearest" });
    }
  }

  /**
   * @param {string} effect
   * @param {unknown} error
   */
  #complain(effect, error) {
    if (error instanceof ApiError && error.status === 401) this.#onRejected(error);
    else trouble.textContent = `${effect} ${sentence(/** @type {Error} */ (error).message)}`;
  }
}

/**
 * Updates the filter's options in place, as the operator may have the list open.
 * @param {Map<string, string>} names
 */
function offer(names) {
  const options = new Map([...filter.options].map((option) => [option.value, option]));
  for (const [id, name] of names) {
    const option = options.get(id);
    if (!option) filter.add(new Option(name, id));
    else if (option.textContent !== name) option.textContent = name;
  }
}
