// Checks a result on screen against the command line, run with the settings and manifest on screen.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli } from "../browser.js";
import { tempDir } from "../support.js";
import { readDownload } from "./screen.js";

const outputs = new Map();

/** Runs `command` once for each distinct screen. `getArguments` receives the files and a new directory. */
function runCommand(command, screen, getArguments, readOutput = (stdout) => stdout) {
  const fields = Object.entries(screen.fields).filter(
    ([name, text]) => !["", "all"].includes(text.trim()) && name !== "axis-range",
  );
  const flags = fields.flatMap(([name, text]) => {
    if (name.endsWith("drop-missing")) return text === "true" ? "--drop-missing" : [];
    return `--${name === "head" ? "method" : name}=${text.trim().replace(/,$/, "")}`;
  });
  if (screen.methods.length > 0) flags.push(`--methods=${screen.methods}`);
  const key = JSON.stringify([command, flags, screen.manifest, screen.recording]);
  if (!outputs.has(key)) {
    const directory = mkdtempSync(join(tempDir, "run-"));
    const manifest = join(directory, "manifest.csv");
    writeFileSync(manifest, ["path,subject,session,run,class,order,sample_rate,use", ...screen.manifest].join("\n"));
    const files = screen.manifest.map(([path]) => join(tempDir, path));
    outputs.set(
      key,
      readOutput(runCli(command, ...getArguments(files, directory), ...flags, "--manifest", manifest), directory),
    );
  }
  return outputs.get(key);
}

function checkEvaluation(_page, screen) {
  const report = JSON.parse(runCommand("evaluate", screen, (files) => [...files, "--json"]));
  const findings = [report.summary, ...report.sessions].filter(Boolean)[screen.sessionIndex];
  const expected = findings.results.map(({ accuracy }) => 100 * accuracy).sort((a, b) => a - b);
  const actual = screen.scores
    .map(Number.parseFloat)
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  assert.equal(actual.length, expected.length);
  // The table rounds to one decimal.
  assert.ok(
    actual.every((score, index) => Math.abs(score - expected[index]) <= 0.051),
    `${actual}, expected ${expected}`,
  );
}

async function checkLabels(page, screen) {
  const getArguments = (files) => [
    screen.recording ? join(tempDir, screen.recording) : files[0],
    "--calibration",
    files[0],
    "--json",
  ];
  // The command line takes one calibration path, so the skipped files are left out.
  const manifest = screen.manifest.filter((row) => row.at(-1) !== "skip");
  const actual = await readDownload(page, "Labels (JSON)");
  const expected = runCommand("predict", { ...screen, manifest }, getArguments);
  const [actualValues, expectedValues] = [actual, expected].map((text) =>
    JSON.parse(text).windows.flatMap(({ probabilities }) => probabilities),
  );
  assert.equal(actualValues.length, expectedValues.length);
  assert.ok(actualValues.every((value, index) => Math.abs(value - expectedValues[index]) < 1e-3));
}

/** Returns a model file's header without its scores: training amplifies rounding, so the weights differ. */
function describeModel(bytes) {
  const { __metadata__, ...tensors } = JSON.parse(bytes.subarray(8, 8 + bytes.readUInt32LE(0)));
  const { validation_accuracy, evofa_rate, ...metadata } = JSON.parse(Object.values(__metadata__)[0]);
  return { metadata, shapes: Object.entries(tensors).map(([name, { shape }]) => [name, shape]) };
}

async function checkModel(page, screen) {
  const getPath = (directory) => join(directory, "model.safetensors");
  const expected = runCommand(
    "train",
    screen,
    (files, directory) => [...files, "--out", getPath(directory)],
    (_, directory) => readFileSync(getPath(directory)),
  );
  assert.deepEqual(describeModel(await readDownload(page, "Download the model")), describeModel(expected));
}

async function checkStudy(page, screen) {
  const expected = runCommand("study", screen, (files, directory) => [
    ...files,
    "--json",
    "--out",
    join(directory, "study"),
  ]);
  const listScores = (text) =>
    JSON.parse(text).groups.flatMap(({ people }) =>
      people.flatMap(({ results }) =>
        results.map(({ method, shots, accuracy }) => [method, shots, accuracy.toFixed(6)]),
      ),
    );
  assert.deepEqual(listScores(await readDownload(page, "report.json")), listScores(expected));
}

/** The check of each tab's result, by its test ID. */
export const CHECKS = { results: checkEvaluation, labels: checkLabels, training: checkModel, study: checkStudy };
