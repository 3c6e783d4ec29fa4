import type { InspectOutput, Method, Report, Representation, ShotUnit, Split } from "./report.js";

/** A file. Slashes in its name separate directories. A manifest among the inputs is applied to them. */
export type Input = File | { name: string; bytes: Uint8Array | ArrayBuffer };

export type {
  Findings,
  Inspection as Session,
  InspectOutput as Contents,
  ManifestRow,
  Method,
  Origin,
  Report,
  Score,
  Split,
} from "./report.js";

/** The command line's reading flags, in camel case. */
export interface Reading {
  scale?: "textbook" | "seed" | "other";
  windowSeconds?: number;
  columns?: "channel-major" | "band-major";
  /** The path components that identify the subject. */
  person?: ("folder" | "folder-2" | "folder-3" | "name" | `word-${number}` | "letters" | "number" | "path")[];
  dropClasses?: string[];
  /** Such as "positive=joy+amusement". */
  mergeClasses?: string[];
  dropChannels?: string[];
  dropBands?: string[];
  dropMissing?: boolean;
  feature?: string;
  rating?: string;
  threshold?: number;
  variable?: string;
  axes?: ("trials" | "windows" | "channels" | "bands" | "features" | "samples")[];
  labelColumn?: string;
  trialColumn?: string;
  channels?: string[];
  sampleRate?: number;
  labels?: string[];
  events?: string[];
  trialSeconds?: number;
  stepSeconds?: number;
  bands?: string[];
  representation?: Representation;
  notch?: number;
  reject?: number;
  smoothFeatures?: number;
  epochStart?: number;
  epochEnd?: number;
  pickChannels?: string[];
  /** Channel names, and "bads" for those that the files mark bad. */
  interpolate?: string[];
  /** ["average"], or channel names. */
  reference?: string[];
  /** In Hz: "8-30", "1-" (high-pass) or "0-30" (low-pass). */
  bandPass?: string;
  resample?: number;
}

/** The settings of `evofa evaluate`, with the same defaults. */
export interface Options extends Reading {
  methods?: Method[];
  /** Labelled windows or trials per class. */
  shots?: number[];
  unit?: ShotUnit;
  episodes?: number;
  split?: Split | "auto";
  iterations?: number;
  snapshots?: number;
  permutations?: number;
  target?: number;
  calibrationSeconds?: number;
  seed?: number;
  /** A .safetensors file from `evofa train`. */
  model?: Blob | Uint8Array | ArrayBuffer;
  /** The number of Web Workers, by default one per core. With 0, and in Node, the calling thread does the work. */
  workers?: number;
  /** `fraction` runs from 0 to 1, and `stage` describes the current step. */
  onProgress?: (fraction: number, stage: string) => void;
}

/** Shows how files are read. Bad input rejects with an Error that names the cause. */
export function inspect(inputs: Input | Iterable<Input>, options?: Reading): Promise<InspectOutput>;

/** Scores accuracy against the number of labelled windows per class, on the CPU. */
export function evaluate(inputs: Input | Iterable<Input>, options?: Options): Promise<Report>;

/** Returns the files of `evofa evaluate --out` by name. Subjects are numbered unless `keepNames` is set. */
export function exportFiles(report: Report, options?: { keepNames?: boolean }): Promise<Record<string, string>>;
