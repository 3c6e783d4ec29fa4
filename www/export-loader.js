// Loads the export module on first use.

/** @type {(request: unknown) => Promise<string | undefined>} */
export async function renderExport(request) {
  const module = await import(new URL("exports.js", import.meta.url).href);
  await module.default();
  return module.renderFile(request);
}
