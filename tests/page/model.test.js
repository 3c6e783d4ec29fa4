// Takes random user actions, and checks after each that a result shown as done is the command line's.
// EVOFA_ACTIONS and EVOFA_SEED set the length and the seed of the sequence.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createActions } from "./model/actions.js";
import { CHECKS } from "./model/oracle.js";
import { readScreen } from "./model/screen.js";
import { cpuBrowser, createRandom, openPage, writeSession } from "./support.js";

const ACTION_COUNT = Number(process.env.EVOFA_ACTIONS ?? 80);
const SEED = Number(process.env.EVOFA_SEED ?? 1);
const QUERY = "?methods=calibrated,nearest-mean&episodes=3&shots=1&permutations=0&train-episodes=3&width=4";
const COLUMNS = ["subject", "session", "run", "class", "order", "sample_rate", "use"];

/** Delays each job, so that the next action can find it running, and reports its inputs. */
function interceptJobs() {
  const { postMessage } = Worker.prototype;
  Worker.prototype.postMessage = function (message) {
    if (!message?.Ok?.kind) return postMessage.call(this, message);
    const { source, edits, kind } = message.Ok;
    const settings = kind.Evaluate ?? kind.Train?.Study?.settings.settings;
    if (settings)
      globalThis.recordJob(
        source.Files[0].map(({ name }) => name),
        edits,
        [settings.seed, settings.episodes],
      );
    setTimeout(() => postMessage.call(this, message), 120);
  };
}

test(`${ACTION_COUNT} random actions never show a result under other settings`, async (t) => {
  const [page, nextRandom] = [await openPage(t, QUERY, cpuBrowser, interceptJobs), createRandom(SEED)];
  const pick = (items) => items[Math.floor(nextRandom() * items.length)];
  const files = [1, 2, 3, 4].map((subject) => writeSession(`sub-${subject}.csv`, "abbaab", 5 + subject));
  const [log, counts, jobs] = [[], {}, []];
  const addCount = (name) => Object.assign(counts, { [name]: (counts[name] ?? 0) + 1 });
  page.on("dialog", (dialog) => dialog.accept());

  await page.exposeFunction("recordJob", (paths, edits, settings) => {
    const getText = (path, column) => edits.find((edit) => edit.path === path && edit.column === column)?.text ?? "";
    jobs.unshift({
      settings,
      manifest: paths.map((path) => [path, ...COLUMNS.map((column) => getText(path, column))]),
    });
  });

  /** A reopened report has no files on screen, so it is checked with those of the earlier jobs. */
  const checkReopened = async (screen) => {
    const errors = [];
    for (const { manifest } of jobs.filter(
      ({ settings }) => `${settings}` === `${screen.fields.seed},${screen.fields.episodes}`,
    )) {
      try {
        await CHECKS[screen.resultId](page, { ...screen, manifest });
        return addCount("reopened");
      } catch (error) {
        errors.push(`${manifest}: ${error.message}`);
      }
    }
    assert.fail(`no earlier job gives the reopened report: ${JSON.stringify(screen)}\n${errors.join("\n")}`);
  };

  const checkScreen = async () => {
    assert.deepEqual(page.errors, []);
    const screen = await readScreen(page);
    if (screen.state === "outdated") assert.match(screen.notice, /Out of date/);
    addCount(`${screen.resultId} ${screen.state}`);
    if (screen.state !== "done" || screen.isReadingManifest) return;
    await (screen.manifest.length > 0 ? CHECKS[screen.resultId](page, screen) : checkReopened(screen));
  };
  const waitUntilGone = (selector) => page.waitForFunction((selector) => !document.querySelector(selector), selector);
  const waitUntilIdle = () => waitUntilGone(".progress:not([hidden])");
  const waitUntilOpened = () => waitUntilGone(".progress:first-child:not([hidden])");
  const weighted = createActions({ page, files, pick, checkScreen, waitUntilIdle, waitUntilOpened });
  const actions = weighted.flatMap(([weight, action]) => Array(weight).fill(action));

  await page.getByRole("button", { name: "Choose a folder" }).waitFor();
  try {
    while (log.length < ACTION_COUNT) {
      const description = await pick(actions)();
      if (!description) continue;
      log.push(description);
      addCount(description.split(" ")[0]);
      await checkScreen();
      if (nextRandom() < 0.6) await waitUntilIdle().then(checkScreen);
    }
  } catch (cause) {
    throw new Error(`seed ${SEED} failed at action ${log.length}:\n${log.slice(-25).join("\n")}`, { cause });
  }
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts["results done"] > 0 && counts["results outdated"] > 0);
});
