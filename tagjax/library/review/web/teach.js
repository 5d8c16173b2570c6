// One tag at a time: a screenful of questions, and below it the rest, which each answer re-ranks.
"use strict";

const ENOUGH_ANSWERS = 50, EXAMPLES = 3;
const screenful = () => (innerWidth < 720 ? 6 : 12);

function drawProgress({ yes, no }) {
  const part = (className, count) => element("i", { className, style: `width: ${(100 * count) / Math.max(yes + no, ENOUGH_ANSWERS)}%` });
  return element("span", { className: "meter", title: `${yes} yes and ${no} no. About ${ENOUGH_ANSWERS} answers teach a tag well.` },
    part("yes", yes), part("no", no));
}

class TeachView {
  skipped = new Set();
  questions = [];
  rest = []; // [row, confidence], as it was last drawn.

  async open({ tag, show, row }) {
    if (!tag) return this.drawWelcome();
    this.reply = await api(`tag?${query({ name: tag })}`);
    if (this !== view) return;
    if (this.reply.name === null) return go({ view: "tag", tag: "" }, "replace");
    this.sheet = new Sheet(this.reply);
    this.heading = element("div", { className: "heading" });
    this.showsAnswers = show === "answers";
    $("main").replaceChildren(this.heading);
    this.drawHeading();
    if (this.showsAnswers) return this.drawAnswers();
    $("main").append(this.top = element("section", { id: "questions" }), this.drawRestBar(), this.bottom = element("section", { id: "rest" }));
    this.drawQuestions(row === undefined || !this.reply.name ? [] : [Number(row)]);
    this.drawRest();
  }

  drawWelcome() {
    const name = element("input", { type: "text", required: true, placeholder: "Such as dog, or Places|Paris", ariaLabel: "The new tag" });
    const onsubmit = (event) => (event.preventDefault(), startTag(name.value));
    $("main").replaceChildren(element("form", { className: "welcome", onsubmit },
      element("h2", {}, "Start a tag"),
      note(`Name it, point at ${EXAMPLES} photos that it fits, and answer a few screenfuls. The rest are then found for you.`),
      bar(name, element("button", { className: "primary" }, "Start"))));
  }

  async update() {
    if (!this.sheet) return;
    const reply = await api(`tag?${query({ name: this.sheet.name })}`);
    if (this !== view || outbox.length) return;
    if (reply.name !== this.sheet.name) return route();
    this.sheet.load(this.reply = reply);
    this.drawHeading();
    paintCards();
    if (this.showsAnswers) return;
    // Nothing may move from under the pointer or the cursor.
    const isInUse = this.bottom.querySelector(".current") || (matchMedia("(hover)").matches && this.bottom.querySelector(".card:hover"));
    isInUse ? this.drawEstimate() : this.drawRest();
  }

  get counts() {
    return overview.tags.find(({ name }) => name === this.sheet.name) ?? { photos: 0, yes: 0, no: 0, bulk: 0 };
  }

  drawHeading() {
    const { name } = this.sheet, { photos, yes, no, bulk, ignored } = this.counts, { counts } = this;
    if (this.drawn === (this.drawn = JSON.stringify([photos, yes, no, bulk, ignored]))) return;
    const ignore = () => send(ignored ? "unignore" : "ignore", { tags: [name] }).then(() => ignored || stepTag(1, name));
    this.heading.replaceChildren(element("h2", {}, name.replaceAll("|", " › ")),
      element("span", { id: "progress" }, drawProgress(counts),
        `${number(yes)} yes · ${number(no)} no${bulk ? ` · ${number(bulk)} in bulk` : ""} · in ${counted(photos, "file")}`),
      button(this.showsAnswers ? "Questions" : "Answers", () => go({ tag: name, show: this.showsAnswers ? "" : "answers" }), { id: "show-answers" }),
      button("Find examples", () => go({ view: "search", tag: name, words: photos + yes ? name : "" })),
      button(ignored ? "Stop ignoring" : "Ignore", ignore, { id: "ignore", title: "Never suggest this tag. It stays in your files." }));
  }

  drawAnswers() {
    const rows = [...new Set([...this.sheet.answers.keys(), ...this.sheet.inFiles])];
    $("main").append(note(rows.length ? "Your answers, the latest first, and then the photos that have this tag." : "No answers yet."),
      drawGrid(rows, (row) => drawCard(row, this.sheet)));
    selectCard(allCards()[0]);
  }

