// The page: it draws the state, and turns keys into steps.
/** @import { Keys, Reply, Scene } from "./types.d.ts" */
import { cardKeys, nodeOf, selectionBar } from "./cards.js";
import { api, isAtRisk, poll, refresh, unsaved, want } from "./connection.js";
import { changeFiles, dialog } from "./dialogs.js";
import { button, counted, find, h, note, number, patch } from "./dom.js";
import { neighbours, photo } from "./photo.js";
import { address, go, library, located, onChange, query, set, state, together } from "./state.js";
import { keepHistory, redo, takeBack } from "./steps.js";
import { rememberedThreshold } from "./threshold.js";
import { album, albums } from "./views/albums.js";
import { home } from "./views/home.js";
import { doubtful, search } from "./views/search.js";
import { sidebar, stepTag, tagInPlace, teach } from "./views/teach.js";
import { vocabulary } from "./views/vocabulary.js";

/** @type {Record<string, ((reply: Reply | undefined) => Scene) | undefined>} */
const VIEWS = { home, tag: teach, albums, album, search, vocabulary, doubtful };
const TABS = {
  home: "Home",
  tag: "Teach",
  albums: "Photos",
  search: "Search",
  vocabulary: "Vocabulary",
  doubtful: "Doubtful",
};

const SCROLL_STEP = 150; // Pixels; less than a card's height.

const showKeys = () => set({ dialog: { action: "keys" } });
/** @type {Keys} */
const PAGE_KEYS = {
  z: takeBack,
  "ctrl+z": takeBack,
  "shift+z": redo,
  "ctrl+shift+z": redo,
  w: () => changeFiles("apply"),
  "]": () => stepTag(1),
  "[": () => stepTag(-1),
  "/": () => find("#find-tag, #words")?.focus(),
  "?": showKeys,
};

function header() {
  const { reply, offline, done, undone, place } = state, waiting = unsaved().length, pending = reply?.pending ?? 0;
  const tabs = Object.entries(TABS).map(([view, title]) => {
    const isShown = view === place.view || (view === "albums" && place.view === "album");
    const count = view === "doubtful" && reply?.doubts.length ? h("small", {}, ` ${number(reply.doubts.length)}`) : "";
    return h("a", { href: `#${query({ view })}`, "aria-current": isShown }, title, count);
  });
  const saving = !waiting ? "saved" : offline ? "unsaved" : "saving";
  const activity = reply?.waiting ? `${number(reply.waiting)} to come` : reply?.status === "fitting" ? "Learning…" : "";
  const [last, next] = [done.at(-1), undone.at(-1)];
  return h(
    "header",
    { "data-status": reply?.current && state.replyFor === address(place) && !state.queue.length ? reply.status : "" },
    h("h1.clip", {}, "tagjax ", h("small", {}, library.title)),
    h("nav", { "aria-label": "What to show" }, tabs),
    h("small.clip", { id: "activity" }, activity),
    h(
      "span",
      { id: "status", role: "status", "data-saving": saving },
      { saved: "✓ Saved", saving: "Saving…", unsaved: "Not saved" }[saving],
    ),
    button("?", showKeys, { id: "open-keys", title: "Keys (?)", "aria-label": "Keys" }),
    button("↶", takeBack, { "aria-label": "Take back", title: last && `Take back ${last.about} (Z)`, disabled: !last }),
    button("↷", redo, { "aria-label": "Redo", title: next && `Redo ${next.about} (Shift+Z)`, disabled: !next }),
    reply?.run &&
      button(["Undo", h("span.wide", {}, ` ${reply.run.command}`)], () => changeFiles("undo"), { id: "undo" }),
    button(pending ? `Apply ${number(pending)}` : "Apply", () => changeFiles("apply"), {
      id: "apply",
      className: "primary",
      title: "Write the accepted tags to the files (W)",
      disabled: !pending,
    }),
  );
}

/** It is at the bottom, so that nothing moves from under the pointer when it appears. */
function warning() {
  const { offline, reply } = state, waiting = unsaved().length;
  const kept = waiting ? ` This browser keeps ${counted(waiting, "unsaved step")} until then.` : "";
  const text = offline ? offline + kept : reply?.problem;
  return text && h("p", { id: "warning", role: "alert" }, text);
}

/** @type {Keys} Those of what is on the screen. */
let keys = {};
let drawn = { address: "", tag: "", line: "" }, scrolled = 0;

/** A grid draws the rows near the screen. @param {{ target: HTMLElement }} event */
const onscroll = ({ target }) => scrolled !== (scrolled = Math.round(target.scrollTop / SCROLL_STEP)) && set();

