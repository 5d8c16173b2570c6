// The page's one state. What it shows is the server's latest reply, with the queue of steps laid over it.
// A step leaves the queue only for a reply that knows it, so no reply, however late, can hide an answer.
/** @import { Dialog, Done, Fact, Photo, Place, Queued, Reply, Step, Why } from "./types.d.ts" */

export const library = document.documentElement.dataset;

export const state = {
  /** @type {Place} */ place: {},
  /** @type {Reply | undefined} */ reply: undefined,
  /** The `address` of the place that the reply is for. */ replyFor: "",
  /** @type {Map<string, string>} The reply's answers and so on, by their keys. */ facts: new Map(),
  /** @type {Map<number, Photo>} */ photos: new Map(),
  /** @type {Queued[]} */ queue: [],
  /** @type {Done[]} */ done: [],
  /** @type {Done[]} */ undone: [],
  /** Why steps cannot be saved, if so. */ offline: "",
  /** In percent. */ threshold: 50,
  /** @type {Dialog | undefined} */ dialog: undefined,
  /** @type {{ text: string, isWarning: boolean } | undefined} */ toast: undefined,
  /** @type {{ about: string, found?: Why }} */ why: { about: "" },
  ...freshView(),
};

/** The part of the state that lasts only while one view is shown. */
export function freshView() {
  return {
    /** @type {string | undefined} The key of the card that keys answer. By default it is the first. */
    cursor: undefined,
    /** @type {string | undefined} The cursor that was last scrolled to. */ revealed: undefined,
    /** @type {Record<string, unknown[] | undefined>} Lists that stay as they were first drawn. */ held: {},
    /** @type {Set<string>} The lists that are shown whole. */ expanded: new Set(),
    /** @type {Record<string, { text: string, choice?: number } | undefined>} */ typed: {},
    /** @type {Set<number>} */ selected: new Set(),
    /** @type {Set<number>} */ skipped: new Set(),
    /** In an open photo: the tag that keys answer, and whether it is shown pixel for pixel. */
    line: /** @type {string | undefined} */ (undefined),
    isZoomed: false,
  };
}

let draw = () => {}, isHeldBack = false;

/** @param {() => void} listener */
export const onChange = (listener) => draw = listener;

/** Changes the state, and draws it before any other key or click is looked at. @param {Partial<typeof state>} change */
export function set(change = {}) {
  Object.assign(state, change);
  if (!isHeldBack) draw();
}

/** Draws all the changes that an action makes together. @param {() => unknown} action */
export function together(action) {
  try {
    isHeldBack = true;
    action();
  } finally {
    isHeldBack = false;
    draw();
  }
}

// ---- Facts: single things that a step can change.

/** @param {string} kind @param {(string | number)[]} about */
export const keyOf = (kind, ...about) => [kind, ...about].join("\n").toLowerCase();

/** The latest word on something, or "". @param {string} key */
export const fact = (key) =>
  state.queue.findLast(({ facts }) => facts.has(key))?.facts.get(key) ?? state.facts.get(key) ?? "";

/** @param {number} id @param {string} tag */
export const answerOf = (id, tag) => fact(keyOf("answer", id, tag));
/** @param {number} id @param {string} tag */
export const isInFile = (id, tag) => state.facts.has(keyOf("file", id, tag));
/** @param {number} id @param {string} tag */
export const isOpen = (id, tag) => !answerOf(id, tag) && !isInFile(id, tag);
/** @param {number} id */
export const isFinished = (id) => Boolean(fact(keyOf("finished", id)));
/** How many of some photos are finished. It looks only at those that have ever been. @param {number[]} ids */
export function countFinished(ids) {
  const ever = new Set([
    ...state.reply?.finished ?? [],
    ...state.queue.flatMap(({ step }) => step.kind === "finish" ? step.ids ?? [] : []),
  ]);
  return ids.filter((id) => ever.has(id) && isFinished(id)).length;
}
/** @param {string} tag */
export const isIgnored = (tag) => Boolean(fact(keyOf("ignored", tag)));

