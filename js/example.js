import { evaluate, exportFiles } from "./index.js";

const [input, output, figure] = [
  document.querySelector("input"),
  document.querySelector("output"),
  document.querySelector("figure"),
];
if (!input || !output || !figure) throw new Error("This script belongs to example.html.");

input.addEventListener("change", async () => {
  // One run at a time, so that the chart always matches the selected files.
  input.disabled = true;
  figure.replaceChildren();
  try {
    const report = await evaluate([...(input.files ?? [])], {
      onProgress: (fraction, stage) => (output.value = `${Math.round(100 * fraction)}%: ${stage}`),
    });
    const files = await exportFiles(report);
    figure.innerHTML = files["accuracy.svg"] ?? files["accuracy-1.svg"];
    const { checks, warnings } = report.summary ?? report.sessions[0];
    output.value = ["Done.", ...checks.filter(({ flagged }) => flagged).map(({ text }) => text), ...warnings].join(" ");
  } catch (error) {
    output.value = String(error);
  }
  input.disabled = false;
});
