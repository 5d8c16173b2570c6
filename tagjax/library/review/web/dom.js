// Drawing. A view describes its elements, and `patch` changes only what differs from the last time.
// The user's text only ever becomes text nodes and attribute values, never markup.
/** @import { Child, Drawn } from "./types.d.ts" */

/**
 * Describes an element. `name` may end in classes, as in "p.note". Among `props`, `key` tells it from its
 * siblings, a name with a hyphen is an attribute, and any other is a property.
 * @param {string} name @param {Drawn["props"]} props @param {Child[]} children @returns {Drawn}
 */
export const h = (name, props = {}, ...children) => ({ name, props, children: flat(children) });

/** @type {(child: Child) => (Drawn | string)[]} */
const flat = (child) => Array.isArray(child) ? child.flatMap(flat) : child ? [child] : [];

/** @type {WeakMap<Node, { key: string, props: Drawn["props"] }>} */
const drawn = new WeakMap();

/** Makes `children` those of `parent`. An element keeps its node, and so its focus and any click that has begun.
 * @param {Element} parent @param {Child} children */
export function patch(parent, children) {
  const seen = new Map();
  const wanted = new Map(
    flat(children).map((child) => {
      const kind = typeof child === "string" ? "" : `${child.name} ${child.props.key ?? child.props.id}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${kind} ${seen.get(kind)}`, child];
    }),
  );
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key ?? "";
    wanted.has(key) ? kept.set(key, node) : node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    if (typeof child !== "string") update(node, child);
    else if (node.data !== child) node.data = child;
    drawn.set(node, { key, props: typeof child === "string" ? {} : child.props });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Drawn | string} child */
function create(child) {
  if (typeof child === "string") return new Text();
  const [name, ...classes] = child.name.split("."), made = document.createElement(name);
  made.classList.add(...classes);
  return made;
}

/** @param {HTMLElement} node @param {Drawn} child */
function update(node, { props, children }) {
  const before = drawn.get(node)?.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === (name === "value" ? Reflect.get(node, name) : before[name])) continue;
    if (!name.includes("-")) Reflect.set(node, name, value ?? "");
    else if (value === undefined) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patch(node, children);
}

/** @param {string} selector @returns {HTMLElement | null} */
export const find = (selector) => document.querySelector(selector);

/** @param {Child} label @param {() => unknown} act @param {Drawn["props"]} props */
export const button = (label, act, props = {}) =>
  h("button", { type: "button", onclick: () => act(), ...props }, label);
/** @param {Child[]} children */
export const note = (...children) => h("p.note", {}, children);
/** @param {Child[]} children */
export const bar = (...children) => h("div.bar", {}, children);
/** @param {Child[]} children */
export const heading = (...children) => h("div.heading", {}, children);

/** A bar of how far along something is. @param {number} whole @param {Record<string, number>} parts */
export const meter = (whole, parts) =>
  h(
    "span.meter",
    {},
    Object.entries(parts).map(([kind, x]) => h(`i.${kind}`, { style: `width: ${100 * x / whole}%` })),
  );

export const number = new Intl.NumberFormat("en").format;
/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @param {number} confidence */
export const percent = (confidence) => Math.floor(confidence * 100 + 1e-6);