/** What a step makes true. @param {Step} step @returns {Fact[]} */
export function factsOf({ kind, ids = [], tags = [], restores = [] }) {
  switch (kind) {
    case "take_back":
      return restores;
    case "finish":
    case "reopen":
      return ids.map((id) => [keyOf("finished", id), kind === "finish" ? kind : ""]);
    case "ignore":
    case "unignore":
      return tags.map((tag) => [keyOf("ignored", tag), kind === "ignore" ? kind : ""]);
    case "new_tag":
    case "delete_tag":
      return tags.map((tag) => [keyOf("tag", tag), kind]);
    case "merge":
    case "unmerge":
      return [[keyOf("merged", tags[0]), tags[1] ?? ""]];
    case "distinct":
    case "reconsider":
      return [[keyOf("pair", ...tags.toSorted()), kind]];
    default:
      return ids.map((id, at) => [keyOf("answer", id, tags[at]), kind === "open" ? "" : kind]);
  }
}

/** Takes in a reply, in place of the last one and of the steps that it knows.
 * @param {Reply} reply @param {string} replyFor */
export function receive(reply, replyFor) {
  const facts = new Map();
  for (const [id, tag, kind] of reply.answers) facts.set(keyOf("answer", id, tag), kind);
  for (const [id, tag] of reply.files) facts.set(keyOf("file", id, tag), tag);
  for (const id of reply.finished) facts.set(keyOf("finished", id), "finish");
  for (const [tag, into] of reply.merges) facts.set(keyOf("merged", tag), into);
  for (const { name, ignored } of reply.tags) if (ignored) facts.set(keyOf("ignored", name), "ignore");
  const queue = state.queue.filter(({ last = Infinity }) => last > reply.last);
  set({ reply, replyFor, facts, queue, photos: reply.listing ? photosOf(reply.listing) : state.photos });
}

/** @param {NonNullable<Reply["listing"]>} listing */
function photosOf(listing) {
  const groups = new Map();
  return new Map(listing.map(([id, name, number, mark]) => {
    const group = groups.get(number) ?? groups.set(number, []).get(number);
    group.push(id);
    return [id, { id, name, mark, group }];
  }));
}

// ---- Places.

/** @param {Record<string, string | undefined>} values */
export const query = (values) =>
  new URLSearchParams(Object.entries(values).flatMap(([name, x]) => x ? [[name, x]] : []).sort()).toString();

/** What a reply must be for. An open photo lies over its view, and shares its reply. @param {Place} place */
export const address = (place) => query({ ...place, photo: "" });

/** The place that the address bar names. @returns {Place} */
export const located = () => ({ view: "home", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

/** Shows a place. @param {Place} place @param {Partial<typeof state>} change */
export function go(place, change = {}, how = /** @type {"pushState" | "replaceState"} */ ("pushState")) {
  if (query(place) !== query(located())) history[how](null, "", `#${query(place)}`);
  const isSame = address({ ...place, tag: "" }) === address({ ...state.place, tag: "" });
  const stays = isSame && (place.view !== "tag" || place.tag === state.place.tag);
  set({ ...(stays ? { line: undefined, isZoomed: false } : freshView()), place, ...change });
}

/** A list as it was first drawn, so that nothing moves from under a key or the pointer.
 * @template T @param {string} name @param {T[]} list @returns {T[]} */
export function hold(name, list) {
  if (!state.held[name]?.length) state.held[name] = list;
  return /** @type {T[]} */ (state.held[name]);
}

/** As `hold`, with whatever is new in `list` at the end.
 * @template T @param {string} name @param {T[]} list @param {(item: T) => unknown} identify */
export function holdAndExtend(name, list, identify) {
  const all = [...hold(name, list), ...list];
  return state.held[name] = [...new Map(all.map((item) => [identify(item), item])).values()];
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text, isWarning = false) {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => set({ toast: undefined }), isWarning ? 12000 : 5000);
  set({ toast: { text, isWarning } });
}
