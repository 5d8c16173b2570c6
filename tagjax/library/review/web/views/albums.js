// Photo by photo: choosing a folder, a trip or the latest import, and its photos.
/** @import { Album, Reply, Scene } from "../types.d.ts" */
import { cardsOf, firstOf, grid, openPhoto, source, tagToGive } from "../cards.js";
import { button, counted, h, heading, meter, note, number } from "../dom.js";
import { countFinished, go, isFinished } from "../state.js";

const FIRST_ALBUMS = 11;

/** @param {number} finished @param {number} count */
const progress = (finished, count) =>
  h("span.progress", {}, meter(count, { yes: finished }), `${number(finished)} of ${number(count)} finished`);

/** @param {Album} album */
export function albumTile({ key, title, count, finished, ids }) {
  const covers = h(
    "span.samples",
    {},
    ids.map((id) => h("img", { loading: "lazy", src: source("thumbnail", id), alt: "" })),
  );
  const parts = [covers, h("b", {}, title), progress(finished, count)];
  return button(parts, () => go({ view: "album", album: key }), { key, className: "tile" });
}

/** @param {Reply | undefined} reply @returns {Scene} */
export function albums(reply) {
  const parts = [["", "import", "all"], ["Trips", "trip"], ["Folders", "folder"]].map(([title, ...kinds]) => {
    const some = reply?.albums?.filter(({ kind }) => kinds.includes(kind)) ?? [];
    const [first, more] = firstOf(title, some, FIRST_ALBUMS);
    return some.length > 0 && [title && h("h3", {}, title), h("div.tiles", {}, first.map(albumTile), more)];
  });
  return { body: [heading(h("h2", {}, "Photo by photo")), note("Choose some photos to go through."), parts] };
}

/** @param {Reply | undefined} reply @returns {Scene} */
export function album(reply) {
  if (!reply?.album) return { body: reply && note("These photos are no longer here.") };
  const { title, ids } = reply.album, { tag, control } = tagToGive(), cards = cardsOf(ids, tag);
  const next = cards.find(({ id }) => !isFinished(id)), finished = countFinished(ids);
  const begin = () => next && openPhoto(next.id, next.key);
  const label = !next ? "All finished" : finished ? "Go on" : `Go through ${counted(ids.length, "photo")}`;
  const top = heading(
    h("h2", {}, title),
    progress(finished, ids.length),
    button(label, begin, { id: "begin", className: "primary", title: "Enter", disabled: !next }),
  );
  return { body: [top, control, grid("album", cards)], cards, keys: { enter: begin } };
}
