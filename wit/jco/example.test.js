import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { transpile, writeFiles } from "@bytecodealliance/jco-transpile";

const here = (path) => join(import.meta.dirname, path);
const { files, imports } = await transpile(here("../../target/component/agentwicket.wasm"), {
  outDir: here("generated"),
});
await writeFiles(files);

test("the component imports nothing", () => {
  assert.deepEqual(imports, []);
});

test("the manual shows the example and what it prints", () => {
  const printed = execFileSync(process.execPath, [here("example.js")]);
  const shown = `\`\`\`js\n${readFileSync(here("example.js"))}\`\`\`\n\n\`\`\`text\n${printed}\`\`\``;
  assert.ok(readFileSync(here("../../docs/component.md"), "utf8").includes(shown), `it should show:\n${shown}`);
});