  drawQuestions(first = []) {
    const open = this.reply.questions.filter(this.sheet.isOpen), { photos, yes } = this.counts;
    if (open.every((row) => this.skipped.has(row))) this.skipped.clear();
    const needsExamples = overview.learns && photos + yes < EXAMPLES, confidences = new Map(this.reply.ranked);
    this.questions = [...new Set([...first, ...open.filter((row) => !this.skipped.has(row))])].slice(0, screenful());
    const others = (kind) => () => this.answerOthers(kind), disabled = !this.questions.length;
    this.top.replaceChildren(
      note(disabled ? "No photo is left to ask about." : needsExamples ? `Point at ${EXAMPLES} photos that it fits, here or with Find examples.`
        : overview.learns ? "Does it fit? These photos teach it most." : "Does it fit? These suggestions are fixed, and do not learn from answers."),
      drawGrid(this.questions, (row) => drawCard(row, this.sheet, overview.learns ? undefined : confidences.get(row))),
      bar(button("✓ Yes to the others", others("yes"), { id: "others-yes", title: "Shift+A", disabled }),
        button("✕ No to the others", others("no"), { id: "others-no", title: "Shift+R", disabled }),
        button("Next", () => this.next(), { id: "next", className: "primary", title: "The next screenful (Enter)", disabled })));
    selectCard(allCards()[0]);
  }

  answerOthers(kind) {
    this.sheet?.answer(this.questions.filter(this.sheet.isOpen), kind);
  }

  async next() {
    if (!this.top || this.isTurning) return;
    this.isTurning = true;
    await flush().then(() => this.update()).catch(showOffline);
    this.isTurning = false;
    if (this !== view) return;
    for (const row of this.questions) this.skipped.add(row);
    this.drawQuestions();
    this.drawRest();
    $("main").scrollTop = 0;
  }

  drawRestBar() {
    this.threshold = element("input", { id: "threshold", type: "range", min: 0, max: 95, step: 5, value: 100 * overview.threshold, oninput: () => this.drawRest() });
    this.estimate = element("h3", { id: "estimate" });
    this.rerank = button("Re-rank", () => this.drawRest(), { id: "rerank", title: "Sort these again, with your latest answers" });
    this.accept = button("", () => this.acceptRest(), { id: "accept-rest", title: "Shift+Enter" });
    return element("div", { className: "bar rest-bar" }, this.estimate, this.rerank,
      element("label", {}, this.thresholdText = element("span"), this.threshold), this.accept);
  }

  passes = ([, confidence]) => percent(confidence) >= this.threshold.value;

  drawRest() {
    const rest = this.reply.ranked.filter(([row]) => this.sheet.isOpen(row) && !this.questions.includes(row));
    const drawn = JSON.stringify([rest, this.threshold.value]);
    if (drawn !== this.drawnRest) {
      [this.rest, this.drawnRest] = [rest, drawn];
      this.bottom.replaceChildren(drawGrid(rest, (pair) => {
        const card = drawCard(pair[0], this.sheet, pair[1]);
        card.classList.toggle("below", !this.passes(pair));
        return card;
      }));
    }
    this.drawnRanking = JSON.stringify(this.reply.ranked);
    this.drawEstimate();
  }

  // What Accept would take: the photos that are drawn above the threshold, and are still open.
  get offered() {
    const open = new Set(this.reply.ranked.map(([row]) => row));
    return this.rest.filter((pair) => this.passes(pair) && open.has(pair[0]) && this.sheet.isOpen(pair[0]));
  }

  drawEstimate() {
    const { offered } = this, count = offered.length, latest = new Map(this.reply.ranked);
    const mean = offered.reduce((sum, [row]) => sum + latest.get(row), 0) / count;
    const right = mean >= 0.97 ? "nearly all right" : `${Math.min(Math.round(10 * mean), 9)} in 10 right`;
    this.estimate.textContent = !count ? "No more are this likely"
      : overview.learns ? `About ${number(Number(count.toPrecision(2)))} more, ${right}` : `${number(count)} more`;
    this.thresholdText.textContent = `From ${shown(this.threshold.value / 100)}`;
    Object.assign(this.accept, { textContent: `✓ Accept ${number(count)}`, disabled: !count });
    this.rerank.style.visibility = this.drawnRanking === JSON.stringify(this.reply.ranked) ? "hidden" : "";
  }

  acceptRest() {
    const rows = this.top ? this.offered.map(([row]) => row) : [];
    if (!rows.length) return;
    this.sheet.answer(rows, "bulk");
    this.drawRest();
    toast(`Accepted ${counted(rows.length, "photo")}. Apply writes the tags; Take back (Z) withdraws them.`);
  }
}
