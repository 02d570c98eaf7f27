import { ask } from "./api.js";
import { card } from "./cards.js";
import { $, button, counted, element, failure, notice, text } from "./dom.js";
import { showDuplicates } from "./duplicates.js";
import { begin, load } from "./panel.js";
import { searchWithItem, searchWithUpload, showHits, watchSearch } from "./search.js";
import { view } from "./viewer.js";

function fileCard(file) {
  const open = button("View", () => view(file, searchWithItem), { className: "quiet" });
  return card(file, "Search with", () => searchWithItem(file), text("faint", file.size.join(" × ")), open);
}

function showLibrary() {
  begin("Library", "grid");
  const page = (start) =>
    load("Loading…", async (signal) => {
      const [{ files, next }, info] = await Promise.all([ask(`files?start=${start}`, { signal }), ask("info")]);
      const status = info.files
        ? notice("", counted(info.files, "file"), "Click one to find others like it.")
        : notice("empty", "The library is empty", element("code", {}, `cbindex add ${info.name} photos/`));
      const items = files.filter((file) => file.keyframe !== null).map(fileCard);
      return { items, status, more: next === null ? null : () => page(next) };
    });
  page(0);
}

function watchPictures() {
  const dragging = (over) => (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", over && event.dataTransfer.types.includes("Files"));
    if (event.type === "drop") searchWithUpload(event.dataTransfer.files[0]);
  };
  document.ondragover = dragging(true);
  document.ondragleave = document.ondrop = dragging(false);
  document.addEventListener("paste", (event) => searchWithUpload(event.clipboardData.files[0]));
  $("#pick").onclick = () => $("#file").click();
  $("#file").onchange = ({ target }) => {
    searchWithUpload(target.files[0]);
    target.value = ""; // so that the same file can be chosen again
  };
}

function openLibrary(info) {
  const views = { "#library": showLibrary, "#search": showHits, "#duplicates": () => showDuplicates(info.writable) };
  window.onhashchange = () => {
    const current = location.hash in views ? location.hash : "#library";
    for (const link of $("nav").children) link.ariaCurrent = link.hash === current ? "page" : null;
    document.body.dataset.view = current.slice(1);
    views[current]();
  };
  $("nav").hidden = $("main").hidden = false;
  watchSearch(info.signatures);
  watchPictures();
  window.onhashchange();
}

function describeVectors({ collections }) {
  const lines = collections.map(({ name, rows, dim, metric }) =>
    text("", `${name}: ${counted(rows, "row")} of ${counted(dim, "value")}, ${metric}`),
  );
  const link = element("a", { href: "openapi.json" }, "The description of its API");
  return notice("empty", "This store holds vectors", ...lines, link);
}

async function open(token) {
  try {
    if (token) await ask("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
    const info = await ask("info");
    $("#login").hidden = true;
    $("#store").textContent = info.writable ? info.name : `${info.name} · read-only`;
    $("#opening").replaceChildren(info.kind === "library" ? "" : describeVectors(info));
    if (info.kind === "library") openLibrary(info);
  } catch (error) {
    $("#login").hidden = error.status !== 401;
    if (error.status !== 401) $("#opening").replaceChildren(failure(error, () => open()));
    else if (token) $("#opening").replaceChildren(notice("error", "That is not the token"));
  }
}

$("#login").onsubmit = (event) => {
  event.preventDefault();
  open(event.target.elements.token.value.trim());
};
open();
