// Every tag with its counts, and the tags that may be one.
/** @import { Proposal, Reply, Scene, Tag } from "../types.d.ts" */
import { firstOf, samples } from "../cards.js";
import { changeFiles } from "../dialogs.js";
import { bar, button, counted, find, h, heading, note, number } from "../dom.js";
import { fact, go, isIgnored, keyOf, set, state } from "../state.js";
import { act } from "../steps.js";
import { allTags, longName, picker, tagNamed } from "../tags.js";
import { deleteTag } from "./teach.js";

const FIRST_PROPOSALS = 5, FIRST_TAGS = 100;
const REASONS = {
  spelling: "Another spelling",
  abbreviation: "An abbreviation",
  typo: "Perhaps a typo",
  wordnet: "Synonyms in WordNet",
  synonym: "On similar photos",
};

/** A button that turns into a field for a tag's new name, which may be another tag's. @param {string} tag */
export function renamer(tag, label = "Rename") {
  const id = `rename ${tag}`;
  /** @param {string[]} chosen */
  const merge = ([into]) => into !== tag && act({ kind: "merge", tags: [tag, into] });
  if (state.typed[id]) return picker(id, "A new name, or another tag", merge, { takesOne: true });
  function begin() {
    set({ typed: { [id]: { text: "" } } });
    document.getElementById(id)?.focus();
  }
  return button(label, begin, { "aria-label": `Rename ${tag}` });
}

/** @param {Proposal} proposal */
function drawProposal({ reason, tags, ids }) {
  const sides = tags.map((tag, at) =>
    h(
      "div",
      {},
      h("p", {}, h("b", {}, longName(tag)), h("small", {}, ` ${number(tagNamed(tag)?.files ?? 0)}`)),
      samples(ids[at]),
    )
  );
  const merge = { className: "primary", "aria-label": `Merge ${tags.join(" into ")}` };
  const choices = bar(
    h("small", {}, REASONS[reason]),
    button("Different", () => act({ kind: "distinct", tags })),
    button("Merge", () => act({ kind: "merge", tags }), merge),
  );
  return h("article.tile.proposal", { key: tags.join("\n") }, sides[0], "→", sides[1], choices);
}

/** @param {Tag} tag */
function drawRow({ name, files, yes, no, bulk, started }) {
  const ignored = isIgnored(name), ignore = () => act({ kind: ignored ? "unignore" : "ignore", tags: [name] });
  return h(
    "div.row",
    { key: name, "data-ignored": ignored },
    button(longName(name), () => go({ view: "tag", tag: name }), { className: "link" }),
    h("small", {}, counted(files, "file"), yes + no + bulk > 0 && ` · ${number(yes + bulk)} yes · ${number(no)} no`),
    bar(
      started && button("Delete", () => deleteTag(name), { "aria-label": `Delete ${name}` }),
      renamer(name, "Rename or merge"),
      button(ignored ? "Stop ignoring" : "Ignore", ignore),
    ),
  );
}

/** @param {Reply | undefined} reply @returns {Scene} */
export function vocabulary(reply) {
  const top = heading(h("h2", {}, "Vocabulary"));
  if (!reply?.vocabulary) return { body: top };
  const { unwritten } = reply.vocabulary;
  /** @param {string} tag */
  const isMerged = (tag) => fact(keyOf("merged", tag));
  /** @param {string[]} tags */
  const decision = (tags) => fact(keyOf("pair", ...tags.toSorted()));
  const proposals = reply.vocabulary.proposals.filter(({ tags }) =>
    !tags.some(isMerged) && decision(tags) !== "distinct"
  );
  const [listed, moreProposals] = firstOf("proposals", proposals, FIRST_PROPOSALS);
  const merges = reply.merges.filter(([tag]) => isMerged(tag)).map(([tag, into]) =>
    h(
      "div.row",
      { key: tag },
      `${longName(tag)} → ${longName(into)}`,
      button("Separate", () => act({ kind: "unmerge", tags: [tag] })),
    )
  );
  const apart = reply.vocabulary.distinct.filter((tags) => decision(tags) !== "reconsider").map((tags) =>
    h(
      "div.row",
      { key: tags.join("\n") },
      tags.map(longName).join(" ≠ "),
      button("Reconsider", () => act({ kind: "reconsider", tags })),
    )
  );
  const write = button(`Write ${counted(unwritten, "merge")} to the files`, () => changeFiles("rename"), {
    id: "rename",
  });
  const wanted = state.typed.filter?.text ?? "";
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => set({ typed: { filter: { text: target.value } } });
  const filter = h("input", {
    id: "filter",
    type: "search",
    placeholder: "Filter (/)",
    "aria-label": "Filter",
    value: wanted,
    oninput,
  });
  const tags = allTags().filter(({ name }) => !isMerged(name) && name.toLowerCase().includes(wanted.toLowerCase()));
  const [rows, moreRows] = firstOf("tags", tags.sort((a, b) => b.files - a.files), FIRST_TAGS);
  const body = [
    top,
    note("Merged tags are learnt and suggested as one. Your files keep both until you write the merge."),
    h("div.tiles.wide", {}, listed.map(drawProposal), moreProposals),
    merges.length > 0 && h("section", { id: "merges" }, heading(h("h3", {}, "Merged"), unwritten > 0 && write), merges),
    apart.length > 0 && h("section", { id: "apart" }, heading(h("h3", {}, "Different")), apart),
    h(
      "section",
      { id: "every-tag" },
      heading(h("h3", {}, counted(tags.length, "tag")), filter),
      rows.map(drawRow),
      moreRows,
    ),
  ];
  return { body, keys: { "/": () => find("#filter")?.focus() } };
}
