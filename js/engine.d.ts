// The functions of src/worker/package.rs. scripts/build-site puts engine.js beside this file.
import type { Contents, Report } from "./index.js";

export default function init(options: { module_or_path: URL | Uint8Array }): Promise<unknown>;
export function inspect(request: object): Contents;
export function evaluate(
  request: object,
  workerCount: number,
  engineUrl: string,
  onProgress: (fraction: number, stage: string) => void,
): Promise<Report>;
export function exportFiles(report: Report, keepsNames: boolean): [string, string][];
