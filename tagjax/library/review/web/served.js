// The served page: its views, the list of tags, the buttons that change files, and the keys.
"use strict";

const VIEWS = { tag: TeachView, search: SearchView, vocabulary: VocabularyView, doubtful: DoubtfulView };
const POLL_MS = 1000, MOST_TAGS_LISTED = 400;
let overview = { tags: [] }, view = null, shortName = shortNames([]), lastTag = "";
const order = new Map(); // A tag's place in the list, which stays put while its counts change.

// ---- Views. The address says which is shown, so a reload keeps it.

const place = () => ({ view: "tag", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

function go(where, how = "push") {
  if (where.tag === "") lastTag = "";
  history[`${how}State`](null, "", `#${query(where)}`);
  return route();
}

async function route() {
  const where = place(), name = Object.hasOwn(VIEWS, where.view) ? where.view : "tag";
  if (name === "tag" && !where.tag && (where.tag = lastTag || listedTags()[0]?.name)) return go(where, "replace");
  if (name === "tag") lastTag = where.tag;
  for (const each in VIEWS) $(`tab-${each}`).ariaCurrent = each === name ? "page" : null;
  $("zoom").close();
  $("main").inert = true; // Until the old view's cards are gone.
  drawTags();
  $("tag-list").querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  const opened = (view = new VIEWS[name]());
  await opened.open(where).catch(showOffline);
  if (opened !== view) return;
  Object.assign($("main"), { inert: false, scrollTop: 0 });
  if (!document.activeElement.matches("input")) $("main").focus();
}

async function loadOverview() {
  overview = await api("overview");
  shortName = shortNames(overview.tags.map(({ name }) => name));
  for (const { name } of overview.tags.toSorted((a, b) => b.likely - a.likely || b.photos - a.photos)) {
    if (!order.has(name)) order.set(name, order.size);
  }
  if ($("tag-names").children.length !== overview.tags.length) {
    $("tag-names").replaceChildren(...overview.tags.map(({ name }) => element("option", { value: name })));
  }
  drawStatus();
  drawTags();
}

// One at a time, so that an older reply never replaces a newer one.
let refreshing = Promise.resolve(), isQueued = false;
function refresh() {
  if (!isQueued) {
    isQueued = true;
    refreshing = refreshing.then(async () => {
      isQueued = false;
      await loadOverview();
      await view?.update();
    }).catch(showOffline);
  }
  return refreshing;
}

async function poll() {
  try {
    await flush();
    if ((await api("status")).version !== overview.version) await refresh();
    if (!outbox.length) $("unsaved").hidden = true;
  } catch (error) {
    showOffline(error);
  }
  setTimeout(poll, overview.status === "ranking" ? POLL_MS / 4 : POLL_MS);
}

function drawStatus() {
  const { status, problem, pending, applied, doubtful, last } = overview;
  $("status").textContent = outbox.length ? "Saving…" : problem || (status === "fitting" ? "Saved · learning your collection…" : "Saved");
  $("status").dataset.status = outbox.length ? "saving" : status;
  Object.assign($("apply"), { textContent: pending ? `Apply ${counted(pending, "tag")}` : "Apply", disabled: !pending });
  Object.assign($("take-back"), { disabled: !last, title: last ? `Take back ${describe(last)} (Z)` : "" });
  $("undo").disabled = !applied;
  $("tab-doubtful").lastChild.textContent = doubtful ? number(doubtful) : "";
}

// ---- Tags.

const sameTag = (a, b) => a.toLowerCase() === b.toLowerCase();
function knownSpelling(text) {
  const tidy = text.normalize().trim().replace(/\s+/g, " ");
  return overview.tags.find(({ name }) => sameTag(name, tidy))?.name ?? tidy;
}

async function ensureTag(text) {
  const name = knownSpelling(text);
  if (name && !overview.tags.some((tag) => tag.name === name)) await send("new_tag", { tags: [name] }).then(refresh);
  return name;
}

async function startTag(text) {
  const tag = await ensureTag(text);
  if (tag) chooseTag(tag);
}

function chooseTag(tag) {
  $("find-tag").value = "";
  document.activeElement.blur();
  go({ tag });
}

function listedTags(text = "", keep = null) {
  const wanted = folded(text.trim()), exact = ({ name }) => folded(name) === wanted;
  return overview.tags.filter(({ name, ignored }) => (wanted ? folded(name).includes(wanted) : !ignored || name === keep))
    .sort((a, b) => exact(b) - exact(a) || order.get(a.name) - order.get(b.name));
}

function stepTag(by, from = lastTag) {
  const tags = listedTags("", from), next = tags[tags.findIndex(({ name }) => name === from) + by];
  if (next) chooseTag(next.name);
}

// A button is kept while its tag is listed, as replacing it would swallow a click that has begun.
const tagButtons = new Map();
const startButton = button("", () => startTag($("find-tag").value), { id: "start-tag" });

function drawTags() {
  const text = $("find-tag").value, name = knownSpelling(text), shownTag = place().view === "tag" && place().tag;
  const buttons = listedTags(text, shownTag).slice(0, MOST_TAGS_LISTED).map((tag) => {
    if (!tagButtons.has(tag.name)) tagButtons.set(tag.name, button("", () => chooseTag(tag.name), { title: tag.name }));
    const made = tagButtons.get(tag.name), label = shortName(tag.name);
    made.ariaPressed = tag.name === shownTag;
    if (made.drawn !== (made.drawn = JSON.stringify([tag, label]))) {
      made.replaceChildren(element("span", { className: "clip" }, label),
        element("small", {}, tag.ignored ? "ignored" : tag.likely ? `+${number(tag.likely)}` : ""), tag.yes + tag.no ? drawProgress(tag) : "");
    }
    return made;
  });
  if (name && !overview.tags.some((tag) => tag.name === name)) buttons.push(Object.assign(startButton, { textContent: `+ Start “${name}”` }));
  const { children } = $("tag-list");
  if (buttons.length !== children.length || buttons.some((each, at) => each !== children[at])) $("tag-list").replaceChildren(...buttons);
}

// ---- Taking back a step, and changing the files.

function describe({ kind, ids, tags }) {
  const photos = (ids.length === 1 && data.images[data.ids.indexOf(ids[0])]) || counted(ids.length, "photo"), [tag, other] = tags.map((name) => `“${name}”`);
  return {
    yes: `the yes to ${tag} on ${photos}`, no: `the no to ${tag} on ${photos}`, bulk: `accepting ${tag} on ${photos}`,
    open: `withdrawing the answer to ${tag} on ${photos}`, undone: `withdrawing the ${counted(tags.length, "tag")} of the undone apply`,
    keep: `dismissing the doubt about ${tag} on ${photos}`, finish: `finishing ${photos}`, reopen: `reopening ${photos}`,
    new_tag: `starting ${tag}`, ignore: `ignoring ${tag}`, unignore: `no longer ignoring ${tag}`,
    merge: `merging ${tag} into ${other}`, unmerge: `separating ${tag}`, distinct: `keeping ${tag} and ${other} apart`,
  }[kind];
}

// Takes back the last step, and shows what that has changed.
async function takeBack() {
  await flush().then(refresh);
  const { last } = overview;
  if (!last || outbox.length) return;
  await send("take_back", { refs: [last.id] }).then(refresh);
  const { kind, ids, tags: [tag] } = last, row = data.ids.indexOf(ids[0]);
  const card = allCards().find((each) => each.row === row && each.sheet && tag && sameTag(each.sheet.name, tag));
  if (["finish", "reopen"].includes(kind)) await (row < 0 || openPhoto(row));
  else if (kind === "keep") await go({ view: "doubtful" });
  else if (["merge", "unmerge", "distinct"].includes(kind)) await go({ view: "vocabulary" });
  else if (card) moveTo(card);
  else if (kind === "undone") await go({ tag, show: "answers" });
  else if (kind !== "new_tag") await go({ tag, row: kind === "bulk" || row < 0 ? "" : row });
  toast(`Took back ${describe(last)}.`);
}

async function changeFiles(action) {
  const dialog = $("changes"), close = (label) => button(label, () => dialog.close());
  const list = (lines, className = "") => (lines.length ? element("ul", { className }, ...lines.map((line) => element("li", {}, line))) : "");
  const show = (title, ...children) => dialog.replaceChildren(element("h2", {}, title), ...children);
  const fail = (error) => show("That did not work", note(error.message), bar(close("Close")));
  async function perform(digest) {
    show("Writing…");
    const { lines, problems } = await api(action, { digest });
    await refresh();
    show("Done", ...lines.map((line) => element("p", {}, line)), list(problems, "problems"), bar(close("Close")));
  }
  show("Looking at the files…");
  dialog.showModal();
  try {
    await flush();
    const { lines, problems, tags, digest } = await api(action), isApply = action === "apply";
    show(isApply ? "Add these tags?" : "Take these tags out again?",
      element("div", { className: "chips" }, ...tags.map(([tag, count]) => drawChip(`${tag} × ${number(count)}`))),
      note(isApply ? `${lines.pop()} Images are never changed. Close your photo manager first.` : `${lines.pop()} These tags will no longer count as accepted.`),
      list(lines), list(problems, "problems"),
      bar(close("Cancel"), button(isApply ? "Apply" : "Undo", () => perform(digest).catch(fail), { id: "confirm", className: "primary" })));
  } catch (error) {
    fail(error);
  }
}

// ---- The keyboard.

function answerAndGo(kind, { shiftKey }) {
  if (shiftKey) return view.answerOthers?.(kind);
  const card = currentCard();
  card.sheet?.answer([card.row], kind);
  // The cursor stays in its grid, so a key too many cannot answer a photo that was not looked at.
  if (kind !== "open") moveTo(card.nextSibling);
}

function finish() {
  const { row } = currentCard();
  send("finish", { rows: [row] });
  toast(`${data.images[row]} is finished, and gets no more suggestions.`);
}

let takingBack = Promise.resolve();
const CARD_KEYS = {
  a: (event) => answerAndGo("yes", event),
  r: (event) => answerAndGo("no", event),
  u: () => answerAndGo("open", {}),
  f: finish,
  j: () => stepCard(1),
  k: () => stepCard(-1),
  arrowright: () => stepCard(1),
  arrowleft: () => stepCard(-1),
  arrowdown: () => stepLine(1),
  arrowup: () => stepLine(-1),
  " ": () => openPhoto(currentCard().row, currentCard().sheet?.name),
};
const PAGE_KEYS = {
  z: () => (takingBack = takingBack.then(takeBack).catch(showOffline)),
  enter: (event) => (event.shiftKey ? view.acceptRest?.() : view.next?.()),
  "]": () => stepTag(1),
  "[": () => stepTag(-1),
  "/": () => $("find-tag").select(),
  "?": () => $("keys").showModal(),
};

document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase(), { target } = event;
  if (target.matches("[type=search], [type=text]")) {
    if (key === "escape") target.blur();
    if (key !== "enter" || target !== $("find-tag") || !target.value.trim()) return;
    const [found] = listedTags(target.value); // With none, a typo must not start a tag.
    return found ? chooseTag(found.name) : toast(`No tag matches “${target.value}”. Choose Start to make it a new one.`);
  }
  if ($("zoom").open && key === " " && !target.matches(".panel *")) {
    event.preventDefault();
    return $("zoom").close();
  }
  if (document.querySelector("dialog[open]") || isForeignKey(event)) return;
  const action = PAGE_KEYS[key] ?? (!$("main").inert && currentCard() && CARD_KEYS[key]);
  if (!action) return;
  event.preventDefault();
  action(event);
});

// ---- Wiring.

$("find-tag").oninput = drawTags;
$("take-back").onclick = PAGE_KEYS.z;
$("apply").onclick = () => changeFiles("apply");
$("undo").onclick = () => changeFiles("undo");
$("open-keys").onclick = () => $("keys").showModal();
$("zoom").addEventListener("click", ({ target }) => target === $("zoom") && target.close());
// After a click with the mouse, Space, Enter and the arrows belong to the grid again.
document.addEventListener("click", ({ detail, target }) => {
  if (detail && !target.closest("input:not([type=range]), dialog")) $("main").focus({ preventScroll: true });
});
window.addEventListener("hashchange", route);
// The owner may have been editing tags in another program.
const readFiles = () => api("refresh", {}).catch(showOffline);
window.addEventListener("focus", readFiles);

flush().then(refresh).then(route).then(readFiles).then(poll);
