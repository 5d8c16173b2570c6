// The list of keys, and changing the files, which is listed before it is done.
/** @import { Dialog } from "./types.d.ts" */
import { api, flush, refresh, unsaved } from "./connection.js";
import { bar, button, find, h, note, number } from "./dom.js";
import { set, state } from "./state.js";
import { longName } from "./tags.js";

const KEYS = [
  ["A R U", "Yes, no, or unanswered"],
  ["Shift+A Shift+R", "The same for the others on the screen"],
  ["Enter", "The next screenful; in a photo, finish it and go on"],
  ["Shift+Enter", "Accept all from the threshold up"],
  ["− +", "Lower or raise the threshold"],
  ["← → ↑ ↓", "Move"],
  ["Space", "Open or close the photo"],
  ["T", "Type tags to give"],
  ["F", "Finish or reopen the photo"],
  ["X Shift+X Ctrl+A", "Select one, all up to here, or all"],
  ["Z Shift+Z", "Take back this tab's last step, or redo it"],
  ["W", "Apply: write the accepted tags"],
  ["[ ] /", "The previous tag, the next, or find one"],
];
const QUESTIONS = {
  apply: ["Add these tags?", "Apply", "Images are never changed. Close your photo manager first."],
  undo: [
    "Undo the last change to the files?",
    "Undo",
    "Your own answers stay. What you accepted in bulk is withdrawn.",
  ],
  rename: ["Write the merges to the files?", "Write", "Close your photo manager first. This can be undone."],
  remove: ["Remove the rejected tags from the files?", "Remove", "Close your photo manager first. This can be undone."],
  sync: ["Bring the sidecars into line?", "Write", "Close your photo manager first. This can be undone."],
};

/** Lists a change to the files or, given that list's `digest`, makes it.
 * @param {Dialog["action"]} action @param {string} [digest] */
export async function changeFiles(action, digest) {
  /** @type {Dialog} */
  const dialog = { action, stage: digest ? "writing" : "looking" };
  set({ dialog });
  try {
    await flush();
    if (unsaved().length) throw new Error(state.offline);
    Object.assign(dialog, { report: await api(action, digest), stage: digest ? "done" : "asking" });
  } catch (error) {
    Object.assign(dialog, { stage: "failed", error: /** @type {Error} */ (error).message });
  }
  refresh();
  set(digest ? { dialog } : {}); // What was written is reported, even if the dialog was closed meanwhile.
  find("dialog button.primary")?.focus();
}

/** @param {Dialog} dialog */
function contents({ action, stage, report, error }) {
  /** @param {string} label */
  const close = (label) =>
    button(label, () => set({ dialog: undefined }), { className: label === "Close" ? "primary" : "" });
  if (action === "keys") {
    const rows = KEYS.map((
      [keys, about],
    ) => [h("dt", {}, keys.split(" ").map((x) => h("kbd", {}, x))), h("dd", {}, about)]);
    return [h("h2", {}, "Keys"), h("dl", {}, rows), bar(close("Close"))];
  }
  if (stage === "failed") return [h("h2", {}, "That did not work"), note(error), bar(close("Close"))];
  if (!report) return h("h2", {}, stage === "writing" ? "Writing…" : "Looking at the files…");
  const { files, lines, tags = [], digest } = report, [question, verb, remark] = QUESTIONS[action];
  /** @param {string} name @param {string[]} items */
  const list = (name, items) => items.length > 0 && h(name, {}, items.map((item) => h("li", {}, item)));
  const problems = list("ul.problems", report.problems);
  if (stage === "done") {
    return [
      h("h2", {}, "Done"),
      lines.map((line) => h("p", {}, line)),
      problems,
      bar(close("Close")),
    ];
  }
  return [
    h("h2", {}, question),
    h("div.chips", {}, tags.map(([tag, count]) => h("span.chip", {}, `${longName(tag)} × ${number(count)}`))),
    [...lines, remark].map((line) => note(line)),
    list("ul", files),
    problems,
    bar(close("Cancel"), button(verb, () => changeFiles(action, digest), { id: "confirm", className: "primary" })),
  ];
}

export const dialog = () =>
  state.dialog && h("dialog", { onclose: () => set({ dialog: undefined }) }, contents(state.dialog));
