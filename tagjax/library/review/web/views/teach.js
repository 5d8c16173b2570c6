// One tag at a time: a screenful of questions, and below it the rest, which each answer re-ranks.
/** @import { Card, Reply, Scene, Tag } from "../types.d.ts" */
import { cardsOf, distinct, fitting, grid, isInSight, start } from "../cards.js";
import { button, counted, find, h, heading, meter, note, number, percent } from "../dom.js";
import { answerOf, go, hold, holdAndExtend, isFinished, isIgnored, isOpen, set, state, toast } from "../state.js";
import { act, answer, groupOf } from "../steps.js";
import { allTags, longName, picker, shortName, tagNamed } from "../tags.js";
import { setThreshold, THRESHOLD_KEYS } from "../threshold.js";

const ENOUGH_ANSWERS = 50, EXAMPLES = 3, SCREENFUL = 12, LISTED_TAGS = 300, ROOM_FOR_BARS = 170;

function screenful() {
  const { columns, height, room } = fitting(), rows = Math.max(1, Math.floor((room - ROOM_FOR_BARS) / height));
  return columns * Math.min(rows, Math.ceil(SCREENFUL / columns));
}

/** @param {Pick<Tag, "yes" | "no">} tag */
const progress = ({ yes, no }) => meter(Math.max(yes + no, ENOUGH_ANSWERS), { yes, no });

/** A tag's place in the list, which stays put while its counts change. @type {Map<string, number>} */
const order = new Map();

function listedTags() {
  const tags = allTags().filter(({ name }) => !isIgnored(name) || name === state.place.tag);
  for (const { name } of tags.toSorted((a, b) => b.likely - a.likely || b.files - a.files)) {
    if (!order.has(name)) order.set(name, order.size);
  }
  return tags.sort((a, b) => (order.get(a.name) ?? 0) - (order.get(b.name) ?? 0));
}

/** @param {string[]} tags */
export function teachTags(tags) {
  start(tags);
  go({ view: "tag", tag: tags[0] });
}

/** @param {number} by */
export function stepTag(by) {
  const tags = listedTags(), next = tags[tags.findIndex(({ name }) => name === state.place.tag) + by];
  if (next) teachTags([next.name]);
}

export function sidebar() {
  const shown = listedTags().filter(({ name }, at) => at < LISTED_TAGS || name === state.place.tag).map((tag) => {
    const parts = [h("span.clip", {}, shortName(tag.name)), h("small", {}, tag.likely > 0 && `+${number(tag.likely)}`)];
    const props = { key: tag.name, title: tag.name, "aria-current": tag.name === state.place.tag };
    return button([parts, tag.yes + tag.no > 0 && progress(tag)], () => teachTags([tag.name]), props);
  });
  return h("aside", {}, picker("find-tag", "Find or start a tag (/)", teachTags), h("div", { id: "tag-list" }, shown));
}

/** The tag that the address should name: the first if it names none, or what its tag was merged into. */
export const tagInPlace = () => (state.place.tag ? tagNamed(state.place.tag) : listedTags()[0])?.name;

/** @param {Reply | undefined} reply @returns {Scene} */
export function teach(reply) {
  const name = state.place.tag, tag = name ? tagNamed(name) : undefined;
  if (!name || !tag) {
    const advice =
      `Name it, point at ${EXAMPLES} photos that it fits, and answer a few screenfuls. The rest are then found for you.`;
    const title = name ? `“${longName(name)}” is not a tag` : "Start a tag";
    return {
      body: reply &&
        h(
          "div.welcome",
          {},
          h("h2", {}, title),
          note(advice),
          picker("first-tag", "Such as dog, or Places|Paris", teachTags),
        ),
    };
  }
  const queued = state.queue.flatMap(({ step }) => step.ids?.filter((_, at) => step.tags?.[at] === name) ?? []);
  const answered = [...new Set([...reply?.answers.flatMap(([id, x]) => x === name ? [id] : []) ?? [], ...queued])];
  const [yes, no, bulk] = ["yes", "no", "bulk"].map((kind) =>
    answered.filter((id) => answerOf(id, name) === kind).length
  );
  const top = drawHeading(reply ? { ...tag, yes, no, bulk } : tag);
  if (!reply?.tag) return { body: top };
  if (state.place.show === "answers") {
    const inFiles = reply.files.flatMap(([id, x]) => x === name ? [id] : []);
    const cards = cardsOf(holdAndExtend("answers", [...answered.reverse(), ...inFiles], (id) => id), name);
    const about = cards.length
      ? "Your answers, the latest first, and then the photos that have this tag."
      : "No answers yet.";
    return { body: [top, note(about), grid("answers", cards)], cards };
  }
  const scene = questions(name, reply.tag, !tag.likely && tag.files + yes < EXAMPLES);
  return { ...scene, body: [top, scene.body] };
}

