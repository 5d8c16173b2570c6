// A card is one photo, or one group of copies. Also the grids of them, the cursor, and the selection.
/** @import { Card, Child, Keys } from "./types.d.ts" */
import { bar, button, counted, find, h, note, number } from "./dom.js";
import { answerOf, go, isFinished, isInFile, set, state, toast } from "./state.js";
import { act, answer, finish, groupOf } from "./steps.js";
import { longName, picker, tagNamed } from "./tags.js";

const SPARE_ROWS = 2; // Of cards that are drawn above and below the screen.
const GAP = 10; // Between cards, in pixels.

/** One of each group of copies among some photos, less any that have gone. @param {Iterable<number>} ids */
export function distinct(ids) {
  const seen = new Set();
  return [...ids].filter((id) => {
    const group = state.photos.get(id)?.group;
    return group && !seen.has(group) && seen.add(group);
  });
}

/** @param {Iterable<number>} ids @param {string} [tag] @returns {Card[]} */
export const cardsOf = (ids, tag) => distinct(ids).map((id) => ({ key: String(id), id, tag }));

/** @param {"thumbnail" | "full"} size @param {number} id */
export const source = (size, id) => `${size}/${id}?${state.photos.get(id)?.mark ?? ""}`;

/** @param {number} id @param {() => unknown} [onclick] */
export function thumbnail(id, onclick = () => openPhoto(id)) {
  const name = state.photos.get(id)?.name ?? "";
  const image = h("img", { loading: "lazy", src: source("thumbnail", id), alt: name, draggable: false });
  return h("div.frame", { key: id, title: name, onclick }, image);
}

/** @param {number[]} ids */
export const samples = (ids) => h("div.samples", {}, ids.map((id) => thumbnail(id)));

/** @param {number} id @param {string} [cursor] */
export const openPhoto = (id, cursor = state.cursor) => go({ ...state.place, photo: String(id) }, { cursor });

/** A file's name. If it must be cut, that is in the middle, since its end tells it from its neighbours.
 * @param {number} id */
function fileName(id) {
  const letters = [...state.photos.get(id)?.name.split("/").pop() ?? ""];
  return h("p.name", {}, h("span.clip", {}, letters.slice(0, -9).join("")), h("span", {}, letters.slice(-9).join("")));
}

/** How a pair stands: "yes", "no", "bulk", "removed", "file" or "". @param {number} id @param {string} tag */
export function standing(id, tag) {
  const kind = answerOf(id, tag);
  return kind === "keep" ? "yes" : kind !== "no" && isInFile(id, tag) ? "file" : kind;
}

/** What to say of a pair in place of its confidence. @param {number} id @param {string} tag */
export const remark = (id, tag) =>
  isInFile(id, tag) ? "In file" : { bulk: "In bulk", removed: "Removed" }[answerOf(id, tag)];

/** The two buttons. A click on the one that is pressed withdraws the answer.
 * @param {number} id @param {string} tag @param {string} label @param {() => void} before */
export const answerButtons = (id, tag, label, before) =>
  [["yes", "✓", "Yes"], ["no", "✕", "No"]].map(([kind, sign, word]) => {
    const isPressed = standing(id, tag) === kind;
    const props = { "data-kind": kind, title: word, "aria-label": `${word}: ${label}`, "aria-pressed": isPressed };
    return button(sign, () => (before(), answer(isPressed ? "open" : kind, [[id, tag]])), props);
  });

/** @param {Card} card @param {Card[]} all */
function drawCard(card, all) {
  const { key, id, tag, title, label, isBelow } = card,
    name = state.photos.get(id)?.name ?? "",
    copies = groupOf(id).length;
  const props = { key, "data-card": key, "aria-current": key === (state.cursor ?? all[0].key), "data-below": isBelow };
  const box = { type: "checkbox", checked: state.selected.has(id), "aria-label": `Select ${name}` };
  /** @param {MouseEvent} event */
  const onclick = (event) => select(card, event.shiftKey ? all : []);
  return h(
    "article.card",
    { ...props, "data-answer": tag ? standing(id, tag) : "" },
    thumbnail(id, () => state.selected.size ? select(card, []) : openPhoto(id, key)),
    h("label.select", {}, h("input", { ...box, onclick })),
    h(
      "div.badges",
      {},
      copies > 1 && h("b", {}, counted(copies, "photo")),
      isFinished(id) && h("b.done", {}, "Finished"),
    ),
    fileName(id),
    title && h("b.clip.title", { title }, title),
    tag && h(
      "footer",
      {},
      h("small.clip", { title: label }, (!title && remark(id, tag)) || label),
      answerButtons(id, tag, name, () => state.cursor = key),
    ),
  );
}

