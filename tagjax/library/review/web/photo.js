// One photo, large, with its tags, its suggestions and their reasons. It lies over the view that it is from.
/** @import { Card, Keys, Why } from "./types.d.ts" */
import { answerButtons, remark, samples, source, standing } from "./cards.js";
import { api } from "./connection.js";
import { bar, button, counted, find, h, meter, note, number, percent } from "./dom.js";
import { answerOf, countFinished, go, hold, holdAndExtend, isFinished, isOpen, set, state } from "./state.js";
import { answer, finish, groupOf } from "./steps.js";
import { longName, picker, shortName } from "./tags.js";
import { THRESHOLD_KEYS } from "./threshold.js";

const AHEAD = 8; // The photos on either side whose suggestions are fetched beforehand.

/** The open photo's place among a view's cards, or -1. @param {Card[]} cards */
function placeAmong(cards) {
  const id = Number(state.place.photo), at = cards.findIndex((card) => card.id === id && card.key === state.cursor);
  return at < 0 ? cards.findIndex((card) => groupOf(id).includes(card.id)) : at;
}

/** The photos that may be shown next. @param {Card[]} cards */
export function neighbours(cards) {
  const at = placeAmong(cards), around = at < 0 ? [] : cards.slice(Math.max(0, at - AHEAD), at + AHEAD + 1);
  return [...new Set([Number(state.place.photo), ...around.map(({ id }) => id)].flatMap(groupOf))];
}

/** The tags that a photo lists: that of its card, its suggestions, and any that were answered.
 * @param {number} id @param {string | undefined} asked */
function linesOf(id, asked) {
  const suggested = state.reply?.suggestions[id];
  if (!suggested) return undefined;
  const queued = state.queue.flatMap(({ step }) => step.tags?.filter((_, at) => step.ids?.[at] === id) ?? []);
  const answered = [...state.reply?.answers.flatMap(([x, tag]) => x === id ? [tag] : []) ?? [], ...queued];
  const likely = hold(`suggested ${id}`, isFinished(id) ? [] : suggested);
  const tags = [...asked ? [asked] : [], ...likely.map(([tag]) => tag), ...answered.filter((tag) => answerOf(id, tag))];
  return {
    tags: holdAndExtend(`lines ${id}`, tags, (tag) => tag.toLowerCase()),
    likely: new Map([...likely, ...suggested]),
  };
}

/** @param {Card[]} cards The view's. */
export function photo(cards) {
  const id = Number(state.place.photo), at = placeAmong(cards), group = groupOf(id);
  const lines = linesOf(id, cards[at]?.tag), tags = lines?.tags ?? [];
  const line = state.line ?? tags.find((tag) => tag === cards[at]?.tag || isOpen(id, tag)) ?? "";
  const given = state.reply?.files.flatMap(([x, tag]) => x === id ? [tag] : []) ?? [];

  const close = () => go({ ...state.place, photo: "" });
  /** @param {number} by */
  function turn(by) {
    const card = at < 0 ? undefined : cards[at + by];
    if (card) go({ ...state.place, photo: String(card.id) }, { cursor: card.key }, "replaceState");
    return card;
  }
  const next = () => lines && (finish([id], true), turn(1) ?? close());
  /** @param {string} kind */
  const answering = (kind) => () => {
    if (!tags.includes(line) || !find(".line[aria-current=true]")) return;
    answer(kind, [[id, line]]);
    set({ line: kind === "open" ? line : tags[tags.indexOf(line) + 1] ?? "" });
  };
  /** @param {string} kind @param {string[]} some */
  const answerAll = (kind, some, ifOpen = true) => answer(kind, some.map((tag) => [id, tag]), ifOpen);
  /** @param {number} by */
  const move = (by) => set({ line: (line ? tags[tags.indexOf(line) + by] : tags.at(by > 0 ? 0 : -1)) ?? line });
  /** @param {string} tag */
  const passes = (tag) => percent(lines?.likely.get(tag) ?? -1) >= state.threshold;
  const sure = tags.filter((tag) => passes(tag) && isOpen(id, tag)), accept = () => answerAll("yes", sure);
  /** @type {Keys} */
  const keys = {
    a: answering("yes"),
    r: answering("no"),
    u: answering("open"),
    "shift+a": () => answerAll("yes", tags),
    "shift+r": () => answerAll("no", tags),
    arrowdown: () => move(1),
    arrowup: () => move(-1),
    arrowright: () => turn(1),
    arrowleft: () => turn(-1),
    enter: next,
    "shift+enter": accept,
    ...THRESHOLD_KEYS,
    f: () => finish([id], !isFinished(id)),
    t: () => find("#add-tag")?.focus(),
    " ": close,
    escape: close,
  };

  /** @param {string} tag */
  function drawLine(tag) {
    const confidence = lines?.likely.get(tag), choose = () => set({ line: tag });
    return h(
      "div.line",
      { key: tag, "data-answer": standing(id, tag), "aria-current": tag === line, "data-below": !passes(tag) },
      button(h("b.clip", {}, shortName(tag)), choose, { title: `${longName(tag)}: why?`, "aria-label": `Why: ${tag}` }),
      h("small", {}, remark(id, tag) ?? (confidence === undefined ? "" : `${percent(confidence)}%`)),
      answerButtons(id, tag, tag, () => state.line = tag),
    );
  }
  const done = countFinished(cards.map((card) => card.id));
  const similar = () => go({ view: "search", like: String(id), tag: cards[at]?.tag ?? state.place.tag });
  const panel = h(
    "div.panel",
    {},
    h("h3", {}, "In the file"),
    h("div.chips", {}, given.length ? given.map((tag) => h("span.chip", {}, longName(tag))) : note(lines && "No tags")),
    h("h3", {}, "Does it fit?"),
    h("div.lines", {}, tags.length ? tags.map(drawLine) : note(lines ? "Nothing is suggested." : "Loading…")),
    tags.some(passes) &&
      button(`✓ Yes to all from ${state.threshold}%`, accept, { title: "Shift+Enter", disabled: !sure.length }),
    picker("add-tag", "Add tags (T)", (added) => answerAll("yes", added, false)),
    line && drawWhy(id, line),
    group.length > 1 && [h("h3", {}, `Answers cover these ${number(group.length)} photos`), samples(group)],
    button("Find similar photos", similar, { id: "similar" }),
  );
  const footer = h(
    "div.bar.turns",
    {},
    button("←", () => turn(-1), { disabled: at <= 0, "aria-label": "Previous photo", "data-repeats": "" }),
    button("→", () => turn(1), {
      disabled: at < 0 || at + 1 === cards.length,
      "aria-label": "Next photo",
      "data-repeats": "",
    }),
    h(
      "span.progress",
      {},
      at >= 0 && [
        meter(cards.length, { yes: done }),
        h("span.clip", { id: "position" }, `${number(at + 1)} of ${number(cards.length)} · ${number(done)} finished`),
      ],
    ),
    isFinished(id) && button("Reopen", () => finish([id], false), { title: "F" }),
    button(isFinished(id) ? "Next" : "Finish", next, { id: "finish", className: "primary", title: "Enter" }),
  );
  const body = h(
    "section.photo",
    { role: "dialog", "aria-label": "Photo" },
    viewer(id, close, cards[at + 1]?.id),
    panel,
    footer,
  );
  return { body, keys };
}