function draw() {
  const { place, toast } = state, isTeaching = place.view === "tag", tag = isTeaching && tagInPlace();
  if (tag && tag !== place.tag) return go({ ...place, tag }, {}, "replaceState");

  // A reply for another place is not drawn, so there is then no card for a key to answer.
  const reply = state.replyFor === address(place) ? state.reply : undefined;
  const scene = (VIEWS[place.view ?? ""] ?? home)(reply), { cards = [] } = scene;
  const opened = reply && place.photo ? photo(cards) : undefined;
  keys = opened ? { ...PAGE_KEYS, ...opened.keys } : { ...PAGE_KEYS, ...cardKeys(cards), ...scene.keys };
  const inert = Boolean(opened),
    waiting = !reply && note(state.offline ? "This cannot be shown without the server." : "Loading…");
  patch(document.body, [
    header(),
    isTeaching && h("div.side", { inert }, sidebar()),
    h("main", { tabIndex: -1, inert, onscroll }, scene.body, waiting),
    !opened && selectionBar(cards),
    opened?.body,
    warning(),
    toast && h("p", { id: "toast", role: "status", "data-warning": toast.isWarning }, toast.text),
    dialog(),
  ]);
  /** @type {HTMLDialogElement | null} */ (find("dialog:not([open])"))?.showModal();
  want(place.photo ? neighbours(cards) : []);
  reveal(reply && state.cursor);
}

/** Scrolls to what has become current. The pointer never scrolls, or a second click would land on something else.
 * @param {string | undefined} cursor */
function reveal(cursor) {
  const was = drawn, nearest = /** @type {const} */ ({ block: "nearest", inline: "nearest" });
  const { place, line = "" } = state;
  drawn = { address: address({ ...place, tag: "" }), tag: place.view === "tag" && place.tag || "", line };
  if (was.address !== drawn.address || was.tag !== drawn.tag) find("main")?.scrollTo(0, 0);
  if (was.tag !== drawn.tag) find("#tag-list [aria-current=true]")?.scrollIntoView(nearest);
  const card = cursor && cursor !== state.revealed && nodeOf(cursor);
  if (card && !card.matches(":hover")) card.scrollIntoView(nearest);
  state.revealed = cursor;
  if (was.line !== drawn.line && !find(".line:hover")) find(".line[aria-current=true]")?.scrollIntoView(nearest);
}

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase() ?? "", target = /** @type {HTMLElement} */ (event.target);
  // A key that is held moves, but does nothing else twice, not even press a button.
  if (event.repeat && key === "enter") return event.preventDefault();
  if (target.matches("[type=text], [type=search]")) return key === "escape" && target.blur();
  if (event.defaultPrevented || state.dialog) return;
  const isPress = key === " " || (key === "enter" && !event.shiftKey);
  if (
    isPress ? target.matches("button, a, [type=checkbox]") : key.startsWith("arrow") && target.matches("[type=range]")
  ) return;
  // Ctrl with Alt is AltGr, which many keyboards need for the brackets.
  if (event.altKey && !event.ctrlKey) return;
  const hasCtrl = event.metaKey || event.ctrlKey !== event.altKey, hasShift = event.shiftKey && /^[a-z]+$/.test(key);
  const action = keys[`${hasCtrl ? "ctrl+" : ""}${hasShift ? "shift+" : ""}${key}`];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || /^arrow|^[-+=]$/.test(key)) together(action);
});

// A click leaves the focus on no control, so that Enter and Space stay the page's.
addEventListener("mousedown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (!target.closest("button, a, li, .select")) return;
  event.preventDefault();
  if (!target.closest(".picker, dialog")) /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
});
addEventListener("pointerup", () => find("[type=range]:focus, [type=checkbox]:focus")?.blur());
// The second click of a double click would take the first one back, or land on whatever the first one opened.
addEventListener("click", (event) => {
  const isRepeatable = /** @type {HTMLElement} */ (event.target).closest(
    "input:not([type=checkbox]), header, [data-repeats]",
  );
  if (event.detail < 2 || isRepeatable) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
document.addEventListener("visibilitychange", refresh);
addEventListener("resize", () => set());
addEventListener("hashchange", () => go(located()));
addEventListener("beforeunload", (event) => isAtRisk() && event.preventDefault());
// The owner may have been editing tags in another program.
addEventListener("focus", () => api("look", {}).catch(() => {}));

keepHistory();
onChange(draw);
go(located(), { threshold: rememberedThreshold() });
poll();
