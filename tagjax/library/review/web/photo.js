// One photo at full size, with its tags, its suggestions and their reasons, and a way to add a tag by hand.
"use strict";

// What speaks for a tag on a photo.
async function drawWhy(row, tag) {
  const { rows, tags } = await api(`why/${row}?${query({ tag })}`);
  const similar = rows.map((other) => Object.assign(thumbnail(other), { title: data.images[other], onclick: () => openPhoto(other, tag) }));
  return [element("h3", {}, `Why “${shortName(tag)}”?`),
    note(rows.length ? "Similar photos have it:" : "No similar photo has it yet."), element("div", { className: "samples" }, ...similar),
    ...(tags.length ? [note("It often comes with this photo's tags:"), element("div", { className: "chips" }, ...tags.map((each) => drawChip(each)))] : [])];
}

async function openPhoto(row, askedTag) {
  const why = element("div", { id: "why" });
  const explain = (tag) => drawWhy(row, (why.tag = tag)).then((parts) => why.tag === tag && why.replaceChildren(...parts), showOffline);
  const panel = element("div", { className: "panel" }), lines = element("div"), answers = new Map(), inFiles = new Set();
  const name = element("input", { id: "add-tag", type: "text", required: true, placeholder: "Add a tag", ariaLabel: "Add a tag", autocomplete: "off" });
  name.setAttribute("list", "tag-names");
  $("zoom").replaceChildren(drawViewer(data.images[row], `full/${row}`, `thumbnail/${row}`), panel);
  if (!$("zoom").open) $("zoom").showModal();
  const photo = await api(`image/${row}`), confidences = new Map(photo.likely);
  for (const [tag, kind, isInFiles] of photo.answers) {
    answers.set(tag, kind);
    if (isInFiles) inFiles.add(tag);
  }
  if (!photo.finished) for (const [tag] of photo.likely) answers.set(tag, "open");

  function answer(tag, kind) {
    answers.set(tag, kind);
    send(kind, { rows: [row], tags: [tag] });
    drawLines();
  }

  function drawLines() {
    lines.replaceChildren(...[...answers].map(([tag, kind]) => {
      const buttons = drawAnswerButtons(tag, () => kind, (chosen) => answer(tag, chosen));
      for (const each of buttons) each.ariaPressed = each.value === kind;
      const line = element("div", { className: "line" }, element("b", { className: "clip", title: tag }, shortName(tag)),
        element("small", {}, inFiles.has(tag) ? "In file" : confidences.has(tag) ? shown(confidences.get(tag)) : ""),
        button("?", () => explain(tag), { title: "Why?", ariaLabel: `Why: ${tag}` }), ...buttons);
      line.dataset.answer = kind;
      return line;
    }));
  }

  function onsubmit(event) {
    event.preventDefault();
    const tag = knownSpelling(name.value);
    if (tag) answer(tag, "yes");
    name.value = "";
  }

  const finished = element("input", { id: "finished", type: "checkbox", checked: photo.finished,
    onchange: () => send(finished.checked ? "finish" : "reopen", { rows: [row] }) });
  drawLines();
  if (askedTag ?? photo.likely.length) explain(askedTag ?? photo.likely[0][0]);
  panel.append(element("h3", {}, "Its tags"), element("div", { className: "chips" }, ...(photo.tags.length ? photo.tags.map((tag) => drawChip(tag)) : ["None yet"])),
    element("h3", {}, "Does it fit?"), lines, element("form", { className: "bar", onsubmit }, name, element("button", {}, "Add")), why,
    element("label", {}, finished, " Finished: suggest nothing more"),
    button("Find similar photos", () => go({ view: "search", like: row }), { id: "similar" }));
}