/** How many cards fit in a row, and the height of one. page.css has their sizes. */
export function fitting() {
  const main = /** @type {HTMLElement} */ (find("main")), style = getComputedStyle(main);
  /** @param {string} name */
  const size = (name) => parseFloat(style.getPropertyValue(name));
  const columns = Math.floor((main.clientWidth - 2 * size("--margin") + GAP) / (size("--card-width") + GAP));
  return { columns: Math.max(1, columns), height: size("--card-height") + GAP, room: main.clientHeight };
}

/** The first few of a list, until the button that comes with them is pressed.
 * @template T @param {string} name @param {T[]} items @param {number} few @returns {[T[], Child]} */
export function firstOf(name, items, few) {
  if (state.expanded.has(name) || items.length <= few) return [items, ""];
  const expand = () => set({ expanded: new Set([...state.expanded, name]) });
  return [items.slice(0, few), button(`${number(items.length - few)} more`, expand)];
}

/** Draws only the rows that are near the screen, or near a cursor that is yet to be scrolled to.
 * @param {string} name @param {Card[]} cards @param {Card[]} all All the view's cards. @param {Child} last */
export function grid(name, cards, all = cards, last = "") {
  const { columns, height } = fitting(), rows = Math.ceil((cards.length + Number(Boolean(last))) / columns);
  const at = state.cursor === state.revealed || nodeOf(state.cursor ?? "")
    ? -1
    : cards.findIndex(({ key }) => key === state.cursor);
  const top = at < 0 ? -(document.getElementById(name)?.getBoundingClientRect().top ?? 0) / height : at / columns;
  const count = Math.ceil(innerHeight / height) + 2 * SPARE_ROWS,
    first = Math.max(0, Math.min(Math.floor(top) - SPARE_ROWS, rows - count));
  const style = `--columns: ${columns}; height: ${Math.max(0, rows * height - GAP)}px; padding-top: ${
    first * height
  }px`;
  const near = cards.slice(first * columns, (first + count) * columns);
  return h("div.grid", { id: name, style }, near.map((card) => drawCard(card, all)), last);
}

// ---- The cursor.

/** @param {string} key */
export const nodeOf = (key) => find(`[data-card="${CSS.escape(key)}"]`);

/** Whether the middle of a card's photo is on the screen, with nothing over it. @param {Card} card */
export function isInSight({ key }) {
  const frame = nodeOf(key)?.firstElementChild, box = frame?.getBoundingClientRect();
  return Boolean(box && frame?.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)));
}

/** The keys that move the cursor and answer its card. They never answer a photo that is out of sight.
 * @param {Card[]} cards @returns {Keys} */
