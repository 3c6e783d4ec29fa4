// Builds a second release of a hosted site, for the update tests of both browsers.
import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, readdirSync } from "node:fs";
import { join } from "node:path";

/** Returns the name of the release directory in the site `directory`. */
export const findRelease = (directory) => readdirSync(directory).find((name) => name.startsWith("release-"));

/** Copies the site's modules to `buildDirectory` with one comment added. Returns a function that publishes them. */
export function prepareRelease(directory, buildDirectory) {
  const releaseDirectory = join(directory, findRelease(directory));
  for (const name of readdirSync(releaseDirectory).filter((name) => /^(app|engine|exports)/.test(name)))
    cpSync(join(releaseDirectory, name), join(buildDirectory, name));
  appendFileSync(join(buildDirectory, "app.js"), "\n// Another release.\n");
  return () => execFileSync("python3", ["scripts/assemble_site.py", buildDirectory, directory]);
}
