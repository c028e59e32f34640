// Bodies and headers in the forms that Node programs have them.
import { isUint8Array } from "node:util/types";
import type { ReplicaOptions } from "./native.cjs";

/** A body, or a part of one. A string stands for its UTF-8. */
export type BodyInput = Uint8Array | string;

type HeaderValue = string | number | readonly string[] | null | undefined;

/** An object such as `request.headers`, a fetch `Headers`, a `Map`, pairs, or the flat list `request.rawHeaders`. */
export type HeadersInput =
  | { readonly [name: string]: HeaderValue }
  | Iterable<readonly [string, HeaderValue] | readonly string[]>
  | readonly string[];

export function toBytes(body: BodyInput): Buffer {
  // The addon reads any Uint8Array as it does a Buffer.
  if (body instanceof Uint8Array || isUint8Array(body)) return body as Buffer;
  if (typeof body === "string") return Buffer.from(body);
  throw new TypeError("the body must be a Buffer, a Uint8Array or a string, as it was sent and not parsed");
}

/** One string crosses to the addon much faster than one for each name and value. */
export function packHeaders(headers: HeadersInput): string {
  if (typeof headers !== "object" || headers === null) throw badHeaders();
  let packed = "";
  if (!(Symbol.iterator in headers)) {
    for (const name of Object.keys(headers)) packed += lines(name, headers[name]);
  } else if (Array.isArray(headers) && typeof headers[0] === "string") {
    if (headers.length % 2 !== 0) throw badHeaders();
    for (let index = 0; index < headers.length; index += 2) packed += lines(headers[index], headers[index + 1]);
  } else {
    for (const pair of headers as Iterable<unknown>) {
      if (!Array.isArray(pair) || pair.length !== 2) throw badHeaders();
      packed += lines(pair[0], pair[1]);
    }
  }
  if (/[\u0100-\uffff]/.test(packed)) throw new TypeError("a header must be Latin-1, one character for each byte");
  return packed;
}

function lines(name: unknown, value: unknown): string {
  if (typeof name === "string" && typeof value === "string") {
    if (name.includes("\n") || value.includes("\n")) throw new TypeError("a header must not hold a line break");
    return `${name}\n${value}\n`;
  }
  if (value === undefined || value === null) return "";
  if (typeof value === "number") return lines(name, String(value));
  if (Array.isArray(value)) return value.map((each) => lines(name, each)).join("");
  throw badHeaders();
}

function badHeaders(): TypeError {
  return new TypeError("headers must be an object, a Headers or [name, value] pairs, and hold strings");
}

export function toReplica(replica: ReplicaOptions | string): ReplicaOptions {
  return typeof replica === "string" ? { url: replica } : replica;
}
