// What every view uses. The user's text only ever becomes text nodes and attribute values, never markup.
"use strict";

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}
const number = new Intl.NumberFormat("en").format;
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (value) => Math.floor(value * 100 + 1e-6);
const shown = (value) => `${percent(value)}%`;
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const drawChip = (tag, kind = "") => element("span", { className: `chip ${kind}` }, tag);

// A function from a tag to its last levels: as few as tell it from the other `tags`.
function shortNames(tags) {
  const endings = (tag) => tag.split("|").map((_, level, levels) => levels.slice(-level - 1).join(" › "));
  const uses = new Map();
  for (const ending of [...new Set(tags)].flatMap(endings)) uses.set(ending, (uses.get(ending) ?? 0) + 1);
  return (tag) => endings(tag).find((ending) => ending && uses.get(ending) === 1) ?? endings(tag).at(-1);
}

// An image from the first of `sources` that loads.
function drawFrame(name, sources, loading = "eager") {
  const frame = element("div", { className: "frame" }), left = sources.filter(Boolean);
  const tryNext = () => frame.replaceChildren(left.length
    ? element("img", { loading, src: left.shift(), alt: name, draggable: false, onerror: tryNext }) : "No preview");
  tryNext();
  return frame;
}

// An image that fits its frame. A click shows it pixel for pixel, around the point that was clicked.
function drawViewer(name, original, thumbnail) {
  const frame = drawFrame(name, [original, thumbnail]), size = element("span");
  const button = element("button", { className: "actual-size", onclick: () => toggle(0.5, 0.5) }, "100%");
  function toggle(x, y) {
    const image = frame.querySelector("img"), isActual = frame.classList.toggle("actual");
    button.textContent = isActual ? "Fit" : "100%";
    if (image) frame.scrollTo(x * image.width - frame.clientWidth / 2, y * image.height - frame.clientHeight / 2);
  }
  frame.onclick = ({ offsetX, offsetY }) => toggle(offsetX / frame.clientWidth, offsetY / frame.clientHeight);
  frame.addEventListener("load", ({ target }) => {
    size.textContent = target.getAttribute("src") === original
      ? `${target.naturalWidth} × ${target.naturalHeight}` : "Only a thumbnail can be shown here";
  }, true);
  const close = element("button", { onclick: () => close.closest("dialog").close() }, "Close");
  return element("div", { className: "viewer" }, frame,
    element("p", {}, element("span", { className: "clip", title: name }, name), size, button, close));
}

// The second click of a double click would take the first one back, or land on whatever the first one opened.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || event.target.matches("input, select")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// Whether a key belongs to the control that has the focus, or to the browser, and not to the page.
function isForeignKey(event) {
  const key = event.key.toLowerCase();
  const controls = key === " " || (key === "enter" && !event.shiftKey) ? "button, select, a" : key.startsWith("arrow") && "input, select";
  // Ctrl with Alt is AltGr, which many keyboards need for the brackets.
  return (controls && event.target.matches(controls)) || ((event.metaKey || event.ctrlKey !== event.altKey) && key !== "z");
}
