// The admin API. The token lives only in this object.

/**
 * @typedef {"a2a_agent" | "mcp_upstream"} Kind
 * @typedef {Record<string, unknown>} Values
 * @typedef {{ field: string, message: string }} FieldError
 * @typedef {{ principal: string, tenant_id: string, can_write: boolean, gateways: { id: string }[] }} Access
 * @typedef {{ start: string, requests: number, refused: number, errors: number }} Interval
 * @typedef {Values & {
 *   id: string, kind: Kind, name: string, description: string, enabled: boolean, problem?: string,
 *   url: string | null, upstream_url: string | null, upstreams: (string | { url: string })[],
 * }} Resource
 * @typedef {Values & {
 *   id: string, created_at: string, resource_id: string | null, method: string | null, principal_id: string | null,
 *   outcome: string, error_type: string | null, would_refuse: string | null, status: number | null,
 *   latency_ms: number, response_bytes: number,
 * }} Operation
 */

const PATIENCE_MS = 30_000;

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {FieldError[]} fields
   */
  constructor(status, message, fields = []) {
    super(message);
    this.status = status;
    this.fields = fields;
  }
}

export class Api {
  #token;

  /** @param {string} token */
  constructor(token) {
    this.#token = token;
  }

  /** @returns {Promise<Access>} */
  access() {
    return this.#send("GET", "gateways");
  }

  /** @param {string} id */
  gateway(id) {
    const base = `gateways/${encodeURIComponent(id)}/protocol-gateway`;
    /** @param {string} resource */
    const query = (resource) => new URLSearchParams(resource ? { resource_id: resource } : {});
    return {
      /** @type {() => Promise<Resource[]>} */
      resources: () => this.#send("GET", `${base}/resources`),
      /** @type {(values: Values) => Promise<Resource>} */
      create: (values) => this.#send("POST", `${base}/resources`, values),
      /** @type {(resource: Resource, values: Values) => Promise<Resource>} */
      change: (resource, values) => this.#send("PATCH", `${base}/resources/${resource.id}`, values),
      /** @type {(resource: Resource) => Promise<void>} */
      remove: (resource) => this.#send("DELETE", `${base}/resources/${resource.id}`),
      /** @type {(resource: string) => Promise<Operation[]>} */
      operations: (resource) => this.#send("GET", `${base}/operations?limit=25&${query(resource)}`),
      /** @type {(resource: string) => Promise<Interval[]>} */
      traffic: (resource) => this.#send("GET", `${base}/traffic?${query(resource)}`),
    };
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {Values} [body]
   */
  async #send(method, path, body) {
    const response = await fetch(`../admin/${path}`, {
      method,
      headers: { Authorization: `Bearer ${this.#token}`, ...(body && { "Content-Type": "application/json" }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    }).catch(() => {
      throw new ApiError(0, "the gateway cannot be reached");
    });
    if (response.ok) return response.status === 204 ? undefined : response.json();
    const { error } = await response.json().catch(() => ({}));
    throw new ApiError(response.status, error?.message ?? `the answer was HTTP ${response.status}`, error?.fields);
  }
}

/** @typedef {ReturnType<Api["gateway"]>} Gateway */