export function cardKeys(cards) {
  const at = cards.findIndex(({ key }) => key === (state.cursor ?? cards[0].key));
  const drawn = () => [...document.querySelectorAll("[data-card]")].map((x) => x.getAttribute("data-card"));
  /** @param {(card: Card) => unknown} use */
  const onCard = (use) => () => {
    if (at >= 0 && isInSight(cards[at])) return use(cards[at]);
    const keys = new Set(drawn());
    set({ cursor: cards.find((card) => keys.has(card.key) && isInSight(card))?.key ?? state.cursor });
  };
  /** @param {Card | undefined} card */
  const moveTo = (card) => card && set({ cursor: card.key });
  /** @param {number} by */
  const line = (by) =>
    onCard(({ key }) => {
      const from = nodeOf(key)?.getBoundingClientRect(),
        ahead = by > 0 ? cards.slice(at + 1) : cards.slice(0, at).reverse();
      const boxes = ahead.slice(0, 2 * fitting().columns).map((card) => ({
        card,
        box: nodeOf(card.key)?.getBoundingClientRect(),
      }));
      const beyond = boxes.filter(({ box }) => box?.y !== from?.y);
      moveTo((beyond.find(({ box }) => box?.x === from?.x) ?? beyond[0])?.card);
    });
  /** @param {string} kind */
  const answering = (kind) => () => {
    if (state.cursor?.startsWith("after ")) return;
    onCard(({ key, id, tag }) => {
      if (!tag) return toast("Choose a tag to give first, or open the photo with Space.");
      state.cursor = key;
      answer(kind, [[id, tag]]);
      // Past the end of its grid the cursor is on no card, so a key too many answers nothing.
      const isLast = !nodeOf(key)?.nextElementSibling;
      if (kind !== "open") set({ cursor: isLast ? `after ${key}` : cards[at + 1].key });
    })();
  };
  const last = cards.findIndex(({ key }) => `after ${key}` === state.cursor);
  return {
    a: answering("yes"),
    r: answering("no"),
    u: answering("open"),
    f: onCard(({ id }) => finish([id], !isFinished(id))),
    x: onCard((card) => select(card, [])),
    "shift+x": onCard((card) => select(card, cards)),
    "ctrl+a": () => set({ selected: new Set(cards.map(({ id }) => id)) }),
    escape: () => set({ selected: new Set() }),
    t: () => (find("#tag-selected") ?? find("#give"))?.focus(),
    " ": onCard(({ id, key }) => openPhoto(id, key)),
    arrowright: last < 0 ? onCard(() => moveTo(cards[at + 1])) : () => moveTo(cards[last + 1]),
    arrowleft: last < 0 ? onCard(() => moveTo(cards[at - 1])) : () => moveTo(cards[last]),
    arrowdown: line(1),
    arrowup: line(-1),
  };
}

// ---- Many photos at once.

/** Selects a card or lets it go. Given the view's `cards`, it also takes those back to the last selected one.
 * @param {Card} card @param {Card[]} cards */
function select({ id, key }, cards) {
  const selected = new Set(state.selected);
  const ends = [[...selected].at(-1) ?? id, id].map((end) => cards.findIndex((card) => card.id === end));
  if (cards.length) {
    cards.slice(Math.max(0, Math.min(...ends)), Math.max(...ends) + 1).forEach((x) => selected.add(x.id));
  } else if (!selected.delete(id)) selected.add(id);
  set({ selected, cursor: key });
}

/** What can be done with the selected photos. @param {Card[]} cards */
export function selectionBar(cards) {
  const ids = [...state.selected], count = counted(ids.flatMap(groupOf).length, "photo");
  /** @param {string[]} tags */
  function give(tags) {
    answer("yes", ids.flatMap((id) => tags.map((tag) => /** @type {[number, string]} */ ([id, tag]))));
    toast(`Gave ${tags.map((tag) => `“${longName(tag)}”`).join(" and ")} to ${count}.`);
  }
  return ids.length > 0 && h(
    "div.bar.selection",
    {},
    h("b", {}, count),
    picker("tag-selected", "Give them tags (T)", give),
    button("Select all", () => set({ selected: new Set(cards.map(({ id }) => id)) }), { title: "Ctrl+A" }),
    button("Finish", () => finish(ids, true), { title: "Suggest nothing more for these" }),
    button("Clear", () => set({ selected: new Set() }), { title: "Esc" }),
  );
}

/** Starts those of `tags` that are new. @param {string[]} tags */
export function start(tags) {
  const fresh = tags.filter((tag) => !tagNamed(tag));
  if (fresh.length) act({ kind: "new_tag", tags: fresh });
}

/** The tag that a grid's cards answer for. There is none while its field is being edited. */
export function tagToGive() {
  const { place } = state, tag = place.tag && tagNamed(place.tag)?.name;
  /** @param {string[]} tags */
  const choose = (tags) => (start(tags), go({ ...place, tag: tags[0] }, {}, "replaceState"));
  const onType = () => go({ ...place, tag: "" }, {}, "replaceState");
  const control = bar(
    h("label", { htmlFor: "give" }, "Tag to give"),
    picker("give", "None (T)", choose, { takesOne: true, value: tag, onType }),
    tag ? note(`Tick those that “${longName(tag)}” fits.`) : note("Or select many photos, and tag them at once."),
    tag && button("Teach it", () => go({ view: "tag", tag }), { id: "teach" }),
  );
  return { tag, control };
}
