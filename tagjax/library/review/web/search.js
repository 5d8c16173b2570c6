// Search by tag, words, file name or example, and answer the results for any tag. Also the doubtful tags.
"use strict";

class SearchView {
  async open({ words = "", like, tag = "" }) {
    const [found, reply] = await Promise.all([api(`search?${query({ words, like })}`), tag && api(`tag?${query({ name: tag })}`)]);
    if (this !== view) return;
    this.sheet = reply?.name ? new Sheet(reply) : null;
    const text = element("input", { id: "words", type: "search", value: words, placeholder: "A tag, some words or a file name", ariaLabel: "Search for" });
    const name = element("input", { id: "answer-for", type: "text", value: tag, placeholder: "Tag to give", ariaLabel: "Tag to give", autocomplete: "off" });
    name.setAttribute("list", "tag-names");
    async function onsubmit(event) {
      event.preventDefault();
      go({ view: "search", words: text.value, like: text.value ? "" : like, tag: await ensureTag(name.value) });
    }
    const about = like ? `Photos like ${data.images[like]}.` : words ? `The best matches for “${words}”.` : "All photos.";
    $("main").replaceChildren(
      element("form", { className: "heading", onsubmit }, text, name, element("button", {}, "Show"),
        this.sheet ? button(`Teach ${shortName(this.sheet.name)}`, () => go({ tag }), { id: "teach", className: "primary" }) : ""),
      note(found.note || `${about} ${this.sheet ? `Tick those that “${this.sheet.name}” fits.` : "Name a tag to give, or open a photo."}`),
      drawGrid(found.rows, (row) => drawCard(row, this.sheet)));
    selectCard(allCards()[0]);
  }

  async update() {
    const reply = this.sheet && await api(`tag?${query({ name: this.sheet.name })}`);
    if (!reply?.name || outbox.length) return;
    this.sheet.load(reply);
    paintCards();
  }
}

class DoubtfulView {
  async open() {
    const { pairs } = await api("doubtful");
    if (this !== view) return;
    $("main").replaceChildren(element("div", { className: "heading" }, element("h2", {}, "Doubtful tags")),
      note(pairs.length ? "These tags probably do not fit; each shows the chance that it does. Dismiss those that fit. tagjax never removes a tag, so remove a wrong one in your photo manager."
        : "No known tag looks out of place."),
      drawGrid(pairs, ([row, tag, confidence]) => {
        const dismiss = button("It fits", () => {
          send("keep", { rows: [row], tags: [tag] });
          Object.assign(dismiss, { disabled: true, textContent: "Dismissed" });
        }, { className: "wide", ariaLabel: `Dismiss ${tag}` });
        const card = Object.assign(drawCard(row, null, undefined, dismiss), { label: `${shortName(tag)} ${shown(confidence)}` });
        paintCard(card);
        return card;
      }));
  }

  update() {}
}
