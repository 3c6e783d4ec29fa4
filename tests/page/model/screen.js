// Reads what the page shows, without moving the focus, so that an observation commits no input.
import { readFileSync } from "node:fs";

/** Runs in the page, in one task, so that the settings and the result are those of one frame. */
function readDocument() {
  const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const getText = (selector) => document.querySelector(selector)?.textContent ?? "";
  const result = document.querySelector(["results", "labels", "training", "study"].map((id) => `[data-testid=${id}]`));
  const manifest = document.querySelector("[data-testid=manifest]");
  const readCell = (cell) => cell.querySelector(".stated")?.value ?? "";
  const readRow = (row) => [row.cells[0].textContent, ...[...row.cells].slice(1, 8).map(readCell)];
  return {
    resultId: result?.dataset.testid,
    state: result?.dataset.state,
    isReadingManifest: document.querySelector(".progress:nth-child(2):not([hidden])") !== null,
    isManifestRendered: manifest.hidden || manifest.querySelector("table") !== null,
    fields: Object.fromEntries(selectAll(".field [name]").map(({ name, value }) => [name, value])),
    methods: selectAll("fieldset :checked").map(({ value }) => value),
    manifest: selectAll("tbody tr", manifest).map(readRow),
    recording: /\S+\.csv/.exec(getText("[data-testid=recording] > .hint"))?.[0],
    sessionIndex: Number(document.querySelector("select[aria-label=Session]")?.value),
    scores: selectAll("[data-testid=results] tbody tr:not(.difference) td span").map(({ textContent }) => textContent),
    notice: getText("[data-testid=outdated]"),
  };
}

/** Returns the active tab's settings, manifest and result. */
export async function readScreen(page) {
  for (;;) {
    const screen = await page.evaluate(readDocument);
    if (screen.isManifestRendered) return screen;
    await page.getByTestId("manifest").evaluate((details) => Object.assign(details, { open: true }));
  }
}

/** Returns the content of the link `name`. */
export async function readDownload(page, name) {
  const link = page.getByRole("link", { name, exact: true });
  const [download] = await Promise.all([page.waitForEvent("download"), link.evaluate((link) => link.click())]);
  return readFileSync(await download.path());
}
