// Loads the addon for this machine. A released package has one for each platform.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type * as Native from "./native.cjs";

const platform = `${process.platform}-${process.arch}`;
const file = join(__dirname, `agentwicket.${platform}.node`);
if (!existsSync(file)) {
  throw new Error(`this agentwicket package has no addon for ${platform}; install it from git to build one`);
}

export const addon: typeof Native = require(file);
