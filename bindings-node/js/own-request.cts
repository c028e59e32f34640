// Sends the engine's own requests, such as for the card, to the app through a connection in memory.
import { createServer, type IncomingMessage, type RequestListener, request as send } from "node:http";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type * as Native from "./native.cjs";

export interface OwnResponse {
  status: number;
  headers: IncomingMessage["headers"];
  body: Buffer;
}

/** The app's end of each connection. No client can have one, so nothing can pass for the engine. */
const listeners = new WeakMap<object, RequestListener>();
const server = createServer({ requireHostHeader: false }, (request, response) =>
  listeners.get(request.socket)?.(request, response),
);

export function isOwnRequest(request: IncomingMessage): boolean {
  return listeners.has(request.socket);
}

/** `null` if there was no whole response. It has the client's headers, so that the app sees the same caller. */
export function sendOwnRequest(
  listener: RequestListener,
  client: IncomingMessage,
  { method, target, headers: edits, body, timeoutMs }: Native.UpstreamRequest,
  maxBytes: number,
): Promise<OwnResponse | null> {
  const headers = Object.fromEntries(Object.entries(client.headers).filter(([name]) => !name.startsWith(":")));
  headers.host ??= client.headers[":authority"];
  for (const { name, value } of edits) headers[name] = value ?? undefined;
  const lines = Object.entries({ ...headers, connection: "close", upgrade: undefined });

  const [near, far] = connection();
  const { remoteAddress, encrypted } = client.socket as Socket & { encrypted?: boolean };
  listeners.set(Object.assign(far, { remoteAddress, encrypted }), listener);
  server.emit("connection", far);

  return new Promise((resolve) => {
    const options = {
      method: method ?? client.method,
      path: target,
      headers: Object.fromEntries(lines.filter(([, value]) => value !== undefined)),
      createConnection: () => near as Socket,
      signal: AbortSignal.timeout(timeoutMs),
    };
    const request = send(options, (response) => resolve(readWhole(response, maxBytes).catch(() => null)));
    request.on("error", () => resolve(null)).end(body ?? undefined);
  });
}

async function readWhole(response: IncomingMessage, maxBytes: number): Promise<OwnResponse | null> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    size += chunk.length;
    if (size > maxBytes) return null;
    chunks.push(chunk);
  }
  const { connection: _, "keep-alive": __, date: ___, ...headers } = response.headers;
  return { status: response.statusCode ?? 500, headers, body: Buffer.concat(chunks) };
}

function connection(): [Duplex, Duplex] {
  const end = (other: () => Duplex) => {
    const duplex = new Duplex({
      read() {},
      write(chunk, _, done) {
        process.nextTick(() => other().push(chunk));
        done();
      },
      destroy(error, done) {
        process.nextTick(() => other().push(null));
        done(error);
      },
      final(done) {
        done();
        duplex.destroy();
      },
    });
    // Apps call these on a socket before they stream.
    const ignore = () => duplex;
    return Object.assign(duplex, { setTimeout: ignore, setNoDelay: ignore, setKeepAlive: ignore });
  };
  const near: Duplex = end(() => far);
  const far: Duplex = end(() => near);
  return [near, far];
}
