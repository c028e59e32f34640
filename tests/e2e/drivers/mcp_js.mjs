// One visit to an MCP server by the JavaScript SDK's client: mcp_js.mjs MAJOR URL ERA TOKEN. It prints what it saw.

const [major, url, era, token] = process.argv.slice(2);
const about = { name: "visitor", version: "1" };
const capabilities = { elicitation: { form: {} } };
const chooseBlue = () => ({ action: "accept", content: { colour: "blue" } });

async function versionOne() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(about, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, chooseBlue);
  return [client, StreamableHTTPClientTransport, (params, options) => client.callTool(params, undefined, options)];
}

async function versionTwo() {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const versionNegotiation = era === "sessions" ? undefined : { mode: "auto" };
  const client = new Client(about, { capabilities, versionNegotiation });
  client.setRequestHandler("elicitation/create", chooseBlue);
  return [client, StreamableHTTPClientTransport, (params, options) => client.callTool(params, options)];
}

const [client, Transport, callTool] = await (major === "1" ? versionOne() : versionTwo());
const transport = new Transport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } });
const call = async (name, values = {}, options = {}) =>
  (await callTool({ name, arguments: values }, options)).content[0].text;

await client.connect(transport);
const seen = { revision: transport.protocolVersion, session: transport.sessionId ?? null };
Object.assign(seen, { echoes: [], progress: [], answers: [] });
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
while (seen.echoes.length < 24) seen.echoes.push(await call("open.echo", { text: "hi" }));
seen.counted = await call("open.count", {}, { onprogress: ({ progress }) => seen.progress.push(progress) });
while (seen.answers.length < 8) seen.answers.push(await call("open.ask"));
seen.resumed = await call("open.resume");
seen.hidden = await call("shut.echo", { text: "hi" }).catch((error) => error.code);
await transport.terminateSession();
await client.close();
console.log(JSON.stringify(seen));
