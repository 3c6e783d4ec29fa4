// Times the JavaScript package in Node, and prints its report. Usage: node benches/node.js FILE MODEL OPTIONS_JSON
import { readFileSync } from "node:fs";
import { evaluate } from "../js/index.js";

const [path, model, options] = process.argv.slice(2);
const start = performance.now();
const report = await evaluate(
  { name: path, bytes: readFileSync(path) },
  { ...JSON.parse(options), model: readFileSync(model) },
);
console.log(JSON.stringify({ ...report, seconds: (performance.now() - start) / 1000 }));
