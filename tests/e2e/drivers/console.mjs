// An operator's work in the console, in Chromium. test_console.py starts what it needs, and passes it as JSON.
// With $AGENTWICKET_SCREENSHOTS set to a folder, each stage leaves a picture there.

import assert from "node:assert/strict";
import { join } from "node:path";
import { chromium } from "playwright-core";

const [scenario, given] = [process.argv[2], JSON.parse(process.argv[3])];
const MARKUP = '<img src=x onerror="alert(1)"> & <b>co</b>';
const UPSTREAM_TOKEN = "upstream-secret-0123456789";

const browser = await chromium.launch({ executablePath: given.chromium });
const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, locale: "en-GB" });
page.setDefaultTimeout(20_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(`a script opened: ${dialog.message()}`) && dialog.dismiss());
page.on(
  "request",
  (request) => new URL(request.url()).origin === new URL(given.url).origin || faults.push(request.url()),
);
// Chromium reports each refusal of the API here too, and those are part of the work.
page.on("console", (message) => {
  if (message.type() === "error" && !message.text().startsWith("Failed to load resource")) faults.push(message.text());
});

const button = (name, within = page) => within.getByRole("button", { name, exact: true });
const editor = page.locator("#editor");
const field = (label) => editor.getByLabel(label, { exact: true });
const resourceRow = (name) => page.locator("#resources tr", { hasText: name });
const operationRows = page.locator("#operations tr:has(button)");
const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.id);

async function picture(name, options) {
  const folder = process.env.AGENTWICKET_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), ...options });
}

async function signIn(token) {
  await page.locator("#token:focus").fill(token);
  await page.keyboard.press("Enter");
}

/** Reaches a button with the Tab key alone, and presses it. */
async function pressByKeyboard(name) {
  for (let tabs = 0; !(await button(name).evaluate((it) => it === document.activeElement)); tabs++) {
    assert(tabs < 60, `Tab never reaches ${name}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

/** The error that is tied to an input, as a screen reader finds it. */
async function errorBeside(input) {
  await input.and(page.locator('[aria-invalid="true"]')).waitFor();
  const [id] = (await input.getAttribute("aria-describedby")).split(" ");
  return page.locator(`#${id}`).innerText();
}

async function save() {
  await page.locator("#save").click();
  await editor.waitFor({ state: "hidden" });
}

async function admin(path = "", init = {}) {
  const url = new URL(`/admin/gateways/main/protocol-gateway/resources${path}`, given.url);
  const headers = { Authorization: `Bearer ${given.admin}`, "Content-Type": "application/json" };
  return (await fetch(url, { headers, ...init })).json();
}

async function call(url, method = "SendMessage") {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text: "Hi" }] };
  const response = await fetch(url, {
    method: "POST",
    headers: { Authorization: `Bearer ${given.caller}`, "Content-Type": "application/json", "A2A-Version": "1.0" },
    body: JSON.stringify({
      jsonrpc: "2.0",
      id: 7,
      method,
      params: method === "GetTask" ? { id: MARKUP } : { message },
    }),
  });
  await response.text();
  return response.status;
}

