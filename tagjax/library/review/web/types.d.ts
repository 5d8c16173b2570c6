// What the server sends (see views.py), and what the page keeps. Photos are given by their ids.

/** What is shown. It is the address's fragment, so a reload keeps it. */
export type Place = Partial<Record<"view" | "tag" | "album" | "words" | "like" | "show" | "photo", string>>;

/** One action of the owner's. docs/reference.md has the kinds. */
export interface Step {
  id: string;
  kind: string;
  ids?: number[];
  tags?: string[];
  refs?: string[];
  if_open?: boolean;
  /** For a `take_back`, the facts as they were before. */
  restores?: Fact[];
}

/** A key such as "answer 12 dog", and its value. */
export type Fact = [string, string];

/** A step that the reply on the screen may not know yet. `last` is set once it has been saved. */
export interface Queued {
  step: Step;
  facts: Map<string, string>;
  last?: number;
}

/** A step of this tab's, with what it takes to go back to the moment before it. */
export interface Done {
  step: Step;
  restores: Fact[];
  about: string;
  run?: string;
  place: Place;
  cursor?: string;
  held?: Record<string, unknown[] | undefined>;
}

export interface Photo {
  id: number;
  name: string;
  mark: string;
  /** It and its copies. */
  group: number[];
}

export interface Tag {
  name: string;
  files: number;
  yes: number;
  no: number;
  bulk: number;
  likely: number;
  ignored: boolean;
  /** It was started on the page, and no file has it. */
  started: boolean;
}

export interface Album {
  key: string;
  kind: string;
  title: string;
  count: number;
  finished: number;
  ids: number[];
}

export interface Proposal {
  reason: "spelling" | "abbreviation" | "typo" | "wordnet" | "synonym";
  tags: string[];
  ids: number[][];
}

export interface Reply {
  /** The page's own. It alone is sent if the `version` is current. */
  address: string;
  version: string;
  last: number;
  edition: string;
  listing?: [id: number, name: string, group: number, mark: string][];
  status: "reading" | "fitting" | "ranking" | "ready";
  problem: string;
  current: boolean;
  waiting: number;
  pending: number;
  run: { id: string; command: string } | null;
  tags: Tag[];
  merges: [from: string, into: string][];
  doubts: [id: number, tag: string, confidence: number][];
  finished: number[];
  answers: [id: number, tag: string, kind: string][];
  files: [id: number, tag: string][];
  suggestions: Record<number, [tag: string, confidence: number][] | undefined>;
  // One of these, for the view that was asked for.
  home?: {
    proposed: { name: string; ids: number[] }[];
    albums: Album[];
    proposals: number;
    rejected: number;
    astray: [lacking: number, stale: number];
  };
  albums?: Album[];
  album?: { title: string; ids: number[] } | null;
  tag?: { learns: boolean; questions: number[]; ranked: [id: number, confidence: number][] } | null;
  search?: { tagged: number[]; named: number[]; alike: number[]; near: string[]; note: string };
  vocabulary?: { proposals: Proposal[]; distinct: string[][]; unwritten: number };
  doubtful?: { rejected: number };
}

export interface Why {
  ids: number[];
  tags: string[];
  rank: number | null;
  position: [latitude: number, longitude: number] | null;
  fact: { name: string; inside: number[]; outside: number[] } | null;
}

/** What a change to the files would do, or has done. */
export interface Report {
  files: string[];
  lines: string[];
  problems: string[];
  tags?: [string, number][];
  digest?: string;
}

export interface Dialog {
  action: "keys" | "apply" | "undo" | "rename" | "remove" | "sync";
  stage?: "looking" | "asking" | "writing" | "done" | "failed";
  report?: Report;
  error?: string;
}

/** One photo, or one group of copies, on the screen. Its buttons answer for `tag`. */
export interface Card {
  key: string;
  id: number;
  tag?: string;
  title?: string;
  label?: string;
  isBelow?: boolean;
}

export type Child = Drawn | string | false | null | undefined | Child[];

/** An element that is to be on the page. */
export interface Drawn {
  name: string;
  // deno-lint-ignore no-explicit-any
  props: Record<string, any>;
  children: (Drawn | string)[];
}

export type Keys = Record<string, (() => unknown) | undefined>;

/** What a view shows of the state, and does with the keys. */
export interface Scene {
  body: Child;
  cards?: Card[];
  keys?: Keys;
}
