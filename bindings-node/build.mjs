// Builds dist/: the addon for this machine, the types that napi describes, and js/ compiled.
// Arguments replace cargo's, as in `node bindings-node/build.mjs --package agentwicket-node` for a dev build.
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { generateTypeDef } from "@napi-rs/cli";

const here = dirname(fileURLToPath(import.meta.url));
const dist = join(here, "dist");
const CRATE = "agentwicket-node";
const TYPES_HEADER = `// Generated from the Rust source by build.mjs.
export type Body = Buffer;
export type HeaderList = string;
`;

/** Returns what the program prints. If it fails it has said why, so this adds nothing. */
function run(program, options, stdout = "pipe") {
  const stdio = ["ignore", stdout, "inherit"];
  const result = spawnSync(program, options, { cwd: here, encoding: "utf8", stdio, maxBuffer: Infinity });
  if (result.error) throw new Error(`building agentwicket needs ${program}: ${result.error.message}`);
  if (result.status !== 0) process.exit(1);
  return result.stdout;
}

function cargoBuild(options) {
  const output = run("cargo", ["build", "--message-format=json-render-diagnostics", ...options]);
  const lines = output.split("\n").filter((line) => line.startsWith("{"));
  const messages = lines.map((line) => JSON.parse(line)).filter((it) => it.package_id?.includes(`#${CRATE}@`));
  const library = messages.findLast((it) => it.target?.kind.includes("cdylib") && !it.profile.test);
  return {
    version: library.package_id.split("@").at(-1),
    file: library.filenames.find((name) => /\.(so|dylib|dll)$/.test(name)),
    typeDefDir: messages.find((it) => it.reason === "build-script-executed").out_dir,
  };
}

const options = process.argv.slice(2);
const built = cargoBuild(options.length > 0 ? options : ["--release", "--locked", "--package", CRATE]);
const { version } = JSON.parse(readFileSync(join(here, "../package.json"), "utf8"));
if (version !== built.version) {
  throw new Error(`package.json has version ${version}, but Cargo.toml has ${built.version}`);
}

rmSync(dist, { recursive: true, force: true });
mkdirSync(dist);
copyFileSync(built.file, join(dist, `agentwicket.${process.platform}-${process.arch}.node`));

const { dts } = await generateTypeDef({ typeDefDir: built.typeDefDir, dtsHeader: TYPES_HEADER, cwd: here });
for (const folder of ["js", "dist"]) {
  writeFileSync(join(here, folder, "native.d.cts"), dts);
}

const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");
run(process.execPath, [tsc, "--project", here], "inherit");
