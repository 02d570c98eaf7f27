import { ask, previewUrl } from "./api.js";
import { $, baseName, button, clock, counted, element, failure, notice, text } from "./dom.js";
import { begin, load, say } from "./panel.js";
import { picture } from "./picture.js";
import { searchWithItem } from "./search.js";
import { view } from "./viewer.js";

const PAGE = 20;
const DIFFERENCES = 3;

export function showDuplicates(writable) {
  begin("Duplicates", "pairs");
  const page = () =>
    load("Comparing all files. A large library takes a while…", async (signal) => {
      const start = $("#items").querySelectorAll(".pair:not(.dismissed)").length;
      let found;
      do found = await ask(`duplicates?start=${start}&limit=${PAGE}`, { signal });
      while (found.total === null);
      return {
        items: found.pairs.map((pair) => pairCard(pair, writable)),
        status: found.total ? notice("", counted(found.total, "pair")) : notice("empty", "No copies found"),
        more: start + PAGE < found.total ? page : null,
      };
    });
  page();
}

function place(difference, side) {
  const page = difference[`${side}_page`];
  const region = difference[`${side}_region`];
  const range = difference[`${side}_range`];
  const where = [page && `p. ${page}`, region && `at ${region.join(", ")}`, range?.map(clock).join("–")].filter(Boolean);
  return where.length ? `${difference.what} ${where.join(" ")}` : null;
}

function side(pair, file, which) {
  const coverage = pair[`${which}_coverage`];
  const range = pair[`${which}_range`];
  const places = pair.differences.map((each) => place(each, which)).filter(Boolean);
  const more = places.length > DIFFERENCES ? ` and ${places.length - DIFFERENCES} more` : "";
  const name = baseName(file.path);
  const open = () => view({ ...file, time: range?.[0] }, searchWithItem);
  const facts = [file.size.join(" × "), `${Math.round(100 * coverage)}% shared`, range?.map(clock).join("–")];
  return element(
    "div",
    {},
    button(picture(previewUrl(file.keyframe)), open, { className: "cover", ariaLabel: `View ${name}` }),
    element("p", { className: "name", title: file.path }, name),
    text("faint", facts.filter(Boolean).join(" · ")),
    !pair[`${which}_online`] && text("absent", file.online ? "Changed since it was added" : "Offline"),
    places.length > 0 && text("faint differences", `Differs: ${places.slice(0, DIFFERENCES).join("; ")}${more}`),
  );
}

function pairCard(pair, writable) {
  const [a, b] = pair.files;
  const verdict = button("Not a copy", async function toggle() {
    const undo = node.classList.contains("dismissed");
    try {
      await ask(`not-a-copy/${a.file}/${b.file}`, { method: undo ? "DELETE" : "PUT" });
      node.classList.toggle("dismissed", !undo);
      verdict.textContent = undo ? "Not a copy" : "Undo";
      say();
    } catch (error) {
      say(failure(error, toggle));
    }
  });
  const bar = element("div", { className: "bar" }, element("h3", {}, pair.relation), writable && verdict);
  const sides = [side(pair, a, "a"), side(pair, b, "b")];
  const node = element("li", { className: "pair" }, bar, ...sides);
  return node;
}
