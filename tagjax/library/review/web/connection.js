// Talking to the server. A step waits in the browser's storage until the server has it on disk.
"use strict";

async function api(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body ? post : {}), reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), { status: response.status });
  return reply;
}
const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));

// Each step has a key of its own, so that two tabs never overwrite each other's.
function storedSteps() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${data.storage} `));
    return keys.sort().map((key) => JSON.parse(localStorage.getItem(key)));
  } catch {
    return [];
  }
}

function store(step, isWaiting) {
  const key = `${data.storage} ${step.id}`;
  try {
    isWaiting ? localStorage.setItem(key, JSON.stringify(step)) : localStorage.removeItem(key);
  } catch {
    // It is still in the outbox, and closing the page asks first.
  }
}

const outbox = storedSteps();
let sending = Promise.resolve(), lastStamp = 0;

// Records a step, and resolves once it has been sent. Ids sort by time.
function send(kind, { rows = [], tags = [], refs = [] }) {
  lastStamp = Math.max(Date.now(), lastStamp + 1);
  const step = { id: `${lastStamp}-${crypto.randomUUID().slice(0, 8)}`, kind, ids: rows.map((row) => data.ids[row]), tags, refs };
  outbox.push(step);
  store(step, true);
  drawStatus();
  return flush();
}

const flush = () => (sending = sending.then(sendAll));

async function sendAll() {
  if (!outbox.length) return;
  while (outbox.length) {
    try {
      const { warnings } = await api("steps", { steps: [outbox[0]] });
      if (warnings.length) toast(warnings[0], "warning");
    } catch (error) {
      if (error.status !== 400) return showOffline(error);
      toast(error.message, "warning"); // Sending it again would not help.
    }
    store(outbox.shift(), false);
  }
  drawStatus();
  refresh();
}

function showOffline(error) {
  const cause = error.status && error.status !== 403 ? error.message : "The server has stopped. Run tagjax review again, and use the page that it opens.";
  $("unsaved").textContent = cause + (outbox.length ? ` This browser keeps ${counted(outbox.length, "unsaved step")} until then.` : "");
  $("unsaved").hidden = false;
}

window.addEventListener("beforeunload", (event) => {
  if (outbox.length > storedSteps().length) event.preventDefault();
});

let toastTimer;
function toast(text, kind = "") {
  Object.assign($("toast"), { textContent: text, className: kind });
  $("toast").togglePopover(false); // Showing it anew puts it above any open dialog.
  $("toast").togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").togglePopover(false), kind ? 12000 : 5000);
}
