// Tags' names, and the one control in which a tag is typed.
/** @import { Drawn, Tag } from "./types.d.ts" */
import { h } from "./dom.js";
import { fact, isIgnored, keyOf, set, state } from "./state.js";

const CHOICES = 7;

/** @param {string} text */
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** The reply's tags, with those that were started since and without those that were deleted. @returns {Tag[]} */
export function allTags() {
  const tags = new Map(state.reply?.tags.map((tag) => [tag.name.toLowerCase(), tag]));
  for (const { step: { kind, tags: names = [] } } of state.queue) {
    for (const name of kind === "new_tag" || kind === "yes" ? names : []) {
      const key = name.toLowerCase();
      if (!tags.has(key)) {
        tags.set(key, { name, files: 0, yes: 0, no: 0, bulk: 0, likely: 0, ignored: false, started: true });
      }
    }
  }
  return [...tags.values()].filter(({ name }) => fact(keyOf("tag", name)) !== "delete_tag");
}

/** The tag that a name means, after any merge, if there is one. @param {string} name */
export function tagNamed(name) {
  const wanted = (fact(keyOf("merged", name)) || name).toLowerCase();
  return allTags().find((tag) => tag.name.toLowerCase() === wanted);
}

/** The tags in some text, spelt as they are known. Commas part them, and a level needs a name. @param {string} text */
export function parseTags(text) {
  /** @param {string} name */
  const tidy = (name) =>
    name.normalize().split("|").map((x) => x.trim().replace(/\s+/g, " ")).filter(Boolean).join("|");
  const names = tagNamed(tidy(text)) ? [text] : text.split(/[,;]/);
  return [...new Set(names.map(tidy).filter(Boolean).map((name) => tagNamed(name)?.name ?? name))];
}

/** @param {string} tag */
export const longName = (tag) => tag.replaceAll("|", " › ");

/** @param {string} tag */
const endings = (tag) => tag.split("|").map((_, level, levels) => levels.slice(-level - 1).join(" › "));
/** @type {WeakMap<Tag[], Map<string, number>>} How many of a reply's tags have each ending. */
const uses = new WeakMap();

/** A tag's last levels: as few as tell it from the other tags. @param {string} tag */
export function shortName(tag) {
  const tags = state.reply?.tags ?? [], counts = uses.get(tags) ?? new Map();
  if (!uses.has(tags)) {
    for (const ending of tags.flatMap(({ name }) => endings(name))) counts.set(ending, (counts.get(ending) ?? 0) + 1);
    uses.set(tags, counts);
  }
  return endings(tag).find((ending) => ending && counts.get(ending) === 1) ?? longName(tag);
}

/** What some text may mean: known tags, the closest first, and last the new tags that it spells.
 * @param {string} text @param {boolean} takesOne */
function choices(text, takesOne) {
  const typed = parseTags(text), wanted = folded(typed[0] ?? ""), fresh = typed.filter((name) => !tagNamed(name));
  /** @param {Tag} tag */
  const distance = ({ name }) => {
    const at = [name, ...endings(name)].map(folded);
    return at[0] === wanted ? 0 : at.includes(wanted) ? 1 : at.some((x) => x.startsWith(wanted)) ? 2 : 3;
  };
  const known = typed.length === 1 ? allTags().filter(({ name }) => folded(name).includes(wanted)) : [];
  const found = known.sort((a, b) => distance(a) - distance(b) || b.files - a.files).slice(0, CHOICES)
    .map(({ name }) => ({ tags: [name], label: longName(name) + (isIgnored(name) ? " (ignored)" : ""), isNew: false }));
  /** @param {string[]} tags */
  const choice = (tags) => {
    const label = tags.map((name) => fresh.includes(name) ? `+ New tag “${longName(name)}”` : longName(name)).join(
      ", ",
    );
    return { tags, label, isNew: tags.some((name) => fresh.includes(name)) };
  };
  if (typed.length === 1) return fresh.length ? [...found, choice(typed)] : found;
  return takesOne ? typed.map((name) => choice([name])) : typed.length ? [choice(typed)] : [];
}

/**
 * A field in which to choose tags. A new one is never chosen by a single Enter, as it may be a typo.
 * @param {string} id @param {string} label @param {(tags: string[]) => unknown} choose
 * @param {{ takesOne?: boolean, value?: string, onType?: () => void }} options
 */
export function picker(id, label, choose, { takesOne = false, value = "", onType } = {}) {
  const typed = state.typed[id], listed = choices(typed?.text ?? "", takesOne);
  const at = typed?.choice ?? (listed[0]?.isNew ? -1 : 0);
  /** @param {typeof typed} now */
  const type = (now) => set({ typed: { ...state.typed, [id]: now } });
  /** @param {string[]} tags */
  function pick(tags) {
    type(undefined);
    document.getElementById(id)?.blur();
    choose(tags);
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const by = { ArrowDown: 1, ArrowUp: listed.length - 1, Enter: 1 }[event.key];
    if (event.key === "Escape") return type(undefined);
    if (by === undefined || !typed || !listed.length || event.isComposing || event.repeat) return;
    event.preventDefault();
    if (event.key === "Enter" && at >= 0) pick(listed[at].tags);
    else type({ ...typed, choice: (at + by + listed.length) % listed.length });
  }
  /** @param {{ target: HTMLInputElement }} event */
  function oninput({ target }) {
    type({ text: target.value });
    onType?.();
  }
  const options = listed.map(({ tags, label, isNew }, place) =>
    h("li", { role: "option", "aria-selected": place === at, "data-new": isNew, onclick: () => pick(tags) }, label)
  );
  const props = { id, role: "combobox", placeholder: label, title: label, "aria-expanded": options.length > 0 };
  return h(
    "div.picker",
    { key: id },
    h("input", { ...props, type: "text", autocomplete: "off", value: typed?.text ?? value, oninput, onkeydown }),
    options.length > 0 && h("ul", { role: "listbox" }, options),
  );
}