async function createAgent() {
  await pressByKeyboard("New A2A agent");
  await page.keyboard.type(MARKUP);
  await field("Upstream URL").fill(given.upstream);
  await field("Upstream token").fill(UPSTREAM_TOKEN);
  await field("Discovery host").fill("support.example.com");
  await field("Skill ID").fill("triage");
  await field("Skill name").fill("Triage");
  await field("What it does").fill("Sorts tickets");
  await button("Add a skill").click();
  await page.keyboard.type("refund");
  await field("Skill name").nth(1).fill("x".repeat(121));
  await field("What it does").nth(1).fill("Pays money back");
  await page.keyboard.press("Enter");
  assert.match(await errorBeside(field("Skill name").nth(1)), /120/);
  await picture("editor-skills");
  await page.locator("input:focus").fill("Refund");

  // An error opens the section that hides it.
  await editor.getByText("Limits").click();
  await field("Concurrent calls").fill("1001");
  await editor.getByText("Limits").click();
  await page.locator("#save").click();
  assert.match(await errorBeside(field("Concurrent calls")), /1,?000/);
  await picture("editor-limits");
  await page.locator("input:focus").fill("8");
  await save();

  await resourceRow(MARKUP).waitFor();
  const [agent] = await admin();
  assert.deepEqual(
    [agent.name, agent.max_concurrency, agent.has_upstream_bearer_token, agent.skills.map((skill) => skill.name)],
    [MARKUP, 8, true, ["Triage", "Refund"]],
  );
  assert.equal(await focused(), "new-agent");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button(`Copy URL of ${MARKUP}`).click();
  await page.getByRole("status").getByText("Copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), agent.url);
  return agent;
}

async function createServer() {
  await button("New MCP server").click();
  assert.equal(await field("Ownership").count(), 0, "an MCP session is always its caller's");
  await field("Name").fill(MARKUP);
  await field("Upstream URL").fill("ftp://example.com/mcp");
  await field("Tools").fill("tickets.*\n\n  knowledge.search ");
  await page.locator("#save").click();
  assert.match(await errorBeside(field("Upstream URL")), /http/i);
  await field("Upstream URL").fill(`${given.upstream}/mcp`);
  await page.locator("#save").click();
  assert.match(await errorBeside(field("Name")), /Another resource/);
  await picture("editor-mcp");
  await field("Name").fill("support-tools");
  await editor.getByText("Advanced").click();
  await field("Labels").fill("team");
  await page.locator("#save").click();
  assert.match(await errorBeside(field("Labels")), /name=value/);
  await field("Labels").fill("team = care=1");
  await save();
  const [, server] = await admin();
  assert.deepEqual([server.tool_allowlist, server.labels], [["tickets.*", "knowledge.search"], { team: "care=1" }]);
}

async function watch(agent) {
  for (let count = 0; count < 30; count++) assert.equal(await call(agent.url), 200);
  await call(agent.url, "GetTask");
  await button(`Edit ${MARKUP}`).focus();
  await page.clock.runFor(10_000);
  await operationRows.first().getByText("task_not_found").waitFor();
  assert.equal(await operationRows.count(), 25);
  assert((await operationRows.first().innerText()).includes(MARKUP));
  assert.deepEqual(await page.locator("#traffic dd").allInnerTexts(), ["30", "1", "0"]);
  assert.equal(await page.locator("#traffic rect.warn").count(), 1);
  assert.equal(await focused(), `Edit ${MARKUP}`);
  await picture("workspace");

  await operationRows.first().getByRole("button").click();
  await page.locator("#details").getByText(MARKUP).waitFor();
  await picture("details");
  await page.keyboard.press("Escape");
  await page.getByLabel("Resource", { exact: true }).selectOption({ label: "support-tools" });
  await page.getByText("No operations yet").waitFor();
}

async function edit(agent) {
  await button(`Edit ${MARKUP}`).click();
  assert.deepEqual([await field("Name").inputValue(), await field("Upstream token").inputValue()], [MARKUP, ""]);
  await field("Description").fill("Answers questions");
  await editor.getByText("Limits").click();
  await field("Concurrent calls").fill("");
  await button("Remove this skill").first().click();
  await admin(`/${agent.id}`, { method: "PATCH", body: JSON.stringify({ agent_version: "2.0.0" }) });
  await save();
  const edited = await admin(`/${agent.id}`);
  assert.deepEqual(
    [edited.description, edited.max_concurrency, edited.agent_version, edited.has_upstream_bearer_token, edited.skills],
    ["Answers questions", 16, "2.0.0", true, [agent.skills[1]]],
  );

  await resourceRow("Answers questions").waitFor();
  await button(`Edit ${MARKUP}`).click();
  await field("Remove the stored token").check();
  await editor.getByText("Access").click();
  await field("Ownership").selectOption("Shared within the tenant");
  await editor.getByText("Advanced").click();
  await field("A2A versions").selectOption("0.3 and 1.0");
  await field("Upstream URL").fill("");
  await field("Replicas").fill(JSON.stringify([given.upstream]));
  await save();
  const { has_upstream_bearer_token, ownership, a2a_versions, upstreams } = await admin(`/${agent.id}`);
  assert.deepEqual(
    [has_upstream_bearer_token, ownership, a2a_versions, upstreams.length],
    [false, "tenant", ["0.3", "1.0"], 1],
  );
}

async function pauseAndEnable(agent) {
  await pressByKeyboard(`Pause ${MARKUP}`);
  await resourceRow(MARKUP).getByText("Paused").waitFor();
  assert.equal(await call(agent.url), 404);
  await page.keyboard.press("Enter");
  await resourceRow(MARKUP).getByText("Enabled").waitFor();
  assert.equal(await call(agent.url), 200);
}

async function remove(agent) {
  await button(`Delete ${MARKUP}`).click();
  await page.getByRole("heading", { name: `Delete ${MARKUP}?` }).waitFor();
  await picture("confirm");
  await page.keyboard.press("Enter");
  await page.locator("#confirm").waitFor({ state: "hidden" });
  assert.equal((await admin()).length, 2);
  await button(`Delete ${MARKUP}`).click();
  await pressByKeyboard("Delete");
  await resourceRow(MARKUP).waitFor({ state: "detached" });
  assert.equal(await call(agent.url), 404);
}

/** The network's part is played here, as a token that expires by itself would make a race. */
async function surviveTrouble() {
  await page.route("**/admin/**", (route) => route.abort());
  await button("Refresh").click();
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  await page.unrouteAll();

  await button("Edit support-tools").click();
  await field("Description").fill("A draft");
  await page.route("**/admin/**", (route) => route.continue({ headers: { authorization: "Bearer expired" } }));
  await page.locator("#save").click();
  await page.getByText("Sign in again").waitFor();
  await page.unrouteAll();
  await signIn(given.admin);
  await save();
  await resourceRow("A draft").waitFor();
}

const scenarios = {
  async workflow() {
    await picture("sign-in");
    await signIn("not-a-key-0123456789abcdef");
    assert.notEqual(await errorBeside(page.locator("#token")), "");
    await signIn(given.caller);
    await page.getByRole("alert").getByText("role").waitFor();
    await signIn(` Bearer ${given.admin} `);
    await page.getByText("Nothing is published yet").waitFor();
    await picture("empty");

    const agent = await createAgent();
    await createServer();
    await resourceRow("support-tools").waitFor();
    await watch(agent);
    await edit(agent);
    await pauseAndEnable(agent);
    assert.equal(await page.locator("img[src=x], b").count(), 0);
    await remove(agent);
    await surviveTrouble();

    await page.getByLabel("Gateway").selectOption("spare");
    await page.getByText("Nothing is published yet").waitFor();
    await button("Sign out").click();
    const left = await page.evaluate(() => [localStorage.length, sessionStorage.length, document.cookie]);
    assert.deepEqual(left, [0, 0, ""]);

    await signIn(given.viewer);
    await resourceRow("support-tools").waitFor();
    assert.equal(await page.getByRole("button", { name: /^(New|Edit|Pause|Delete)/ }).count(), 0);
    await page.setViewportSize({ width: 390, height: 800 });
    await page.emulateMedia({ colorScheme: "dark" });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    await picture("phone");
    await assert.rejects(
      page
        .locator("h2")
        .first()
        .evaluate((it) => it.insertAdjacentHTML("afterend", "<b>")),
      /Trusted/,
    );
    faults.splice(0, Number.POSITIVE_INFINITY, ...faults.filter((fault) => !fault.includes("TrustedHTML")));
  },

  async demo() {
    await signIn(given.admin);
    await operationRows.first().getByText("SendMessage").waitFor();
    await button("New A2A agent").click();
    for (const [label, text] of Object.entries({
      Name: "copy",
      "Upstream URL": given.upstream,
      "Discovery host": "copy.example.com",
      "Skill ID": "greet",
      "Skill name": "Greet",
      "What it does": "Says hello",
    })) {
      await field(label).fill(text);
    }
    await save();
    const [agent] = await admin();
    assert.equal(await call(agent.url), 200);
    assert.equal((await fetch(agent.url, { method: "POST" })).status, 401);
    await button("Refresh").click();
    await operationRows.filter({ hasText: "copy" }).getByText("OK").waitFor();
  },
};

try {
  await page.clock.install();
  await page.goto(given.url);
  await scenarios[scenario]();
  assert.deepEqual(faults, []);
} catch (error) {
  await picture("failure");
  throw error;
} finally {
  await browser.close();
}
