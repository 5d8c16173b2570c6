// Finding photos by tag, file name, words or example. Also the doubtful tags.
/** @import { Child, Reply, Scene } from "../types.d.ts" */
import { cardsOf, distinct, firstOf, fitting, grid, tagToGive } from "../cards.js";
import { changeFiles } from "../dialogs.js";
import { button, counted, find, h, heading, note, number, percent } from "../dom.js";
import { go, hold, holdAndExtend, set, state } from "../state.js";
import { groupOf } from "../steps.js";
import { longName, shortName } from "../tags.js";

const FIRST_RESULTS = 5;

/** @param {Reply | undefined} reply @returns {Scene} */
export function search(reply) {
  const { words = "", like } = state.place, { tag, control } = tagToGive();
  /** @param {string} text */
  const show = (text) => go({ view: "search", words: text.trim(), tag });
  const field = h("input", {
    id: "words",
    type: "search",
    value: state.typed.words?.text ?? words,
    placeholder: "A tag, some words or a file name",
    "aria-label": "Search for",
    oninput: (/** @type {{ target: HTMLInputElement }} */ { target }) => state.typed.words = { text: target.value },
  });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    find("#words")?.blur();
    show(state.typed.words?.text ?? words);
  }
  /** @param {Child} [more] */
  const form = (more) => h("form.heading", { onsubmit }, field, h("button", {}, "Search"), more);
  if (!reply?.search) return { body: [form(), control] };

  // A photo that is ticked stays where it is, though it now has the tag.
  const [found] = hold("found", [reply.search]),
    isEmpty = !(found.tagged.length + found.named.length + found.alike.length);
  const parts = /** @type {const} */ (["tagged", "named", "alike"]).map((name) => ({ name, ids: found[name] }));
  const titles = {
    tagged: `With the tag “${longName(words)}”`,
    named: words ? "Matching by file or folder name" : "All photos",
    alike: like ? `Most like ${state.photos.get(Number(like))?.name}` : "Only alike in looks, the closest first",
  };
  // Nothing can be found for a tag that has just been started, so its examples are chosen among all photos.
  const offersAll = isEmpty && Boolean(tag) && words === tag;
  if (offersAll) parts[1].ids = [...state.photos.keys()], titles.named = "All photos";
  const listed = parts.filter(({ ids }) => ids.length), unique = new Set(distinct(listed.flatMap(({ ids }) => ids)));
  // All but the last group start short, so that each is within reach.
  const groups = listed.map(({ name, ids }, at) => {
    const every = ids.filter((id) => unique.has(id)), few = Math.max(fitting().columns - 1, FIRST_RESULTS);
    const [first, more] = firstOf(name, every, at + 1 < listed.length ? few : Infinity);
    return { name, count: ids.length, every, some: cardsOf(first, tag), more };
  });
  const cards = groups.flatMap(({ some }) => some);
  const sections = groups.map(({ name, count, every, some, more }) => {
    const title = h("h3", {}, titles[name], h("small", {}, ` ${counted(count, "photo")}`));
    const selectAll = button("Select all", () => set({ selected: new Set(every) }));
    return h("section", { key: name }, heading(title, selectAll), grid(name, some, cards, more));
  });
  const hints = found.near.map((near) => button(longName(near), () => show(near), { className: "link" }));
  const isOutOfDate = found !== reply.search && JSON.stringify(found) !== JSON.stringify(reply.search);
  const update = button("Update", () => set({ held: {} }), { id: "update", "data-unseen": !isOutOfDate });
  const problem = !offersAll && (found.note || (isEmpty && "Nothing was found."));
  return {
    body: [form(update), control, note(problem, hints.length > 0 && [" Did you mean", hints, "?"]), sections],
    cards,
  };
}

/** @param {Reply | undefined} reply @returns {Scene} */
export function doubtful(reply) {
  if (!reply?.doubtful) return { body: "" };
  const { doubts, doubtful: { rejected } } = reply;
  const fresh = doubts.map(([id, tag, confidence]) => ({
    key: `${groupOf(id)[0]} ${tag}`,
    id,
    tag,
    title: shortName(tag),
    label: `${percent(confidence)}%`,
  }));
  // One that was answered here stays in its place. One that has left the files goes.
  const cards = holdAndExtend("doubts", fresh, ({ key }) => key)
    .filter(({ id, tag }) => distinct([id]).length && reply.files.some((x) => x[0] === id && x[1] === tag));
  const remove = button(`Remove ${number(rejected)} rejected from the files`, () => changeFiles("remove"), {
    id: "remove",
    className: "primary",
  });
  const about = cards.length
    ? "Your files have these tags, and they probably do not fit. Each shows the chance that it does."
    : "No tag in your files looks out of place.";
  const top = heading(h("h2", {}, "Doubtful tags"), h("span.progress"), rejected > 0 && remove);
  return { body: [top, note(about), grid("doubts", cards)], cards };
}
