// The user actions of the model-based test. Each returns a description, or nothing if it is not possible now.
import { uploadFiles } from "../support.js";

const TABS = ["Measure accuracy", "Label a recording", "Train a model", "Run a study"];
/** Texts to type into each field, of which the last is invalid or is refused by the job. */
const FIELD_TEXTS = {
  shots: ["1", "2", "3", "100"],
  episodes: ["3", "12", "0"],
  seed: ["0", "7", "41", "x"],
  "calibration-seconds": ["all", "10", "-1"],
  smooth: ["", "3", "0"],
  width: ["4", "6", "0"],
  "train-episodes": ["3", "12", "many"],
  "drop-bands": ["", "gamma", "beta,gamma", "kappa"],
  "drop-channels": ["", "Fp1", "Fp1,Fp2", "Xx9"],
  "axis-range": ["", "20,100", "90,10"],
};
const CELL_TEXTS = { Subject: ["1", "2", "Ann", ""], Session: ["1", "2", "x", ""], Order: ["1", "5", ""] };
const WRONG_FILES = [
  ["paper.pdf", "%PDF-1.7"],
  ["empty.csv", ""],
  ["junk.safetensors", "junk"],
  ["report.json", "{"],
];

/**
 * Returns the actions, each with its relative frequency.
 * `user` has the `page`, the data `files`, `pick` to choose an item at random, and `checkScreen`.
 */
export function createActions(user) {
  const { page, files, pick, checkScreen } = user;
  const expandSections = () =>
    page.locator("details.settings").evaluateAll((all) => all.map((details) => Object.assign(details, { open: true })));

  /** Clicks a random enabled button that matches `name`. A job may remove it first, by finishing. */
  const clickAny = async (name) => {
    await expandSections();
    const button = pick(await page.getByRole("button", { name, disabled: false }).elementHandles());
    const label = await button?.evaluate((button) => button.ariaLabel ?? button.textContent);
    const hasClicked = await button?.click({ timeout: 1000 }).then(
      () => true,
      () => false,
    );
    return hasClicked && label;
  };

  const typeText = async (input, text) => {
    await input.click();
    await page.keyboard.press("Control+A");
    for (const key of text ? [...text] : ["Backspace"]) {
      await page.keyboard.press(key);
      await checkScreen();
    }
    const lastKey = pick(["Enter", "Enter", "Tab", "End"]);
    await page.keyboard.press(lastKey);
    return `"${text}" ${lastKey}`;
  };

  const dropData = async () => {
    const isLabelling = await page.getByRole("button", { name: TABS[1], pressed: true }).count();
    const paths = isLabelling ? [pick(files)] : pick([[pick(files)], files.slice(0, 3), files.slice(1), files]);
    await uploadFiles(page, paths);
    return `drop ${paths.map((path) => path.split("/").at(-1))}`;
  };

  const dropWrongFile = async () => {
    const [name, text] = pick(WRONG_FILES);
    await uploadFiles(page, { name, mimeType: "application/octet-stream", buffer: Buffer.from(text) });
    return `drop ${name}`;
  };

  const editField = async () => {
    await expandSections();
    const names = await page.locator(".field input[name]:visible").evaluateAll((all) => all.map(({ name }) => name));
    const name = pick(names.filter((name) => name in FIELD_TEXTS));
    if (!name) return;
    // Invalid text is typed less often, since it blocks every result until the field is edited again.
    const text = pick([...FIELD_TEXTS[name], ...FIELD_TEXTS[name].slice(0, -1), ...FIELD_TEXTS[name].slice(0, -1)]);
    return `type ${name} ${await typeText(page.locator(`input[name=${name}]`).first(), text)}`;
  };

  const correctField = async () => {
    const input = page.locator("input[aria-invalid=true]:visible").first();
    const name = (await input.count()) > 0 && (await input.getAttribute("name"));
    return (
      name in FIELD_TEXTS &&
      `correct ${name} ${await typeText(page.locator(`input[name=${name}]`).first(), FIELD_TEXTS[name][0])}`
    );
  };

  const editManifest = async () => {
    await user.waitUntilOpened();
    const name = pick(await page.locator("[data-testid=manifest] tbody th").allTextContents());
    if (!name) return;
    const column = pick([...Object.keys(CELL_TEXTS), "Use", "Use"]);
    const cell = page.getByLabel(`${column} of ${name}`, { exact: true });
    if (column !== "Use") return `edit ${column} of ${name} ${await typeText(cell, pick(CELL_TEXTS[column]))}`;
    await cell.focus();
    return `use ${name} ${await cell.selectOption(pick(["", "", "train", "validate", "skip"]))}`;
  };

  const selectSession = async () => {
    await user.waitUntilIdle();
    const picker = page.getByLabel("Session", { exact: true });
    const index = pick([...(await picker.locator("option").all()).keys()]);
    return index > 0 && `select ${await picker.selectOption({ index })}`;
  };

  const reloadPage = async () => {
    await page.reload();
    await page.getByRole("button", { name: TABS[0] }).waitFor();
    return "reload";
  };

  return [
    [5, dropData],
    [2, dropWrongFile],
    [7, editField],
    [6, correctField],
    [4, editManifest],
    [1, selectSession],
    [4, () => clickAny(pick([TABS[0], ...TABS]))],
    [6, () => clickAny(/^(Cancel|Stop)$/)],
    [10, () => clickAny(/^(Train|Start over|Resume|Run the study|Run it again)$/)],
    [2, () => clickAny(/^(Restore its inputs|Calibrate on another session)$/)],
    [3, () => clickAny(/^Save (in this browser|its progress)$/)],
    [2, () => clickAny(/^(Open (Report|Study)|Delete (Report|Study|Model)|Undo)/)],
    [1, reloadPage],
  ];
}
