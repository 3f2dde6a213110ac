// Moves between the overview and the models. A page opens at its top, and Back and Forward return to
// where it was left. The browser cannot do that itself, since a page is drawn only after the move.

import { address } from "./address.js";

const places = new Map(); // By the id of an entry in the browser's history.
const scrollers = () => [...document.querySelectorAll("main section > .body")];
const titleOf = (scroller) => scroller.parentNode.dataset.key;

let entry = null;
let wantedPlace = null;
let onMove = null;

function enter() {
  if (entry != null) {
    places.set(entry, wantedPlace ?? {
      y: scrollY,
      inner: new Map(scrollers().map((body) => [titleOf(body), [body.scrollLeft, body.scrollTop]])),
    });
  }
  if (history.state == null) history.replaceState({ entry: Math.random() }, "");
  entry = history.state.entry;
  wantedPlace = places.get(entry) ?? { y: 0, inner: new Map() };
}

// To be called after each drawing. The place is sought again until the page has all of its parts.
export function restorePlace(isComplete) {
  if (!wantedPlace) return;
  for (const body of scrollers()) body.scrollTo(...(wantedPlace.inner.get(titleOf(body)) ?? [0, 0]));
  scrollTo(0, wantedPlace.y);
  if (isComplete) wantedPlace = null;
}

// A change within a page, such as a filter or the next page of a list, adds nothing to the history.
export function go(link) {
  if (new URLSearchParams(link.slice(1)).get("model") === address().get("model")) {
    history.replaceState(history.state, "", link);
  } else {
    history.pushState(null, "", link);
    enter();
  }
  onMove();
}

// From now on, `listener` is called after each change of the address.
export function followAddress(listener) {
  onMove = listener;
  history.scrollRestoration = "manual";
  enter();
  window.addEventListener("popstate", () => {
    enter();
    onMove();
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a")?.getAttribute("href");
    if (!link?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link);
  });
}
