// What the owner does, and this tab's own history of it.
/** @import { Done, Step } from "./types.d.ts" */
import { send, withStorage } from "./connection.js";
import { counted } from "./dom.js";
import { answerOf, fact, factsOf, go, isInFile, isOpen, keyOf, library, set, state, toast } from "./state.js";

const HISTORY = `tagjax history v1 ${library.key}`, REMEMBERED = 200;

/** Takes a step, which `takeBack` can then withdraw. @param {Omit<Step, "id">} fields */
export function act(fields) {
  record(fields);
  set({ undone: [] });
}

/** @param {Omit<Step, "id">} fields @returns {Done} */
function record(fields) {
  const { place, cursor, held, reply } = state, about = describe(fields);
  /** @type {Done["restores"]} */
  const restores = factsOf({ ...fields, id: "" }).map(([key]) => [key, fact(key)]);
  const done = { step: send(fields), restores, about, run: reply?.run?.id, place, cursor, held: { ...held } };
  state.done = [...state.done.slice(1 - REMEMBERED), done];
  return done;
}

/**
 * Answers for some photos and their copies. With `if_open`, it overrules no answer, not even one that another
 * tab has just given. A yes to a tag that the file has already only says that it fits.
 * @param {string} kind @param {[id: number, tag: string][]} pairs
 */
export function answer(kind, pairs, if_open = false) {
  const all = pairs.flatMap(([id, tag]) =>
    groupOf(id).filter((x) => if_open ? isOpen(x, tag) : isInFile(x, tag) === isInFile(id, tag)).map((x) => ({
      x,
      tag,
    }))
  );
  if (kind === "yes" && all.every(({ x, tag }) => isInFile(x, tag))) kind = "keep";
  const changed = all.filter(({ x, tag }) => (answerOf(x, tag) || "open") !== kind);
  const fields = changed.filter(({ x, tag }) => kind !== "yes" || !isInFile(x, tag));
  if (fields.length) act({ kind, ids: fields.map(({ x }) => x), tags: fields.map(({ tag }) => tag), if_open });
}

/** @param {number} id */
export const groupOf = (id) => state.photos.get(id)?.group ?? [id];

/** @param {number[]} ids @param {boolean} isFinished */
export function finish(ids, isFinished) {
  const changed = ids.flatMap(groupOf).filter((id) => Boolean(fact(keyOf("finished", id))) !== isFinished);
  if (changed.length) act({ kind: isFinished ? "finish" : "reopen", ids: changed });
}

/** Withdraws this tab's last step, and shows where it was taken. */
export function takeBack() {
  const last = state.done.at(-1);
  if (!last) return toast("This tab has no step to take back.");
  if (last.run !== state.reply?.run?.id) return toast(`The files have changed since ${last.about}; undo that first.`);
  send({ kind: "take_back", refs: [last.step.id], restores: last.restores });
  state.undone.push(last);
  revisit(last, state.done.slice(0, -1));
  toast(`Took back ${last.about}.`);
}

/** Takes the step that was last withdrawn once more. */
export function redo() {
  const last = state.undone.pop();
  if (!last) return toast("This tab has no step to redo.");
  Object.assign(record(last.step), { place: last.place, cursor: last.cursor, held: last.held });
  revisit(last, state.done);
  toast(`Redid ${last.about}.`);
}

/** @param {Done} step @param {Done[]} done */
function revisit({ place, cursor, held, step: { tags = [] } }, done) {
  go(place, { done, cursor, revealed: undefined, held: { ...held }, line: tags[0] });
}

/** @param {Omit<Step, "id">} step */
function describe({ kind, ids = [], tags = [] }) {
  const [first, ...more] = new Set(ids), names = [...new Set(tags)].map((tag) => `“${tag}”`);
  const photos = more.length ? counted(more.length + 1, "photo") : state.photos.get(first)?.name;
  const pair = `${names.length > 2 ? counted(names.length, "tag") : names.join(" and ")} on ${photos}`;
  return {
    yes: `the yes to ${pair}`,
    no: `the no to ${pair}`,
    keep: `keeping ${pair}`,
    bulk: `accepting ${pair}`,
    open: `withdrawing the answer to ${pair}`,
    finish: `finishing ${photos}`,
    reopen: `reopening ${photos}`,
    new_tag: `starting ${names.length > 2 ? counted(names.length, "tag") : names.join(" and ")}`,
    delete_tag: `deleting ${names[0]}`,
    ignore: `ignoring ${names[0]}`,
    unignore: `no longer ignoring ${names[0]}`,
    merge: `merging ${names.join(" into ")}`,
    unmerge: `separating ${names[0]}`,
    distinct: `keeping ${names.join(" and ")} apart`,
    reconsider: `reconsidering ${names.join(" and ")}`,
  }[kind] ?? kind;
}

/** Carries the history over a reload of this tab. */
export function keepHistory() {
  Object.assign(state, withStorage(() => JSON.parse(sessionStorage[HISTORY])));
  withStorage(() => sessionStorage.removeItem(HISTORY)); // Or a duplicate of this tab would have it too.
  addEventListener("pagehide", () => {
    const [done, undone] = [state.done, state.undone].map((list) => list.map((each) => ({ ...each, held: {} })));
    withStorage(() => sessionStorage.setItem(HISTORY, JSON.stringify({ done, undone })));
  });
}