/** @param {Tag} tag */
function drawHeading(tag) {
  const { name, yes, no, bulk, files } = tag, showsAnswers = state.place.show === "answers";
  function ignore() {
    act({ kind: isIgnored(name) ? "unignore" : "ignore", tags: [name] });
    if (isIgnored(name)) {
      toast(`“${name}” is no longer suggested, or accepted in bulk. Your own yeses are still written.`);
    }
  }
  const counts = `${number(yes)} yes · ${number(no)} no${bulk ? ` · ${number(bulk)} in bulk` : ""} · in ${
    counted(files, "file")
  }`;
  return heading(
    h("h2", {}, longName(name)),
    h(
      "span.progress",
      { id: "progress", title: `About ${ENOUGH_ANSWERS} answers teach a tag well.` },
      progress(tag),
      counts,
    ),
    h(
      "div.bar.actions",
      {},
      button(showsAnswers ? "Questions" : "Answers", () => go({ ...state.place, show: showsAnswers ? "" : "answers" })),
      button("Find examples", () => go({ view: "search", tag: name, words: name })),
      button(isIgnored(name) ? "Stop ignoring" : "Ignore", ignore, {
        title: "Never suggest this tag. It stays in your files.",
      }),
      tag.started && button("Delete", () => deleteTag(name), { title: "Forget this tag and its answers" }),
    ),
  );
}

/** @param {string} name */
export function deleteTag(name) {
  act({ kind: "delete_tag", tags: [name] });
  if (state.place.view === "tag") go({ view: "tag" });
  toast(`Deleted “${name}” and its answers. Z takes that back.`);
}

/** @param {string} name @param {NonNullable<Reply["tag"]>} found @param {boolean} needsExamples @returns {Scene} */
function questions(name, found, needsExamples) {
  const { learns } = found, confidences = new Map(found.ranked);
  /** @param {number} id */
  const isAskable = (id) => isOpen(id, name) && !isFinished(id);
  /** @param {number} id */
  const passes = (id) => confidences.has(id) && (!learns || percent(confidences.get(id) ?? 0) >= state.threshold);
  /** @param {Card} card */
  const labelled = (card) => {
    const confidence = confidences.get(card.id);
    return { ...card, label: confidence === undefined ? "" : `${percent(confidence)}%` };
  };

  // After a reload, the photo of a step that was taken back leads the screenful.
  const open = found.questions.filter(isAskable), first = state.cursor ? [Number(state.cursor)] : [];
  const fresh = [...first, ...open.filter((id) => !state.skipped.has(id)), ...open];
  const asked = distinct(hold("questions", state.held.questions?.length ? [] : distinct(fresh).slice(0, screenful())));
  const ranked = distinct([...asked, ...found.ranked.map(([id]) => id).filter(isAskable)]).slice(asked.length);
  const isInUse = find("main")?.scrollTop || find("#rest:hover") || state.held.rest?.includes(Number(state.cursor));
  if (!isInUse) state.held.rest = ranked;
  const rest = distinct(hold("rest", ranked));
  const above = cardsOf(asked, name).map(labelled);
  const below = cardsOf(rest, name).map((card) => ({ ...labelled(card), isBelow: !passes(card.id) }));
  const cards = [...above, ...below],
    offered = isIgnored(name) ? [] : [...asked, ...rest].filter((id) => isAskable(id) && passes(id));

  /** @param {string} kind */
  const others = (kind) => answer(kind, above.filter(isInSight).map(({ id }) => [id, name]), true);
  function next() {
    find("main")?.scrollTo(0, 0);
    set({ skipped: new Set([...state.skipped, ...asked]), held: {}, cursor: undefined });
  }
  const count = offered.flatMap(groupOf).filter(isAskable).length;
  function accept() {
    answer("bulk", offered.map((id) => [id, name]), true);
    if (count) toast(`Accepted ${counted(count, "photo")}. Apply writes the tags; Z takes them back.`);
  }
  const mean = offered.reduce((sum, id) => sum + (confidences.get(id) ?? 0), 0) / offered.length;
  const right = mean >= 0.97 ? "nearly all right" : `${Math.min(Math.round(10 * mean), 9)} in 10 right`;
  const estimate = learns ? `About ${number(Number(count.toPrecision(2)))} more, ${right}` : `${number(count)} more`;
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => setThreshold(Number(target.value));
  const slider = h("input", {
    id: "threshold",
    type: "range",
    max: 95,
    step: 5,
    value: String(state.threshold),
    oninput,
  });
  const advice = !learns
    ? "Does it fit? These suggestions are fixed, and do not learn from answers."
    : needsExamples
    ? `Point at ${EXAMPLES} photos that it fits, here or with Find examples.`
    : "Does it fit? These photos teach it most.";
  const disabled = !asked.length, isOutOfDate = String(rest) !== String(ranked);
  const body = [
    note(disabled ? "No photo is left to ask about." : advice),
    grid("questions", above, cards),
    h(
      "div.bar.others",
      {},
      button("✓ Yes to the others", () => others("yes"), { id: "others-yes", title: "Shift+A", disabled }),
      button("✕ No to the others", () => others("no"), { id: "others-no", title: "Shift+R", disabled }),
      button("Next", next, { id: "next", className: "primary", title: "The next screenful (Enter)", disabled }),
    ),
    h(
      "div.bar.rest",
      {},
      h(
        "h3",
        { id: "estimate" },
        count ? estimate : isIgnored(name) ? "This tag is ignored" : "No more are this likely",
      ),
      button("Re-rank", () => set({ held: { questions: asked } }), { id: "rerank", "data-unseen": !isOutOfDate }),
      learns && h("label", { title: "− and +" }, `From ${state.threshold}%`, slider),
      button(`✓ Accept ${number(count)}`, accept, { id: "accept-rest", title: "Shift+Enter", disabled: !count }),
    ),
    grid("rest", below, cards),
  ];
  const keys = {
    "shift+a": () => others("yes"),
    "shift+r": () => others("no"),
    enter: next,
    "shift+enter": accept,
    ...THRESHOLD_KEYS,
  };
  return { body, cards, keys };
}
