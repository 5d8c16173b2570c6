// What is most worth doing next, the most pressing first.
/** @import { Child, Reply, Scene } from "../types.d.ts" */
import { distinct, firstOf, samples } from "../cards.js";
import { changeFiles } from "../dialogs.js";
import { bar, button, counted, h, heading, meter, note, number } from "../dom.js";
import { fact, go, holdAndExtend, isIgnored, keyOf, state } from "../state.js";
import { act } from "../steps.js";
import { longName, picker, shortName, tagNamed } from "../tags.js";
import { albumTile } from "./albums.js";
import { teachTags } from "./teach.js";
import { renamer } from "./vocabulary.js";

const BEST_TAGS = 12, BEST_PHOTOS = 6, FIRST_PROPOSED = 11;

/** @param {string} id @param {string} title @param {string} about @param {Child} action @param {Child[]} children */
const task = (id, title, about, action, ...children) =>
  h("section.task", { id }, heading(h("div", {}, h("h3", {}, title), note(about)), action), children);

/** The tags that tagjax proposes for this library. One that is decided stays in its place until the view is left.
 * @param {NonNullable<Reply["home"]>["proposed"]} proposed */
function proposals(proposed) {
  const waiting = new Set(proposed.map(({ name }) => name));
  /** @param {string} name */
  function decision(name) {
    const into = fact(keyOf("merged", name)),
      isKept = fact(keyOf("tag", name)) === "new_tag" || (!waiting.has(name) && tagNamed(name)?.started);
    return into ? `Renamed “${longName(into)}”` : isIgnored(name) ? "Dropped" : isKept ? "Kept" : "";
  }
  const all = holdAndExtend("proposed", proposed, ({ name }) => name).filter(({ name }) =>
    waiting.has(name) || decision(name)
  );
  const [shown, more] = firstOf("proposed", all, FIRST_PROPOSED);
  const open = shown.map(({ name }) => name).filter((name) => !decision(name));
  const tiles = shown.map(({ name, ids }) => {
    const choices = () => [
      button("Drop", () => act({ kind: "ignore", tags: [name] }), { "aria-label": `Drop ${name}` }),
      renamer(name),
      button("Keep", () => act({ kind: "new_tag", tags: [name] }), {
        className: "primary",
        "aria-label": `Keep ${name}`,
      }),
    ];
    const parts = [h("b", {}, longName(name)), samples(distinct(ids).slice(0, BEST_PHOTOS))];
    const footer = bar(decision(name) ? h("small", {}, decision(name)) : choices());
    return h("article.tile.proposed", { key: name, "data-decided": Boolean(decision(name)) }, parts, footer);
  });
  const keepAll = () => act({ kind: "new_tag", tags: open });
  return all.length > 0 && task(
    "proposed",
    "Choose your vocabulary",
    "Your photos seem to need these tags. Keep each, give it your own word, or drop it.",
    open.length > 0 && button(`Keep these ${number(open.length)}`, keepAll),
    h("div.tiles", {}, tiles, more),
  );
}

/** @param {Reply | undefined} reply @returns {Scene} */
export function home(reply) {
  if (!reply?.home) return { body: "" };
  const { pending, doubts, tags } = reply, { albums, rejected, astray: [lacking, stale] } = reply.home;
  const proposed = new Set(reply.home.proposed.map(({ name }) => name));
  const likely = tags.filter((tag) => tag.likely && !tag.ignored && !proposed.has(tag.name)).sort((a, b) =>
    b.likely - a.likely
  );
  const missing = likely.reduce((sum, tag) => sum + tag.likely, 0), [latest] = albums;
  const buttons = likely.slice(0, BEST_TAGS).map(({ name, likely }) =>
    button([shortName(name), h("small", {}, ` +${number(likely)}`)], () => teachTags([name]), { key: name })
  );
  const isNew = latest?.kind === "import" && latest.finished < latest.count;
  /** @param {string} label @param {string} view */
  const open = (label, view) => button(label, () => go({ view }));
  const byPhoto = task(
    "by-photo",
    isNew ? `Go through ${counted(latest.count - latest.finished, "new photo")}` : "Go photo by photo",
    "See each photo large with its suggestions, answer, add your own, and go on.",
    open("All trips and folders", "albums"),
    h("div.tiles", {}, albums.map(albumTile)),
  );
  const body = [
    heading(h("h2", {}, "What to do next"), h("span.progress", {}, counted(state.photos.size, "photo"))),
    reply.waiting > 0 && task(
      "waiting",
      `${counted(reply.waiting, "photo")} still to come`,
      "They appear as tagjax looks at them. You can start on those that are here.",
      meter(reply.waiting + state.photos.size, { yes: state.photos.size }),
    ),
    proposals(reply.home.proposed),
    pending + lacking > 0 && task(
      "pending",
      pending ? `Write ${counted(pending, "accepted tag")}` : `Restore the tags of ${counted(lacking, "photo")}`,
      pending
        ? "Your answers are saved, but your files do not have them yet."
        : "Their sidecars are lost, or lack tags that the images have.",
      button("Apply", () => changeFiles("apply"), { className: "primary" }),
    ),
    isNew && byPhoto,
    task(
      "by-tag",
      missing ? `About ${counted(missing, "tag")} ${missing === 1 ? "is" : "are"} missing` : "Start a tag",
      missing
        ? "Teach a tag with a few screenfuls, and accept the rest. These have the most to gain."
        : "Name it, point at a few photos, and the rest are found for you.",
      picker("find-tag", "Find or start a tag (/)", teachTags),
      bar(buttons),
    ),
    !isNew && byPhoto,
    reply.home.proposals > 0 &&
    task(
      "alike",
      `${counted(reply.home.proposals, "pair")} of tags may be one`,
      "Merged, they are learnt from more photos.",
      open("Look at them", "vocabulary"),
    ),
    doubts.length + rejected > 0 && task(
      "doubted",
      doubts.length
        ? `${counted(doubts.length, "tag")} in your files may be wrong`
        : `${counted(rejected, "rejected tag")} still in your files`,
      "Keep those that fit, and remove the others.",
      open("Look at them", "doubtful"),
    ),
    stale > 0 && task(
      "stale",
      `Bring the sidecars of ${counted(stale, "photo")} into line`,
      "They still have tags that you deleted in another of the photo's files.",
      button("Look at them", () => changeFiles("sync")),
    ),
  ];
  return { body };
}
