// The JavaScript package, as `npm pack` makes it and another project installs it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { runCli, serveStatic } from "./browser.js";
import { cpuBrowser, getFixturePath, openPage, tempDir, uploadFiles, writeSession } from "./support.js";

const project = join(tempDir, "project");
const runInProject = (command, ...options) => execFileSync(command, options, { cwd: project, encoding: "utf8" }).trim();
mkdirSync(project);
writeFileSync(join(project, "package.json"), '{"type": "module"}');
runInProject("npm", "install", "--offline", "--silent", runInProject("npm", "pack", "--silent", resolve("js")));
const { evaluate, exportFiles, inspect } = await import(createRequire(`${project}/`).resolve("evofa"));

test("in Node the package matches the CLI and its type declarations", async () => {
  const [path, progress] = [getFixturePath("data/sub-3.csv"), []];
  const [file, model] = [{ name: "sub-3.csv", bytes: readFileSync(path) }, getFixturePath("0.1.0/model.safetensors")];
  const options = { shots: [1, 2], dropChannels: ["O2"], model: readFileSync(model) };
  const report = await evaluate(file, { ...options, onProgress: (fraction) => progress.push(fraction) });
  const expected = JSON.parse(
    runCli("evaluate", path, "--shots=1,2", "--drop-channels=O2", "--model", model, "--json"),
  );
  assert.deepEqual([report.data, report.models, report.reading], [expected.data, expected.models, expected.reading]);
  for (const [index, { accuracy }] of expected.sessions[0].results.entries())
    assert.ok(Math.abs(report.sessions[0].results[index].accuracy - accuracy) <= 0.005);
  assert.equal(progress.at(-1), 1);
  assert.match((await exportFiles(report))["results.csv"], /Person 3, session 1/);
  const contents = await inspect(new File([file.bytes], file.name));
  assert.equal(contents.sessions[0].windows, 24);

  const typedSource = `import type { Contents, Report } from "evofa";
    const assertType = <T>() => <const Actual extends T>(value: Actual) => value;
    assertType<Report>()(${JSON.stringify(report)});
    assertType<Contents>()(${JSON.stringify(contents)});`;
  writeFileSync(join(project, "typed.ts"), typedSource);
  runInProject(resolve("node_modules/.bin/tsc"), "--strict", "--noEmit", "--module", "nodenext", "typed.ts");
});

test("bad input and unknown options reject with their cause, and the next call works", async () => {
  const file = { name: "day.csv", bytes: readFileSync(getFixturePath("data/sub-1.csv")) };
  await assert.rejects(evaluate({ name: "empty.npz", bytes: new Uint8Array() }), /empty.npz: the file is empty/);
  await assert.rejects(evaluate(file, { shot: 1 }), /no setting named "shot"/);
  await assert.rejects(evaluate("day.csv"), /as a File/);
  await assert.rejects(exportFiles({}), /not a report/);
  assert.equal((await evaluate([file], { methods: ["nearest-mean"], shots: [1] })).sessions[0].headline, "trial");
});

test("the example page draws a chart with workers", async (t) => {
  const host = await serveStatic(join(project, "node_modules/evofa"));
  t.after(host.stop);
  const page = await openPage(t, "example.html", cpuBrowser, undefined, host.url);
  await Promise.all([page.waitForEvent("worker"), uploadFiles(page, writeSession("day.csv", "abbaab", 24))]);
  await page.getByText("Done.").waitFor();
  assert.equal(await page.locator('svg [data-method="protonet+evofa"] circle').count(), 12);
});
