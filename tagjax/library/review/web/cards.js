// A card is one photo, to be answered for one tag.
"use strict";

const PAGE = 48; // Cards that a long grid adds at a time.
const button = (label, onclick, more = {}) => element("button", { type: "button", onclick, ...more }, label);
const note = (...children) => element("p", { className: "note" }, ...children);
const bar = (...children) => element("div", { className: "bar" }, ...children);
const thumbnail = (row) => drawFrame(data.images[row], [`thumbnail/${row}`], "lazy");

// What is known of one tag. An answer shows at once, without waiting for the server.
class Sheet {
  constructor(reply) {
    this.load(reply);
  }

  load({ name, answers, in_files }) {
    Object.assign(this, { name, answers: new Map(answers), inFiles: new Set(in_files) });
  }

  isOpen = (row) => !this.answers.has(row) && !this.inFiles.has(row);

  answer(rows, kind) {
    if (!rows.length) return;
    for (const row of rows) kind === "open" ? this.answers.delete(row) : this.answers.set(row, kind);
    send(kind, { rows, tags: rows.map(() => this.name) });
    paintCards();
  }
}

// The two buttons. A click on the one that is pressed withdraws the answer.
function drawAnswerButtons(label, current, answer) {
  return [["yes", "✓", "Yes"], ["no", "✕", "No"]].map(([value, sign, word]) =>
    button(sign, () => answer(current() === value ? "open" : value), { value, title: word, ariaLabel: `${word}: ${label}` }));
}

function drawCard(row, sheet, confidence, ...extras) {
  const card = element("article", { className: "card", row, sheet, confidence, onclick: () => selectCard(card) });
  const frame = Object.assign(thumbnail(row), { title: data.images[row], onclick: () => openPhoto(row, sheet?.name) });
  const buttons = sheet ? drawAnswerButtons(data.images[row], () => sheet.answers.get(row), (kind) => sheet.answer([row], kind)) : [];
  card.append(frame, element("footer", {}, element("small", { className: "clip" }), ...buttons, ...extras));
  paintCard(card);
  return card;
}

function paintCard(card) {
  const { row, sheet, confidence } = card, kind = sheet?.answers.get(row) ?? "", inFiles = sheet?.inFiles.has(row);
  card.dataset.answer = kind || (inFiles ? "known" : "");
  card.querySelector("small").textContent = card.label ?? (inFiles ? (kind === "no" ? "Still in file" : "In file")
    : { bulk: "In bulk", removed: "Removed" }[kind] ?? (confidence === undefined ? data.images[row].split("/").pop() : shown(confidence)));
  for (const each of card.querySelectorAll("button[value]")) each.ariaPressed = each.value === kind;
}

const allCards = () => [...$("main").querySelectorAll(".card")];
const paintCards = () => allCards().forEach(paintCard);
const currentCard = () => $("main").querySelector(".card.current");

// A grid of `items` that grows as it is scrolled.
function drawGrid(items, draw) {
  const grid = element("div", { className: "grid" });
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && grow(), { root: $("main"), rootMargin: "400px" });
  function grow() {
    watcher.disconnect();
    grid.append(...items.slice(grid.children.length, grid.children.length + PAGE).map(draw));
    if (grid.children.length < items.length) watcher.observe(grid.lastChild);
  }
  grow();
  return grid;
}

// The pointer only selects: if the grid scrolled, a second click would land on something else.
function selectCard(card) {
  currentCard()?.classList.remove("current");
  card?.classList.add("current");
}

function moveTo(card) {
  if (!card) return;
  selectCard(card);
  card.scrollIntoView({ block: "nearest" });
}

function stepCard(by) {
  const cards = allCards();
  moveTo(cards[cards.indexOf(currentCard()) + by]);
}

function stepLine(by) {
  const { left, top } = currentCard().getBoundingClientRect();
  const beyond = allCards().filter((card) => {
    const box = card.getBoundingClientRect();
    return Math.abs(box.left - left) < 2 && (box.top - top) * by > 2;
  });
  moveTo(beyond.at(by > 0 ? 0 : -1));
}
