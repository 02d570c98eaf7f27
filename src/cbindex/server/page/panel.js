// The main panel shows one list at a time. Starting to load another abandons the one before.

import { $, failure, notice } from "./dom.js";

let loading = new AbortController();

export const say = (...notices) => $("#status").replaceChildren(...notices.filter(Boolean));

export function begin(heading, layout) {
  $("#heading").textContent = heading;
  $("#items").className = layout;
  $("#items").replaceChildren();
}

// `fetchItems(signal)` gives { items, status, more }: nodes to append, a notice, and what "Show more" does.
export async function load(waiting, fetchItems) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  const hadFocus = document.activeElement === $("#more");
  $("#more").hidden = true;
  say(notice("loading", waiting));
  try {
    const { items = [], status, more } = await fetchItems(signal);
    if (signal.aborted) return;
    $("#items").append(...items);
    say(status);
    Object.assign($("#more"), { hidden: !more, onclick: more });
    if (hadFocus) items[0]?.querySelector("button").focus({ preventScroll: true });
  } catch (error) {
    if (!signal.aborted) say(failure(error, () => load(waiting, fetchItems)));
  }
}
