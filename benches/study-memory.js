// Runs the first units of a study in the built page, and prints the tab's peak memory (Linux only).
// Usage: node benches/study-memory.js FILE...
import { getPeakMegabytes, launchBrowser, serveSite } from "../tests/page/browser.js";

const [site, browser] = await Promise.all([serveSite("release"), launchBrowser({ webgpu: false })]);
const page = await browser.newPage();
await page.goto(`${site.url}?device=cpu&protocol=inter&width=8&train-episodes=5&episodes=5&shots=5`);
await page.getByRole("button", { name: "Run a study" }).click();
await page.locator("input[type=file]").setInputFiles(process.argv.slice(2));
await page.getByRole("button", { name: "Run the study" }).click({ timeout: 600_000 });
for (const unit of [1, 2, 3]) {
  await page.getByText(`${unit} finished unit`).waitFor({ timeout: 600_000 });
  console.log(`after unit ${unit}: ${Math.round(await getPeakMegabytes(browser))} MB`);
}
await browser.close();
site.stop();
