// What the editor asks for. Ranges are the API's to check, so none is repeated here.

/**
 * @import { Kind } from "./api.js"
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "secret" | "number" | "lines" | "labels" | "json" | "choice" | "skills"} [type]
 * @property {string} [hint]
 * @property {string} [placeholder]
 * @property {[string, unknown][]} [choices] the default first
 * @property {boolean} [isHalf]
 * @property {Kind} [only]
 * @typedef {{ title?: string, isOpen?: boolean, only?: Kind, fields: Field[] }} Section
 */

/** @type {(name: string, label: string, placeholder: string) => Field} */
const limit = (name, label, placeholder) => ({ name, label, placeholder, type: "number", isHalf: true });

/** @type {Section[]} */
export const RESOURCE = [
  {
    fields: [
      { name: "name", label: "Name" },
      { name: "description", label: "Description", placeholder: "Optional" },
      {
        name: "upstream_url",
        label: "Upstream URL",
        placeholder: "https://",
        hint: "Public HTTPS, unless the gateway's config allows its network.",
      },
      {
        name: "upstream_bearer_token",
        label: "Upstream token",
        type: "secret",
        placeholder: "Optional",
        hint: "Stored encrypted and never shown. Enter it again if you change the upstream's host.",
      },
    ],
  },
  {
    title: "Agent Card",
    only: "a2a_agent",
    isOpen: true,
    fields: [
      { name: "discovery_host", label: "Discovery host", placeholder: "agent.example.com", isHalf: true },
      { name: "agent_version", label: "Agent version", placeholder: "1.0.0", isHalf: true },
      { name: "skills", label: "Skills", type: "skills" },
    ],
  },
  {
    title: "Allowlists",
    only: "mcp_upstream",
    isOpen: true,
    fields: [
      {
        name: "tool_allowlist",
        label: "Tools",
        type: "lines",
        hint: "One pattern on each line, such as tickets.*. An empty list allows nothing.",
      },
      { name: "resource_allowlist", label: "Resources", type: "lines", isHalf: true },
      { name: "prompt_allowlist", label: "Prompts", type: "lines", isHalf: true },
    ],
  },
  {
    title: "Access",
    fields: [
      { name: "required_scopes", label: "Required scopes", type: "lines", hint: "One on each line.", isHalf: true },
      { name: "allowed_origins", label: "Browser origins", type: "lines", hint: "One on each line.", isHalf: true },
      {
        name: "ownership",
        label: "Ownership",
        type: "choice",
        choices: [
          ["Each caller's work is private", "caller"],
          ["Shared within the tenant", "tenant"],
          ["Only record what would be refused", "observe"],
        ],
        only: "a2a_agent",
      },
      {
        name: "webhook_allowlist",
        label: "Allowed webhooks",
        type: "lines",
        hint: "One URL pattern on each line.",
        only: "a2a_agent",
      },
      { name: "tool_rules", label: "Tool rules", type: "json", hint: "A JSON list.", only: "mcp_upstream" },
    ],
  },
  {
    title: "Limits",
    fields: [
      limit("quota_requests_per_minute", "Requests a minute, per caller", "120"),
      limit("max_concurrency", "Concurrent calls", "16"),
      limit("max_request_bytes", "Request size, bytes", "262144"),
      limit("max_response_bytes", "Response size, bytes", "1048576"),
      limit("timeout_seconds", "Timeout, seconds", "30"),
    ],
  },
  {
    title: "Advanced",
    fields: [
      { name: "labels", label: "Labels", type: "labels", hint: "One name=value on each line." },
      {
        name: "upstreams",
        label: "Replicas",
        type: "json",
        hint: 'In place of the upstream URL, a JSON list such as ["https://a.example.com", "https://b.example.com"].',
      },
      {
        name: "a2a_versions",
        label: "A2A versions",
        type: "choice",
        choices: [
          ["1.0", ["1.0"]],
          ["0.3 and 1.0", ["0.3", "1.0"]],
          ["0.3", ["0.3"]],
        ],
        only: "a2a_agent",
      },
    ],
  },
];

/** @type {Section[]} */
export const SKILL = [
  {
    fields: [
      { name: "id", label: "Skill ID", isHalf: true },
      { name: "name", label: "Skill name", isHalf: true },
      { name: "description", label: "What it does" },
    ],
  },
  {
    title: "Tags, examples and modes",
    fields: [
      { name: "tags", label: "Tags", type: "lines", hint: "One on each line.", isHalf: true },
      { name: "examples", label: "Examples", type: "lines", isHalf: true },
      { name: "input_modes", label: "Input modes", type: "lines", placeholder: "text/plain", isHalf: true },
      { name: "output_modes", label: "Output modes", type: "lines", placeholder: "text/plain", isHalf: true },
    ],
  },
];
