// The query, its marks and its hits.

import { ask, previewUrl } from "./api.js";
import { card } from "./cards.js";
import { $, baseName, button, counted, notice, text } from "./dom.js";
import { begin, load } from "./panel.js";
import { showRegion, watchRegion } from "./region.js";
import { view } from "./viewer.js";

const PAGE = 24;
const MOST = 1000;

let query = null; // { upload } or { keyframe, size }, with its region
const marks = new Map(); // from keyframe to "positive" or "negative"

export const searchWithItem = ({ keyframe, size, path }) =>
  start({ keyframe, size }, baseName(path), previewUrl(keyframe));
export const searchWithUpload = (upload) => upload && start({ upload }, upload.name, URL.createObjectURL(upload));

function start(chosen, name, url) {
  const image = $("#stage img");
  URL.revokeObjectURL(image.src);
  query = chosen;
  image.src = url;
  $("#query-name").textContent = name;
  $("#query").hidden = $("#options").hidden = false;
  showRegion(null);
  marks.clear();
  search();
  $("#heading").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function search() {
  if (location.hash === "#search") showHits();
  else location.hash = "search";
}

function request() {
  const parameters = new URLSearchParams({ distinct: $("#distinct").checked });
  const body = query.upload && new FormData();
  if (body) body.set("image", query.upload);
  else parameters.set("keyframe", query.keyframe);
  if (query.region) {
    const size = query.size ?? [$("#stage img").naturalWidth, $("#stage img").naturalHeight];
    parameters.set("region", query.region.map((share, side) => Math.round(share * size[side % 2])));
  }
  if ($("#signature").value) parameters.set("signature", $("#signature").value);
  for (const [keyframe, mark] of marks) parameters.append(mark, keyframe);
  return { path: `search?${parameters}`, body };
}

export function showHits() {
  begin(marks.size ? "Refined results" : "Results", "grid");
  showMarks();
  loadHits(query && request(), PAGE, new Set());
}

// "Show more" asks the same question for more hits, whatever has been marked since.
function loadHits(asked, k, shown) {
  load("Searching…", async (signal) => {
    if (!asked) return { status: notice("empty", "Start with a picture", "Choose one, or click one in the library.") };
    const { hits } = await ask(`${asked.path}&k=${k}`, { method: "POST", body: asked.body, signal });
    const fresh = hits.filter((hit) => !shown.has(hit.keyframe));
    for (const hit of fresh) shown.add(hit.keyframe);
    const more = hits.length === k && k < MOST ? () => loadHits(asked, Math.min(2 * k, MOST), shown) : null;
    return { items: fresh.map(hitCard), status: verdict(hits), more };
  });
}

function verdict(hits) {
  if (!hits.length) return notice("empty", "Nothing found", "The library has no picture to compare with.");
  if ($("#signature").value) return notice("", `Ranked by ${$("#signature").value}`, "These hits are not verified.");
  const proved = hits.filter((hit) => hit.verified);
  if (proved.some((hit) => hit.keyframe !== query.keyframe)) {
    return notice("good", counted(proved.length, "verified hit"), "Matched regions are outlined.");
  }
  const title = proved.length ? "No confident match but itself" : "No confident match";
  return notice("doubt", title, `${proved.length ? "The others" : "These"} are only the most similar pictures.`);
}

function hitCard(hit) {
  const toggles = [["positive", "+", "Relevant"], ["negative", "−", "Not relevant"]].map(([mark, sign, title]) => {
    const toggle = () => {
      if (marks.get(hit.keyframe) === mark) marks.delete(hit.keyframe);
      else marks.set(hit.keyframe, mark);
      showMarks();
    };
    const node = button(sign, toggle, { className: "mark", title, ariaLabel: `${title}: ${baseName(hit.path)}` });
    Object.assign(node.dataset, { mark, keyframe: hit.keyframe });
    return showPressed(node);
  });
  const [label, number] = hit.distance === null ? ["score", hit.score] : ["distance", hit.distance];
  const score = text("faint", `${label} ${number.toFixed(Math.abs(number) < 10 ? 2 : 0)}`);
  return card(hit, "View", () => view(hit, searchWithItem), score, ...toggles);
}

function showPressed(toggle) {
  toggle.ariaPressed = marks.get(Number(toggle.dataset.keyframe)) === toggle.dataset.mark;
  return toggle;
}

function showMarks() {
  const relevant = [...marks.values()].filter((mark) => mark === "positive").length;
  $("#feedback").hidden = !marks.size;
  $("#marks").textContent = `${relevant} relevant, ${marks.size - relevant} not`;
  document.querySelectorAll(".mark").forEach(showPressed);
}

export function watchSearch(signatures) {
  $("#signature").append(...signatures.map((name) => new Option(name)));
  $("#signature").onchange = $("#distinct").onchange = $("#refine").onclick = search;
  $("#unmark").onclick = () => {
    marks.clear();
    search();
  };
  // A browser cannot show every format that the server reads, such as TIFF.
  $("#stage img").onload = $("#stage img").onerror = ({ type }) => {
    $("#stage").hidden = $("#hint").hidden = type === "error";
  };
  watchRegion((region) => {
    showRegion((query.region = region));
    search();
  });
}
