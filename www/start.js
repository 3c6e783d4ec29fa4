// The content security policy allows no inline script, so the page starts from this file.
/** @type {{ default: () => Promise<unknown> }} */
const app = await import(new URL("app.js", import.meta.url).href);
await app.default();

export {};