/** The image, over its thumbnail until it has loaded. A click shows it pixel for pixel, around that point.
 * @param {number} id @param {() => void} close @param {number | undefined} next */
function viewer(id, close, next) {
  const name = state.photos.get(id)?.name ?? "";
  /** @param {MouseEvent & { currentTarget: HTMLElement }} event */
  function onclick({ currentTarget: stage, clientX, clientY }) {
    const { x, y, width, height } = stage.getBoundingClientRect();
    set({ isZoomed: !state.isZoomed });
    const across = (clientX - x) / width * stage.scrollWidth, down = (clientY - y) / height * stage.scrollHeight;
    stage.scrollTo(across - width / 2, down - height / 2);
  }
  /** @param {{ target: HTMLElement }} event */
  const onload = ({ target }) => target.dataset.loaded = "";
  return h(
    "div.viewer",
    {},
    bar(
      h("span.path", {}, name),
      isFinished(id) && h("b.done", {}, "Finished"),
      button("Close", close, { title: "Esc" }),
    ),
    h(
      "div.stage",
      { "data-zoomed": state.isZoomed, onclick },
      h("img.preview", { key: id, src: source("thumbnail", id), alt: "" }),
      h("img.full", { key: id, src: source("full", id), alt: name, draggable: false, onload }),
      next !== undefined && h("img.full", { key: next, src: source("full", next), alt: "", hidden: true, onload }),
    ),
  );
}

let isAsking = false;

/** The reasons for a tag on a photo, once they have come. @param {number} id @param {string} tag */
function reasons(id, tag) {
  const about = `${id}?${new URLSearchParams({ tag })}`;
  if (state.why.about === about) return state.why.found;
  if (isAsking || state.offline) return;
  isAsking = true;
  api(`why/${about}`).catch(() => undefined).then((/** @type {Why | undefined} */ found) => {
    isAsking = false;
    set({ why: { about, found } });
  });
}

/** @param {number} id @param {string} tag */
function drawWhy(id, tag) {
  const found = reasons(id, tag), title = h("h3", {}, `Why “${shortName(tag)}”?`);
  if (!found) return h("div", { id: "why" }, title);
  const { ids, tags, rank, fact, position } = found, all = state.photos.size;
  const lines = [
    position && note(`Its GPS position: ${position.map((degrees) => degrees.toFixed(3)).join(", ")}.`),
    fact && note(
      `Its ${fact.name}: ${number(fact.inside[0])} of the ${counted(fact.inside[1], "tagged photo")} that share it`,
      ` have this tag, and ${number(fact.outside[0])} of the other ${number(fact.outside[1])}.`,
    ),
    rank !== null && (rank <= all / 4 || !ids.length) &&
    note(`The name: this photo is number ${number(rank)} of ${number(all)} in how well it matches the words.`),
    tags.length > 0 && note(`Its other tags: it often comes with ${tags.map((x) => `“${shortName(x)}”`).join(", ")}.`),
    ids.length > 0 && [note("Similar photos have it:"), samples(ids)],
  ].filter(Boolean);
  return h("div", { id: "why" }, title, lines.length ? lines : note("Nothing speaks for it yet."));
}
