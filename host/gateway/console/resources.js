// The table of resources.

import { badge, clipped, fill, find, make, sentence } from "./dom.js";

/**
 * @import { Resource } from "./api.js"
 * @typedef {Record<"copy" | "edit" | "pause" | "enable" | "delete", (id: string) => void>} Actions
 */

/**
 * @param {Resource[]} resources
 * @param {boolean} canWrite
 * @param {Actions} actions
 */
export function showResources(resources, canWrite, actions) {
  const rows = resources.map((resource) => row(resource, canWrite, actions));
  const advice = canWrite ? " Add an agent or an MCP server to give it an address." : "";
  fill(find("resources", HTMLTableSectionElement), rows, `Nothing is published yet.${advice}`);
}

/**
 * @param {Resource} resource
 * @param {boolean} canWrite
 * @param {Actions} actions
 */
function row(resource, canWrite, actions) {
  const { id, name, description, enabled, url, problem } = resource;
  /**
   * Pause and Enable share a `place`, so the focus stays when one becomes the other.
   * @param {string} label
   * @param {keyof Actions} action
   * @param {string} place
   */
  const button = (label, action, place = action) => {
    const className = action === "delete" ? "quiet destructive" : "quiet";
    const onclick = () => actions[action](id);
    return make("button", { id: `${place}-${id}`, className, ariaLabel: `${label} ${name}`, onclick }, label);
  };
  const toggle = enabled ? button("Pause", "pause") : button("Enable", "enable", "pause");
  const buttons = canWrite ? [toggle, button("Edit", "edit"), button("Delete", "delete")] : [];
  const kind = badge(resource.kind === "a2a_agent" ? "A2A" : "MCP");
  const status = problem ? badge("Not served", "bad") : enabled ? badge("Enabled", "good") : badge("Paused", "warn");
  const replicas = resource.upstreams.map((upstream) => (typeof upstream === "string" ? upstream : upstream.url));
  const address = url && make("code", { title: url }, `/${url.split("/").at(-2)}/${id.slice(0, 8)}…`);
  const copy = button("Copy URL", "copy");
  copy.ariaLabel = `Copy URL of ${name}`;
  return make(
    "tr",
    {},
    make(
      "td",
      {},
      make("div", { className: "line" }, make("strong", {}, clipped(name)), kind),
      description && clipped(description, "hint"),
    ),
    make("td", {}, status, problem && make("p", { className: "error" }, sentence(problem))),
    make("td", {}, make("div", { className: "line" }, address, url && copy)),
    make("td", {}, clipped(resource.upstream_url || replicas.join(", "), "code muted")),
    make("td", {}, make("div", { className: "actions" }, ...buttons)),
  );
}
