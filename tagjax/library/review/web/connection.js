// Talking to the server. A step waits in the browser's storage until the server has it on disk.
/** @import { Reply, Step } from "./types.d.ts" */
import { address, factsOf, library, query, receive, set, state, toast } from "./state.js";

const POLL_MS = 1000;
// Each step has a key of its own, so that two tabs never overwrite each other's. Version 1 named its images.
const PREFIXES = [1, 2].map((version) => `tagjax unsaved v${version} ${library.key} `);
const STOPPED = "The server has stopped. Run tagjax review again, and this page goes on.";

/** Calls the server. An error has the `cause` 400 if asking again would not help.
 * @param {string} path @param {unknown} [body] @param {AbortSignal} [signal] */
export async function api(path, body, signal) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, { signal, ...(body ? post : {}) }).catch(() => {
    throw new Error(STOPPED);
  });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response.json();
}

/** The result of something that uses the browser's storage, which may be full or turned off.
 * @template T @param {() => T} use */
export function withStorage(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}

export const unsaved = () => state.queue.filter(({ last }) => last === undefined);

/** Whether closing the tab would lose a step. */
export const isAtRisk = () => unsaved().some(({ step }) => !withStorage(() => localStorage[PREFIXES[1] + step.id]));

let stamp = 0;

/** Queues a step, and gives it an id that sorts by time. @param {Omit<Step, "id">} fields */
export function send(fields) {
  stamp = Math.max(Date.now(), stamp + 1);
  const step = { ...fields, id: `${stamp}-${crypto.randomUUID().slice(0, 8)}` };
  withStorage(() => localStorage.setItem(PREFIXES[1] + step.id, JSON.stringify(step)));
  state.queue.push({ step, facts: new Map(factsOf(step)) });
  flush();
  return step;
}

/** Queues the steps that other tabs have not sent, so that all reach the server in the order of their making. */
function adopt() {
  const queued = new Set(state.queue.map(({ step }) => step.id));
  for (const key of withStorage(() => Object.keys(localStorage)) ?? []) {
    const prefix = PREFIXES.find((each) => key.startsWith(each));
    /** @type {Step | undefined} */
    const step = prefix && !queued.has(key.slice(prefix.length)) && withStorage(() => JSON.parse(localStorage[key]));
    if (!step) continue;
    const later = state.queue.findIndex((each) => each.last === undefined && each.step.id > step.id);
    state.queue.splice(later < 0 ? state.queue.length : later, 0, { step, facts: new Map(factsOf(step)) });
  }
}

let sending = Promise.resolve();

/** Sends the unsaved steps one by one. It resolves once they are saved, or the server is found to be away. */
export const flush = () => sending = sending.then(sendAll);

async function sendAll() {
  for (adopt(); unsaved().length; adopt()) {
    const [queued] = unsaved();
    try {
      const { last, warnings } = await api("step", { ...queued.step, restores: undefined });
      queued.last = last;
      if (warnings.length) toast(warnings[0], true);
    } catch (error) {
      const { cause, message } = /** @type {Error} */ (error);
      if (cause !== 400) return set({ offline: message });
      state.queue = state.queue.filter((each) => each !== queued);
      toast(message, true);
    }
    for (const prefix of PREFIXES) withStorage(() => localStorage.removeItem(prefix + queued.step.id));
    set({ offline: "" });
    wake();
  }
}

let wake = () => {};
let reading = { place: "", request: new AbortController() }, near = "", wanted = "";

/** Says which photos' suggestions are needed, and asks at once if that or the place is new. @param {number[]} ids */
export function want(ids) {
  near = ids.join(" ");
  if (reading.place !== address(state.place)) reading.request.abort();
  if (wanted !== (wanted = `${address(state.place)} ${near}`)) wake();
}

/** Keeps the reply up to date. There is one request at a time, so replies cannot pass each other. */
export async function poll() {
  for (let answered = "";;) {
    const woken = new Promise((resolve) => wake = () => resolve(true));
    const place = address(state.place),
      asked = wanted,
      { signal } = (reading = { place, request: new AbortController() }).request;
    const has = { edition: state.reply?.edition, version: asked === answered ? state.reply?.version : "", near };
    // A step that was sent twice changes no version, and yet needs a reply to leave the queue.
    if (state.queue.length > unsaved().length) has.version = "";
    try {
      /** @type {Reply} */
      const reply = await api(`state?${place}&${query(has)}`, undefined, signal);
      if (reply.version) receive(reply, place);
      answered = asked;
      // On an earlier run's port, the page only hands over the steps that were left there.
      const isLeftOver = new URL(reply.address).port !== location.port;
      if (isLeftOver && await flush().then(() => !unsaved().length)) {
        return location.replace(reply.address + location.hash);
      }
      if (state.offline && !unsaved().length) set({ offline: "" });
    } catch (error) {
      if (!signal.aborted) set({ offline: /** @type {Error} */ (error).message });
    }
    flush();
    const isBehind = state.reply?.current === false && state.reply.status === "ranking" && !state.offline;
    const pause = new Promise((resolve) => setTimeout(resolve, isBehind ? 0 : POLL_MS));
    await (document.hidden && !state.queue.length ? woken : Promise.race([woken, pause]));
  }
}

/** Asks for the state at once. */
export const refresh = () => wake();
